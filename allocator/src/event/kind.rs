//! The kinds of event and the flags that qualify one. Their bits are part of the C ABI.
//!
//! The public types wrap those of `bitflags`, so that its many methods are not our promises.

use core::fmt::{self, Write};
use core::ops::BitOr;

bitflags::bitflags! {
    #[derive(Default)]
    #[repr(transparent)]
    struct KindBits: u32 {
        const MMAP = 1 << 0;
        const MUNMAP = 1 << 1;
        const MREMAP = 1 << 2;
        const SHMAT = 1 << 3;
        const SHMDT = 1 << 4;
        const SBRK = 1 << 5;
        const MADVISE = 1 << 6;
        const BRK = 1 << 7;
        const VM_MAPPED = 1 << 8;
        const VM_UNMAPPED = 1 << 9;
        const ALLOC = 1 << 10;
        const FREE = 1 << 11;
        const REALLOC = 1 << 12;
        const MEM_TYPE_ALLOC = 1 << 13;
        const MEM_TYPE_FREE = 1 << 14;
    }

    #[derive(Default)]
    #[repr(transparent)]
    struct FlagsBits: u32 {
        const HEAP = 1 << 0;
        const EXISTING = 1 << 1;
        const EXTERNAL = 1 << 2;
        const TENTATIVE = 1 << 3;
        const OVERFLOW = 1 << 4;
        const DONE = 1 << 5;
        const ZEROED = 1 << 6;
        const MALLOC_LOCKED = 1 << 7;
        const LATE = 1 << 8;
    }
}

/// The public operations of a set, which wraps a `bitflags` type so as to promise no more.
macro_rules! set_operations {
    ($set:ident($bits:ident)) => {
        impl $set {
            /// The empty set.
            pub const NONE: Self = Self($bits::empty());

            /// The set with these bits, known or not.
            #[inline]
            pub const fn from_bits(bits: u32) -> Self {
                Self($bits { bits })
            }

            /// The bits, as the C API has them.
            #[inline]
            pub const fn bits(self) -> u32 {
                self.0.bits()
            }

            /// `self | other`, for constants.
            #[inline]
            #[must_use]
            pub const fn union(self, other: Self) -> Self {
                Self(self.0.union(other.0))
            }

            /// Whether all of `other` is in the set.
            #[inline]
            pub const fn contains(self, other: Self) -> bool {
                self.0.contains(other.0)
            }

            /// Whether any of `other` is in the set.
            #[inline]
            pub const fn intersects(self, other: Self) -> bool {
                self.0.intersects(other.0)
            }
        }

        impl BitOr for $set {
            type Output = Self;

            #[inline]
            fn bitor(self, other: Self) -> Self {
                self.union(other)
            }
        }

        impl fmt::Debug for $set {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                write_names(out, self.bits(), &self.0)
            }
        }
    };
}

/// A kind of event, or with `|` a set of them.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Kind(KindBits);

impl Kind {
    /// A call to `mmap`.
    pub const MMAP: Self = Self(KindBits::MMAP);
    /// A call to `munmap`.
    pub const MUNMAP: Self = Self(KindBits::MUNMAP);
    /// A call to `mremap`.
    pub const MREMAP: Self = Self(KindBits::MREMAP);
    /// A call to `shmat`.
    pub const SHMAT: Self = Self(KindBits::SHMAT);
    /// A call to `shmdt`.
    pub const SHMDT: Self = Self(KindBits::SHMDT);
    /// A call to `sbrk`.
    pub const SBRK: Self = Self(KindBits::SBRK);
    /// A call to `madvise`.
    pub const MADVISE: Self = Self(KindBits::MADVISE);
    /// A call to `brk`.
    pub const BRK: Self = Self(KindBits::BRK);
    /// A range of pages has been mapped.
    pub const VM_MAPPED: Self = Self(KindBits::VM_MAPPED);
    /// A range is about to lose its pages. It may cover too much, never too little.
    pub const VM_UNMAPPED: Self = Self(KindBits::VM_UNMAPPED);
    /// The heap has handed out a block.
    pub const ALLOC: Self = Self(KindBits::ALLOC);
    /// The heap is about to take a block back.
    pub const FREE: Self = Self(KindBits::FREE);
    /// The heap has resized or moved a block.
    pub const REALLOC: Self = Self(KindBits::REALLOC);
    /// Memory that the CPU may not be able to touch has been allocated.
    pub const MEM_TYPE_ALLOC: Self = Self(KindBits::MEM_TYPE_ALLOC);
    /// Memory that the CPU may not be able to touch is about to be freed.
    pub const MEM_TYPE_FREE: Self = Self(KindBits::MEM_TYPE_FREE);
}

