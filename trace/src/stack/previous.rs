//! The previous walk, kept so that the next one can stop where it meets it.
//!
//! A walk is decided by its first registers and by the words that it loads. So when it reaches a
//! frame of the previous walk, and every word that the previous walk loaded from there outward is
//! unchanged, the rest is the same too. Comparing those words is several times quicker than
//! following rules, and it is exact.

use super::DEPTH;
use super::code::Traits;
use super::memory;
use super::registers::Registers;
use super::step::{Load, Step};

/// A frame, with what holds for it and all its callers.
#[derive(Clone, Copy)]
struct Frame {
    registers: Registers,
    number: u32,
    /// How many of [`Previous::loads`] and of [`Previous::plugins`] are theirs.
    loads: u16,
    plugins: u8,
    /// Most code keeps some variable in the frame pointer, which must not spoil a match.
    needs_frame_pointer: bool,
}

/// Zeros are the empty stack. Each list is outermost first.
pub(super) struct Previous {
    /// Frame 0 is the empty stack. The lengths are powers of two, which spares bounds checks.
    frames: [Frame; 2 * DEPTH],
    depth: usize,
    loads: [Load; 4 * DEPTH],
    /// The modules that may be closed, each once.
    plugins: [u16; DEPTH],
}

impl Previous {
    pub fn clear(&mut self) {
        self.depth = 0;
    }

    /// How many frames a new walk might share.
    #[inline(always)]
    pub fn candidates(&mut self) -> usize {
        // The empty stack lies above all others, which ends each search.
        self.frames[0].registers.stack_pointer = u64::MAX;
        self.depth
    }

    #[inline(always)]
    fn frame(&self, depth: usize) -> &Frame {
        &self.frames[depth % (2 * DEPTH)]
    }

    /// Whether the stack goes on from `registers` as the outermost `candidates` frames did. It
    /// lowers `candidates` past the frames that can no longer match.
    #[inline(always)]
    pub fn meets(&self, registers: Registers, candidates: &mut usize) -> bool {
        while self.frame(*candidates).registers.stack_pointer < registers.stack_pointer {
            *candidates -= 1;
        }
        let frame = self.frame(*candidates);
        if frame.registers.address != registers.address
            || frame.registers.stack_pointer != registers.stack_pointer
            || frame.needs_frame_pointer && frame.registers.frame_pointer != registers.frame_pointer
        {
            return false;
        }
        let loads = self.loads.get(..frame.loads.into()).unwrap_or_default();
        // SAFETY: innermost first, each word is one that following the rules would load next,
        // and its page was readable last time.
        let Some(changed) = (unsafe { innermost_changed(loads) }) else {
            return true;
        };
        while usize::from(self.frame(*candidates).loads) > changed {
            *candidates -= 1;
        }
        false
    }

    /// Keeps the outermost `shared` frames and puts `steps`, innermost first, on top. `number`
    /// gives a step its number, from its caller's. Returns the innermost number, and the plugins.
    #[inline(always)]
    pub fn replace(
        &mut self,
        shared: usize,
        steps: &[Step],
        mut number: impl FnMut(u32, &Step) -> u32,
    ) -> (u32, &[u16]) {
        const RARE: u32 = Traits::UNUSUAL | Traits::PLUGIN | Traits::READS_FRAME_POINTER;
        let mut top = *self.frame(shared);
        let places = self.frames.iter_mut().skip(shared % DEPTH + 1);
        for (place, step) in places.zip(steps.iter().rev()) {
            let mut keep = |load: Load| {
                self.loads[usize::from(top.loads) % (4 * DEPTH)] = load;
                top.loads += 1;
            };
            let traits = step.traits;
            if top.needs_frame_pointer && traits.has(Traits::RESTORES_FRAME_POINTER) {
                step.saved.made().map(&mut keep);
                top.needs_frame_pointer = false;
            }
            if !traits.has(RARE) {
                keep(step.return_address);
            } else {
                step.return_address.made().map(&mut keep);
                if traits.has(Traits::UNUSUAL) {
                    step.frame.made().map(&mut keep);
                }
                top.needs_frame_pointer |= traits.has(Traits::READS_FRAME_POINTER);
                let known = usize::from(top.plugins);
                if traits.has(Traits::PLUGIN)
                    && !self.plugins[..known]
                        .iter()
                        .any(|&it| it == traits.module())
                {
                    self.plugins[known] = traits.module();
                    top.plugins = top.plugins.saturating_add(1);
                }
            }
            (top.registers, top.number) = (step.registers, number(top.number, step));
            *place = top;
        }
        // What a full walk cut off would be wanted under a shallower stack.
        self.depth = (shared + steps.len()) % DEPTH;
        (top.number, &self.plugins[..top.plugins.into()])
    }
}

/// The index of the last load whose word is another now.
///
/// # Safety
/// Each address is aligned, and readable if the words of all later loads are unchanged.
#[inline(always)]
unsafe fn innermost_changed(loads: &[Load]) -> Option<usize> {
    // SAFETY: the loads are tried from the last, so each address is readable when its turn comes.
    let has_changed = |load: &Load| unsafe { memory::load(load.address) } != load.value;
    let mut rest = loads;
    while let Some((outer, four)) = rest.split_last_chunk::<4>() {
        if let Some(index) = four.iter().rposition(has_changed) {
            return Some(outer.len() + index);
        }
        rest = outer;
    }
    rest.iter().rposition(has_changed)
}
