//! Walks the stack, as far as it differs from the previous one.
//!
//! A walk is decided by its first registers and by the words that it loads. So when it reaches a
//! frame of the previous walk, and every word that the previous walk loaded from there outward is
//! unchanged, the rest is the same too. Comparing those words is several times quicker than
//! following rules, and it is exact.

use super::code::{Code, Traits};
use super::loader::Loader;
use super::memory::{self, ReadablePages};
use super::registers::{self, Registers};
use super::step::{Load, Step, follow};
use super::tree::Tree;
use crate::Record;

/// A deeper stack loses its outermost frames.
const DEPTH: usize = 256;

/// A frame of the previous walk, with what holds for it and all its callers.
#[derive(Clone, Copy)]
struct Remembered {
    registers: Registers,
    /// Most code keeps some variable in the frame pointer, which must not spoil a match.
    needs_frame_pointer: bool,
    number: u32,
    loads: usize,
    plugins: u64,
}

/// Captures stacks for one lane.
///
/// It takes 13 MB of address space, and touches what it needs. Zeroed memory is a valid unwinder,
/// and the only way to make one.
pub struct Unwinder {
    /// Innermost first.
    steps: [Step; DEPTH],
    /// Outermost first, as are `loads`.
    previous: [Remembered; DEPTH],
    previous_depth: usize,
    loads: [Load; 4 * DEPTH],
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
        self.previous_depth = 0;
    }

    #[cold]
    fn start_afresh(&mut self, emit: &mut dyn FnMut(&Record<'_>)) {
        self.previous_depth = 0;
        self.code.clear();
        self.tree.clear();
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
        let (number, plugins) = self.remember(new, shared, emit);
        if new == DEPTH {
            // What was cut off here would be wanted under a shallower stack.
            self.previous_depth = 0;
        }
        (plugins == 0 || self.code.plugins_are_unchanged(plugins, loader)).then_some(number)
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
        // Every stack starts with our own frames, which need be neither matched nor kept.
        for _ in 0..DEPTH {
            let site = self.code.site(registers.address, loader, emit);
            if !site.traits.has(Traits::HIDDEN) || site.traits.has(Traits::UNUSUAL) {
                break;
            }
            let (mut return_address, mut saved) = Default::default();
            match follow(
                registers,
                &site.rule,
                &mut self.pages,
                &mut return_address,
                &mut saved,
            ) {
                Some(caller) => registers = caller,
                None => break,
            }
        }
        let mut candidates = self.previous_depth;
        for new in 0..DEPTH {
            if self.meets_previous(registers, &mut candidates) && new + candidates < DEPTH {
                return (new, candidates);
            }
            let site = self.code.site(registers.address, loader, emit);
            let step = &mut self.steps[new];
            (step.registers, step.traits) = (registers, site.traits);
            let caller = match site.traits.has(Traits::UNUSUAL) {
                false => follow(
                    registers,
                    &site.rule,
                    &mut self.pages,
                    &mut step.return_address,
                    &mut step.saved,
                ),
                true => step.follow_any(&site.rule, &mut self.pages),
            };
            match caller {
                Some(caller) => registers = caller,
                None => return (new + 1, 0),
            }
        }
        (DEPTH, 0)
    }

    /// Whether the stack goes on as the first `candidates` frames of `previous` do. It lowers
    /// `candidates` past the frames that can no longer match.
    #[inline(always)]
    fn meets_previous(&self, registers: Registers, candidates: &mut usize) -> bool {
        let frame = loop {
            let Some(frame) = self.previous.get(candidates.wrapping_sub(1)) else {
                return false;
            };
            if frame.registers.stack_pointer >= registers.stack_pointer {
                break frame;
            }
            *candidates -= 1;
        };
        if frame.registers.stack_pointer != registers.stack_pointer
            || frame.registers.address != registers.address
            || frame.needs_frame_pointer && frame.registers.frame_pointer != registers.frame_pointer
        {
            return false;
        }
        let loads = self.loads.get(..frame.loads).unwrap_or_default();
        // SAFETY: innermost first, each word is one that following the rules would load next,
        // and its page was readable last time.
        let changed = loads
            .iter()
            .rposition(|load| unsafe { memory::load(load.address) } != load.value);
        let Some(changed) = changed else { return true };
        while self
            .previous
            .get(candidates.wrapping_sub(1))
            .is_some_and(|it| it.loads > changed)
        {
            *candidates -= 1;
        }
        false
    }

    /// Puts the new steps on top of the shared frames and numbers them. Returns the innermost
    /// number, and the plugins of the whole stack.
    #[inline(always)]
    fn remember(
        &mut self,
        new: usize,
        shared: usize,
        emit: &mut dyn FnMut(&Record<'_>),
    ) -> (u32, u64) {
        let (mut number, mut plugins, mut loads, mut needs_frame_pointer) =
            match self.previous.get(shared.wrapping_sub(1)) {
                Some(top) => (top.number, top.plugins, top.loads, top.needs_frame_pointer),
                None => (0, 0, 0, false),
            };
        for index in 0..new {
            let step = &self.steps[(new - 1 - index) % DEPTH];
            let Step {
                registers, traits, ..
            } = *step;
            let mut keep = |load: &Load, wanted: bool| {
                self.loads[loads % (4 * DEPTH)] = *load;
                loads += usize::from(wanted & (load.address != 0));
            };
            if needs_frame_pointer {
                keep(&step.saved, traits.has(Traits::RESTORES_FRAME_POINTER));
                needs_frame_pointer = !traits.has(Traits::RESTORES_FRAME_POINTER);
            }
            keep(&step.return_address, true);
            if traits.has(Traits::UNUSUAL) {
                keep(&step.frame, true);
            }
            needs_frame_pointer |= traits.has(Traits::READS_FRAME_POINTER);
            plugins |= traits.plugins();
            if !traits.has(Traits::HIDDEN) {
                let (callee, is_new) = self.tree.callee(number, registers.address);
                if is_new {
                    self.code
                        .define_frame(number, traits, registers.address, emit);
                }
                number = callee;
            }
            self.previous[(shared + index) % DEPTH] = Remembered {
                registers,
                needs_frame_pointer,
                number,
                loads,
                plugins,
            };
        }
        self.previous_depth = shared + new;
        (number, plugins)
    }
}