set_operations!(Kind(KindBits));

impl Kind {
    pub(crate) const KNOWN: Self = Self(KindBits::all());
    pub(crate) const CALLS: Self = Self::from_bits((Self::BRK.bits() << 1) - 1);
    pub(crate) const PAGES: Self = Self::VM_MAPPED.union(Self::VM_UNMAPPED);
    pub(crate) const BLOCKS: Self = Self::ALLOC.union(Self::FREE).union(Self::REALLOC);
    /// What other code's calls raise, and so what needs the hooks.
    pub(crate) const HOOKED: Self = Self::CALLS.union(Self::PAGES);

    pub(crate) const fn without(self, other: Self) -> Self {
        Self(self.0.difference(other.0))
    }

    /// Each kind in the set.
    pub(crate) fn each(self) -> impl Iterator<Item = Self> {
        let kinds = (0..u32::BITS).map(|bit| Self::from_bits(1 << bit));
        kinds.filter(move |&kind| self.contains(kind))
    }
}

/// What else there is to know about an event.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Flags(FlagsBits);

impl Flags {
    /// The pages are the heap's own.
    pub const HEAP: Self = Self(FlagsBits::HEAP);
    /// The mapping was there before the subscription.
    pub const EXISTING: Self = Self(FlagsBits::EXISTING);
    /// The program emitted the event itself.
    pub const EXTERNAL: Self = Self(FlagsBits::EXTERNAL);
    /// The range may well keep its pages: only the call itself will tell.
    pub const TENTATIVE: Self = Self(FlagsBits::TENTATIVE);
    /// A queue was full, so the event covers every address.
    pub const OVERFLOW: Self = Self(FlagsBits::OVERFLOW);
    /// The call has been made or answered: `result` and `error` hold its outcome.
    pub const DONE: Self = Self(FlagsBits::DONE);
    /// The block was asked for filled with zeros.
    pub const ZEROED: Self = Self(FlagsBits::ZEROED);
    /// Another `malloc` may be holding its lock on this thread. If it is glibc's, the
    /// handler's calls of it are diverted; otherwise only tapmalloc's heap may be used.
    pub const MALLOC_LOCKED: Self = Self(FlagsBits::MALLOC_LOCKED);
    /// The backstop reports it, so the pages have gone already.
    pub const LATE: Self = Self(FlagsBits::LATE);
}

set_operations!(Flags(FlagsBits));

/// Writes `A|B` without spaces, so that a set is one word of a log line.
fn write_names(out: &mut fmt::Formatter<'_>, bits: u32, names: &dyn fmt::Debug) -> fmt::Result {
    struct WithoutSpaces<'a>(&'a mut dyn Write);

    impl Write for WithoutSpaces<'_> {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.write_str(text.trim_ascii())
        }
    }

    match bits {
        0 => out.write_str("NONE"),
        _ => write!(WithoutSpaces(out), "{names:?}"),
    }
}

#[cfg(test)]
mod tests {
    use std::format;

    use super::*;

    #[test]
    fn a_set_prints_as_one_word() {
        let unknown = Kind::from_bits(3 << 30);
        let kinds = [Kind::NONE, Kind::PAGES, unknown, Kind::FREE | unknown];
        assert_eq!(
            format!("{kinds:?} {:?}", Flags::HEAP | Flags::LATE),
            "[NONE, VM_MAPPED|VM_UNMAPPED, 0xc0000000, FREE|0xc0000000] HEAP|LATE"
        );
    }
}
