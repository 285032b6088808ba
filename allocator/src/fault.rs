//! What can be wrong with the heap, and stopping the program when it is. It may call `os` and `crash`.

use core::fmt;

use crate::crash;
use crate::os::line;

/// Takes the place of `core`'s in this crate. A panic would allocate and unwind inside `malloc`,
/// so this names the broken invariant and aborts.
macro_rules! debug_assert {
    ($invariant:expr $(, $($_message:tt)*)?) => {
        if cfg!(debug_assertions) && !$invariant {
            $crate::fault::assertion_failed(stringify!($invariant));
        }
    };
}

#[cold]
#[track_caller]
pub(crate) fn assertion_failed(invariant: &str) -> ! {
    let place = core::panic::Location::caller();
    line::abort(format_args!("assertion failed at {place}: {invariant}"))
}

/// A misuse of the heap, or the damage that one left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Fault {
    InvalidPointer,
    InteriorPointer,
    DoubleFree,
    UseOfFreed,
    WriteAfterFree,
    Overflow,
    Underflow,
    WrongSize,
    DamagedHeader,
    DamagedList,
}

impl Fault {
    /// Reports the fault at `address`, with its stacks, and aborts.
    #[cold]
    #[inline(never)]
    pub(crate) extern "C" fn stop(self, address: usize) -> ! {
        let name = match self {
            Self::InvalidPointer => "invalid pointer, not a block of this heap",
            Self::InteriorPointer => "invalid pointer, not the start of a block",
            Self::DoubleFree => "double free",
            Self::UseOfFreed => "use of a freed block",
            Self::WriteAfterFree => "write after free",
            Self::Overflow => "overflow past the end of a block",
            Self::Underflow => "underflow before the start of a block",
            Self::WrongSize => "wrong size given to a sized free",
            Self::DamagedHeader => "invalid pointer, or header damaged by an overflow",
            Self::DamagedList => "free chunk damaged by a write after free",
        };
        crash::stop(name, address)
    }
}

/// A broken invariant, as found by [`check`](crate::check).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Corruption {
    invariant: &'static str,
    address: usize,
}

impl Corruption {
    /// `Ok` if the `invariant` `holds` at `address`.
    pub(crate) fn unless(holds: bool, invariant: &'static str, address: usize) -> Result<(), Self> {
        holds.then_some(()).ok_or(Self { invariant, address })
    }
}

impl fmt::Display for Corruption {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { invariant, address } = self;
        write!(
            formatter,
            "corrupt heap, expected that {invariant}: {address:#x}"
        )
    }
}

impl core::error::Error for Corruption {}
