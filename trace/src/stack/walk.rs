//! Walks the stack, as far as it differs from the previous one.
//!
//! A walk is decided by its first registers and by the words that it loads. So when it reaches a
//! frame of the previous walk, and every word that the previous walk loaded from there outward is
//! unchanged, the rest is the same too. Comparing those words is several times quicker than
//! following rules, and it is exact.

use super::code::{Code, Site};
use super::loader::Loader;
use super::memory::{self, ReadablePages};
use super::registers::{self, ADDRESS_BITS, Registers};
use super::rule::{Base, Rule};
use super::tree::Tree;
use crate::Record;

/// A deeper stack loses its outermost frames.
const DEPTH: usize = 256;

/// A word that a walk loaded. Its address is 0 if the rule had no need of it.
#[derive(Clone, Copy, Default)]
struct Load {
    address: u64,
    value: u64,
}

/// A frame of the walk under way.
#[derive(Clone, Copy)]
struct Step {
    registers: Registers,
    site: Site,
    frame: Load,
    return_address: Load,
    saved: Load,
}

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
        let start = registers::current();
        loop {
            match self.capture_from(start, loader, emit) {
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

    /// Fails if a table is full or out of date.
    #[inline(never)]
    fn capture_from(
        &mut self,
        start: Registers,
        loader: &Loader,
        emit: &mut dyn FnMut(&Record<'_>),
    ) -> Option<u32> {
        if !(self.tree.has_room_for(DEPTH) && self.code.has_room_for(2 * DEPTH)) {
            return None;
        }
        let (new, shared) = self.walk(start, loader, emit);
        let innermost = self.remember(new, shared, emit);
        if new == DEPTH {
            // What was cut off here would be wanted under a shallower stack.
            self.previous_depth = 0;
        }
        let current =
            innermost.plugins == 0 || self.code.plugins_are_unchanged(innermost.plugins, loader);
        current.then_some(innermost.number)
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
        let (mut new, mut candidates) = (0, self.previous_depth);
        // Hidden frames are not counted, so they need a limit of their own.
        for _ in 0..2 * DEPTH {
            if new >= DEPTH {
                break;
            }
            if self.meets_previous(&registers, &mut candidates) && new + candidates < DEPTH {
                return (new, candidates);
            }
            let step = &mut self.steps[new];
            step.registers = registers;
            step.site = self.code.site(registers.address, loader, emit);
            // The next step takes the place of a hidden one at the top.
            new += usize::from(new > 0 || !step.site.hidden);
            match step.follow(&mut self.pages) {
                Some(caller) => registers = caller,
                None => break,
            }
        }
        (new, 0)
    }

    /// Whether the stack goes on as the first `candidates` frames of `previous` do. It lowers
    /// `candidates` past the frames that can no longer match.
    #[inline(always)]
    fn meets_previous(&self, registers: &Registers, candidates: &mut usize) -> bool {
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

    /// Puts the new steps on top of the shared frames, numbers them, and returns the innermost.
    #[inline(always)]
    fn remember(
        &mut self,
        new: usize,
        shared: usize,
        emit: &mut dyn FnMut(&Record<'_>),
    ) -> Remembered {
        let mut top = self
            .previous
            .get(shared.wrapping_sub(1))
            .copied()
            .unwrap_or(Remembered {
                registers: Registers {
                    address: 0,
                    stack_pointer: 0,
                    frame_pointer: 0,
                },
                needs_frame_pointer: false,
                number: 0,
                loads: 0,
                plugins: 0,
            });
        let steps = self.steps.iter().take(new).rev();
        for (step, slot) in steps.zip(self.previous.iter_mut().skip(shared)) {
            let Step {
                registers, site, ..
            } = step;
            let mut keep = |load: Load| {
                self.loads[top.loads % (4 * DEPTH)] = load;
                top.loads += usize::from(load.address != 0);
            };
            if top.needs_frame_pointer {
                keep(step.saved);
            }
            keep(step.return_address);
            if site.rule.indirect {
                keep(step.frame);
            }
            top.needs_frame_pointer &= site.rule.saved == Base::Nothing;
            top.needs_frame_pointer |= site.rule.reads_frame_pointer();
            top.registers = *registers;
            top.plugins |= site.plugins();
            if !site.hidden {
                let (number, is_new) = self.tree.callee(top.number, registers.address);
                if is_new {
                    let address = registers.address.wrapping_sub(self.code.bias(site.module));
                    emit(&Record::Frame {
                        caller: top.number,
                        module: site.module.into(),
                        address,
                    });
                }
                top.number = number;
            }
            *slot = top;
        }
        self.previous_depth = shared + new;
        top
    }
}

impl Step {
    /// Returns the caller's registers, if there is a caller, and notes what it loaded.
    #[inline(always)]
    fn follow(&mut self, pages: &mut ReadablePages) -> Option<Registers> {
        let Registers {
            stack_pointer,
            frame_pointer,
            ..
        } = self.registers;
        let rule: Rule = self.site.rule;
        (self.frame, self.return_address, self.saved) = Default::default();
        if rule.frame == Base::Nothing {
            return None;
        }
        let locate = |base, offset: i32, frame: u64| {
            let base = match base {
                Base::StackPointer => stack_pointer,
                Base::FramePointer => frame_pointer,
                _ => frame,
            };
            base.wrapping_add_signed(offset.into())
        };
        let mut load = |address, note: &mut Load| {
            *note = Load {
                address,
                value: pages.read(address)?,
            };
            Some(note.value)
        };

        let mut frame = locate(rule.frame, rule.frame_offset, 0);
        if rule.indirect {
            frame = load(frame, &mut self.frame)?;
        }
        if frame <= stack_pointer && !rule.signal {
            return None;
        }
        let slot = locate(rule.return_address, rule.return_offset, frame);
        let next = load(slot, &mut self.return_address)? & ADDRESS_BITS;
        let frame_pointer = match rule.saved {
            Base::Nothing => frame_pointer,
            base => load(locate(base, rule.saved_offset, frame), &mut self.saved)?,
        };
        // A return address lies after the call, perhaps in the next line or the next function.
        let address = next
            .checked_sub(u64::from(!rule.signal))
            .filter(|&address| address != 0)?;
        Some(Registers {
            address,
            stack_pointer: frame,
            frame_pointer,
        })
    }
}
