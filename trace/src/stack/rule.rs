//! Reduces the `.eh_frame` entry of an address to a [`Rule`].
//!
//! Only the stack pointer, the frame pointer and the return address are followed. Compilers'
//! frames, realigned ones and signal frames need no more; any other ends the stack.

use core::mem::MaybeUninit;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, NativeEndian, Operation, Register,
    RegisterRule, UnwindContext, UnwindContextStorage, UnwindExpression, UnwindSection,
    UnwindTableRow,
};

use super::object::Object;
use super::registers::{FRAME_POINTER, STACK_POINTER, VENDOR};

/// What an offset is counted from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Base {
    #[default]
    Nothing = 0,
    StackPointer,
    FramePointer,
    /// The caller's stack pointer, which DWARF calls the canonical frame address.
    Frame,
}

/// How to get from a frame to its caller. Zeros are [`Rule::END`], which has no caller.
#[derive(Clone, Copy, Default)]
pub(super) struct Rule {
    pub frame_offset: i32,
    pub return_offset: i32,
    /// The return address's, if the frame pointer is not stored.
    pub saved_offset: i32,
    /// Where the caller's stack pointer points, or where it is stored if `indirect`.
    pub frame: Base,
    /// Where the return address is stored.
    pub return_address: Base,
    /// Where the caller's frame pointer is stored; `Nothing` if this frame leaves it alone.
    pub saved: Base,
    pub indirect: bool,
    /// The caller was interrupted by a signal, perhaps on another stack.
    pub signal: bool,
}

pub(super) struct Storage;

impl UnwindContextStorage<usize> for Storage {
    type Rules = [(Register, RegisterRule<usize>); 34];
    type Stack = [UnwindTableRow<usize, Self>; 3];
}

/// Working memory, kept off the stack because a coroutine's may be small.
pub(super) type Workspace = MaybeUninit<UnwindContext<usize, Storage>>;

type Section<'a> = EhFrame<EndianSlice<'a, NativeEndian>>;

impl Rule {
    pub const END: Self = Self {
        frame_offset: 0,
        return_offset: 0,
        saved_offset: 0,
        frame: Base::Nothing,
        return_address: Base::Nothing,
        saved: Base::Nothing,
        indirect: false,
        signal: false,
    };

    /// Whether it is of the kind that compilers give an ordinary function.
    pub fn is_usual(&self) -> bool {
        matches!(
            (self.return_address, self.saved),
            (Base::Frame, Base::Frame | Base::Nothing)
        ) && matches!(self.frame, Base::StackPointer | Base::FramePointer)
            && !(self.indirect || self.signal)
            && (self.saved_offset..0).contains(&self.return_offset)
            && (self.saved_offset | self.return_offset) % 8 == 0
    }

    pub fn reads_frame_pointer(&self) -> bool {
        [self.frame, self.return_address, self.saved].contains(&Base::FramePointer)
    }

    /// The rule at `address`, if `object` has one that can be followed.
    pub fn find(object: &Object, address: u64, workspace: &mut Workspace) -> Option<Self> {
        let index_bytes = object.unwind_index()?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(index_bytes.as_ptr() as u64);
        let index = EhFrameHdr::new(index_bytes, NativeEndian)
            .parse(&bases, 8)
            .ok()?;
        let start = index.eh_frame_ptr().direct().ok()?;
        let bases = bases.set_eh_frame(start);
        let mut section = EhFrame::new(object.rest_of_segment(start)?, NativeEndian);
        section.set_vendor(VENDOR);

        let table = index.table()?;
        let entry = table
            .fde_for_address(&section, &bases, address, EhFrame::cie_from_offset)
            .ok()?;
        let context = workspace.write(UnwindContext::new_in());
        let row = entry
            .unwind_info_for_address(&section, &bases, context, address)
            .ok()?;

        let (frame, frame_offset, indirect) = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => (base_of(register)?, offset, false),
            CfaRule::Expression(expression) => evaluate(&section, expression)?,
        };
        let (return_address, return_offset) = slot_of(
            &section,
            row.register(entry.cie().return_address_register())?,
        )?;
        let (saved, saved_offset) = match row.register(FRAME_POINTER) {
            None | Some(RegisterRule::SameValue | RegisterRule::Undefined) => {
                (Base::Nothing, return_offset)
            }
            Some(rule) => slot_of(&section, rule)?,
        };
        Some(Self {
            frame_offset: frame_offset.try_into().ok()?,
            return_offset,
            saved_offset,
            frame,
            return_address,
            saved,
            indirect,
            signal: entry.is_signal_trampoline(),
        })
    }
}

fn base_of(register: Register) -> Option<Base> {
    match register {
        STACK_POINTER => Some(Base::StackPointer),
        FRAME_POINTER => Some(Base::FramePointer),
        _ => None,
    }
}

fn slot_of(section: &Section<'_>, rule: RegisterRule<usize>) -> Option<(Base, i32)> {
    let (base, offset) = match rule {
        RegisterRule::Offset(offset) => (Base::Frame, offset),
        RegisterRule::Expression(expression) => match evaluate(section, expression)? {
            (base, offset, false) => (base, offset),
            _ => return None,
        },
        _ => return None,
    };
    Some((base, offset.try_into().ok()?))
}

/// Understands "register plus offset", and tells whether a load follows it.
fn evaluate(section: &Section<'_>, code: UnwindExpression<usize>) -> Option<(Base, i64, bool)> {
    let encoding = gimli::Encoding {
        address_size: 8,
        format: gimli::Format::Dwarf32,
        version: 1,
    };
    let mut code = code.get(section).ok()?.0;
    let Operation::RegisterOffset {
        register, offset, ..
    } = Operation::parse(&mut code, encoding).ok()?
    else {
        return None;
    };
    let indirect = match code.slice() {
        [] => false,
        [last] if *last == gimli::DW_OP_deref.0 => true,
        _ => return None,
    };
    Some((base_of(register)?, offset, indirect))
}
