//! Gets from one frame to its caller, and notes which words that took.

use core::hint::select_unpredictable;

use super::code::Traits;
use super::memory::{self, ReadablePages};
use super::registers::{ADDRESS_BITS, Registers};
use super::rule::{Base, Rule};

/// A word that a walk loaded. Its address is 0 if the rule had no need of it.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    pub address: u64,
    pub value: u64,
}

impl Load {
    #[inline(always)]
    pub fn made(self) -> Option<Self> {
        (self.address != 0).then_some(self)
    }
}

/// A frame of the walk under way.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub registers: Registers,
    pub traits: Traits,
    pub return_address: Load,
    pub saved: Load,
    /// Written only if the traits say that the step is unusual.
    pub frame: Load,
}

/// Follows a [usual](Rule::is_usual) rule, if the frame ends by `readable_end`, up to which the
/// stack can be read. Returns the caller, and the loads of its address and its frame pointer.
///
/// Which kind of rule comes next is hard to predict, so there is no branch on it: a frame that
/// saves no frame pointer loads its return address twice.
#[inline(always)]
pub(super) fn follow(
    from: Registers,
    rule: &Rule,
    readable_end: u64,
) -> Option<(Registers, Load, Load)> {
    let base = select_unpredictable(
        rule.frame == Base::FramePointer,
        from.frame_pointer,
        from.stack_pointer,
    );
    let frame = base.wrapping_add_signed(rule.frame_offset.into());
    let slots = [rule.return_offset, rule.saved_offset];
    let [return_slot, saved_slot] = slots.map(|offset| frame.wrapping_add_signed(offset.into()));
    if frame > readable_end
        || !frame.is_multiple_of(8)
        || saved_slot.cast_signed() < from.stack_pointer.cast_signed()
    {
        return None;
    }
    let [return_address, saved] = [return_slot, saved_slot].map(|address| Load {
        address,
        // SAFETY: a usual rule's slots are aligned and below the frame's end, `saved_slot` lowest.
        value: unsafe { memory::load(address) },
    });
    let restores = rule.saved != Base::Nothing;
    let caller = Registers {
        address: call_before(return_address.value)?,
        stack_pointer: frame,
        frame_pointer: select_unpredictable(restores, saved.value, from.frame_pointer),
    };
    Some((caller, return_address, saved))
}

/// A return address lies after its call, perhaps in the next line or the next function.
#[inline(always)]
fn call_before(return_address: u64) -> Option<u64> {
    let address = return_address & ADDRESS_BITS;
    (address > 1).then(|| address - 1)
}

impl Step {
    pub fn at(registers: Registers) -> Self {
        let (traits, [return_address, saved, frame]) = Default::default();
        Self {
            registers,
            traits,
            return_address,
            saved,
            frame,
        }
    }

    /// Follows any rule from this step's registers.
    #[cold]
    #[inline(never)]
    pub fn follow_any(&mut self, rule: &Rule, pages: &mut ReadablePages) -> Option<Registers> {
        let Registers {
            stack_pointer,
            frame_pointer,
            ..
        } = self.registers;
        self.traits.add(Traits::UNUSUAL);
        (self.frame, self.return_address, self.saved) = Default::default();
        let locate = |base, offset: i32, frame: u64| {
            let base = match base {
                Base::Nothing => return None,
                Base::StackPointer => stack_pointer,
                Base::FramePointer => frame_pointer,
                Base::Frame => frame,
            };
            Some(base.wrapping_add_signed(offset.into()))
        };
        let mut load = |address, note: &mut Load| {
            *note = Load {
                address,
                value: pages.read(address)?,
            };
            Some(note.value)
        };

        let mut frame = locate(rule.frame, rule.frame_offset, 0)?;
        if rule.indirect {
            frame = load(frame, &mut self.frame)?;
        }
        if frame <= stack_pointer && !rule.signal {
            return None;
        }
        let next = load(
            locate(rule.return_address, rule.return_offset, frame)?,
            &mut self.return_address,
        )?;
        let frame_pointer = match locate(rule.saved, rule.saved_offset, frame) {
            Some(slot) => load(slot, &mut self.saved)?,
            None => frame_pointer,
        };
        // A signal leaves the address of the very instruction that it interrupted.
        let address = call_before(next)? + u64::from(rule.signal);
        Some(Registers {
            address,
            stack_pointer: frame,
            frame_pointer,
        })
    }
}
