//! Walks one stack and remembers nothing, for a process that is about to stop.

use core::mem::MaybeUninit;

use super::DEPTH;
use super::code::{PATH_LENGTH, absolute_path};
use super::loader::Loader;
use super::memory::ReadablePages;
use super::registers::{self, ADDRESS_BITS, Registers};
use super::rule::{Rule, Workspace};
use super::step::Step;
use crate::Module;

/// The innermost frame of a stack.
#[derive(Clone, Copy)]
pub struct Position {
    registers: Registers,
    /// The return address, if the processor holds it in a register; or 0.
    link: u64,
}

impl Position {
    /// That of the function which this is inlined into. It holds until that function returns.
    #[inline(always)]
    pub fn here() -> Self {
        let registers = registers::current();
        Self { registers, link: 0 }
    }

    /// That of the instruction which a signal interrupted.
    pub fn interrupted(context: &libc::ucontext_t) -> Self {
        let (registers, link) = registers::interrupted(&context.uc_mcontext);
        Self { registers, link }
    }

    /// The address of its instruction.
    pub fn address(&self) -> u64 {
        self.registers.address
    }

    /// Passes `visit` each frame's module and its address there, innermost first. Frames in
    /// `libtapmalloc.so` are left out. It takes no lock, and some 16 KiB of stack.
    pub fn walk(mut self, visit: &mut dyn FnMut(Option<&Module<'_>>, u64)) {
        let mut place = MaybeUninit::zeroed();
        // SAFETY: the place is zeroed, and outlives the walk.
        let loader = unsafe { Loader::inspect_in_place(place.as_mut_ptr()) };
        let (mut pages, mut path) = (ReadablePages::new(), [0; PATH_LENGTH]);
        let mut workspace: Workspace = MaybeUninit::uninit();
        for _ in 0..DEPTH {
            let address = self.registers.address;
            let Some(object) = loader.object_at(address) else {
                return visit(None, address);
            };
            if !object.is_our_library() {
                let module = Module {
                    path: absolute_path(object.name(), &mut path).unwrap_or(object.name()),
                    build_id: object.build_id(),
                    bias: object.bias,
                };
                visit(Some(&module), address.wrapping_sub(object.bias));
            }
            let link = core::mem::take(&mut self.link) & ADDRESS_BITS;
            let caller = match Rule::find(&object, address, &mut workspace) {
                Some(rule) => Step::at(self.registers).follow_any(&rule, &mut pages),
                // A leaf function stores no return address, and seldom has a frame.
                None => link.checked_sub(1).map(|address| Registers {
                    address,
                    ..self.registers
                }),
            };
            let Some(caller) = caller else { return };
            self.registers = caller;
        }
    }
}
