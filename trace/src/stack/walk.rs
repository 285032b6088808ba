//! Walks the stack, as far as it differs from the previous one.

use super::DEPTH;
use super::code::{Code, Traits};
use super::loader::Loader;
use super::memory::ReadablePages;
use super::previous::Previous;
use super::registers::{self, Registers};
use super::step::{Step, follow};
use super::tree::Tree;
use crate::Record;

/// Captures stacks for one lane.
///
/// It takes 13 MB of address space, and touches what it needs. Zeroed memory is a valid unwinder,
/// and the only way to make one.
pub struct Unwinder {
    /// Innermost first.
    steps: [Step; DEPTH],
    previous: Previous,
    pages: ReadablePages,
    code: Code,
    tree: Tree,
}

impl Unwinder {
    /// Returns the lane's number for the caller's stack, after passing to `emit` the records that
    /// define it. Frames in `libtapmalloc.so` are left out.
    #[inline(always)]
    pub fn capture(&mut self, loader: &Loader, emit: &mut dyn FnMut(&Record<'_>)) -> u32 {
        let Registers {
            address,
            stack_pointer,
            frame_pointer,
        } = registers::current();
        loop {
            match self.capture_from(address, stack_pointer, frame_pointer, loader, emit) {
                Some(number) => return number,
                None => self.start_afresh(emit),
            }
        }
    }

    /// Forgets which pages were readable. Call it after memory was unmapped, as a stack may be.
    pub fn forget_pages(&mut self) {
        self.pages.clear();
        self.previous.clear();
    }

    /// Passes the module that holds `address` to `emit`, if it is new.
    pub(super) fn introduce(
        &mut self,
        address: u64,
        loader: &Loader,
        emit: &mut dyn FnMut(&Record<'_>),
    ) {
        self.code.site(address, loader, emit);
    }

    /// Numbers frames and modules from 1 again, and so defines each of them again.
    #[cold]
    pub fn forget_stacks(&mut self) {
        self.previous.clear();
        self.code.clear();
        self.tree.clear();
    }

    #[cold]
    fn start_afresh(&mut self, emit: &mut dyn FnMut(&Record<'_>)) {
        self.forget_stacks();
        emit(&Record::ForgetStacks);
    }

    /// Fails if a table is full or out of date. The registers come apart so that they stay in
    /// registers.
    #[inline(never)]
    fn capture_from(
        &mut self,
        address: u64,
        stack_pointer: u64,
        frame_pointer: u64,
        loader: &Loader,
        emit: &mut dyn FnMut(&Record<'_>),
    ) -> Option<u32> {
        if !(self.tree.has_room_for(DEPTH) && self.code.has_room_for(2 * DEPTH)) {
            return None;
        }
        let start = Registers {
            address,
            stack_pointer,
            frame_pointer,
        };
        let (new, shared) = self.walk(start, loader, emit);
        let number = |caller, step: &Step| {
            if step.traits.has(Traits::HIDDEN) {
                return caller;
            }
            let address = step.registers.address;
            let (callee, is_new) = self.tree.callee(caller, address);
            if is_new {
                self.code.define_frame(caller, step.traits, address, emit);
            }
            callee
        };
        let (number, plugins) = self
            .previous
            .replace(shared, self.steps.get(..new)?, number);
        let is_unchanged = |&module: &u16| self.code.is_still_loaded(module, loader);
        plugins.iter().all(is_unchanged).then_some(number)
    }

    /// Fills `steps`. Returns their number, and how many frames of `previous` lie beyond them.
    #[inline(always)]
    fn walk(
        &mut self,
        mut registers: Registers,
        loader: &Loader,
        emit: &mut dyn FnMut(&Record<'_>),
    ) -> (usize, usize) {
        self.pages.trust(registers.stack_pointer);
        let mut readable_end = self.pages.end_of_run(registers.stack_pointer);
        // Every stack starts with our own frames, which need be neither matched nor kept.
        loop {
            let site = self.code.site(registers.address, loader, emit);
            if !site.traits.has(Traits::HIDDEN) || site.traits.has(Traits::UNUSUAL) {
                break;
            }
            let Some((caller, ..)) = follow(registers, &site.rule, readable_end) else {
                break;
            };
            registers = caller;
        }
        let mut candidates = self.previous.candidates();
        for (new, step) in self.steps.iter_mut().enumerate() {
            if self.previous.meets(registers, &mut candidates) && new + candidates < DEPTH {
                return (new, candidates);
            }
            let site = self.code.site(registers.address, loader, emit);
            (step.registers, step.traits) = (registers, site.traits);
            if !site.traits.has(Traits::UNUSUAL)
                && let Some(followed) = follow(registers, &site.rule, readable_end)
            {
                (registers, step.return_address, step.saved) = followed;
                continue;
            }
            let Some(caller) = step.follow_any(&site.rule, &mut self.pages) else {
                return (new + 1, 0);
            };
            (registers, readable_end) = (caller, self.pages.end_of_run(caller.stack_pointer));
        }
        (DEPTH, 0)
    }
}
