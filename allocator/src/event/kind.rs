//! The kinds of event and the flags that qualify one. Their bits are part of the C ABI.

use core::fmt;
use core::ops::BitOr;

/// Declares a set of named bits.
macro_rules! bit_set {
    ($(#[$about:meta])* $set:ident { $($(#[$doc:meta])* $name:ident = $bit:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $set(u32);

        impl $set {
            $($(#[$doc])* pub const $name: Self = Self(1 << $bit);)*

            /// The empty set.
            pub const NONE: Self = Self(0);

            /// The set with these bits, known or not.
            pub const fn from_bits(bits: u32) -> Self {
                Self(bits)
            }

            /// The bits, as the C API has them.
            pub const fn bits(self) -> u32 {
                self.0
            }

            /// `self | other`, for constants.
            #[must_use]
            pub const fn union(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }

            /// Whether all of `other` is in the set.
            pub const fn contains(self, other: Self) -> bool {
                self.0 & other.0 == other.0
            }

            /// Whether any of `other` is in the set.
            pub const fn intersects(self, other: Self) -> bool {
                self.0 & other.0 != 0
            }
        }

        impl BitOr for $set {
            type Output = Self;

            fn bitor(self, other: Self) -> Self {
                self.union(other)
            }
        }

        impl fmt::Debug for $set {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                write_names(out, self.0, &[$((1 << $bit, stringify!($name))),*])
            }
        }
    };
}

fn write_names(out: &mut fmt::Formatter<'_>, mut bits: u32, names: &[(u32, &str)]) -> fmt::Result {
    let mut separator = "";
    for &(bit, name) in names {
        if bits & bit != 0 {
            write!(out, "{separator}{name}")?;
            (bits, separator) = (bits & !bit, "|");
        }
    }
    match (bits, separator) {
        (0, "") => out.write_str("NONE"),
        (0, _) => Ok(()),
        _ => write!(out, "{separator}{bits:#x}"),
    }
}

bit_set! {
    /// A kind of event, or with `|` a set of them.
    Kind {
        /// A call to `mmap`.
        MMAP = 0,
        /// A call to `munmap`.
        MUNMAP = 1,
        /// A call to `mremap`.
        MREMAP = 2,
        /// A call to `shmat`.
        SHMAT = 3,
        /// A call to `shmdt`.
        SHMDT = 4,
        /// A call to `sbrk`.
        SBRK = 5,
        /// A call to `madvise`.
        MADVISE = 6,
        /// A call to `brk`.
        BRK = 7,
        /// A range of pages has been mapped.
        VM_MAPPED = 8,
        /// A range is about to lose its pages. It may cover too much, never too little.
        VM_UNMAPPED = 9,
        /// The heap has handed out a block.
        ALLOC = 10,
        /// The heap is about to take a block back.
        FREE = 11,
        /// The heap has resized or moved a block.
        REALLOC = 12,
        /// Memory that the CPU may not be able to touch has been allocated.
        MEM_TYPE_ALLOC = 13,
        /// Memory that the CPU may not be able to touch is about to be freed.
        MEM_TYPE_FREE = 14,
    }
}

impl Kind {
    pub(crate) const COUNT: u32 = 15;
    pub(crate) const KNOWN: Self = Self((1 << Self::COUNT) - 1);
    pub(crate) const CALLS: Self = Self((Self::BRK.0 << 1) - 1);
    pub(crate) const PAGES: Self = Self::VM_MAPPED.union(Self::VM_UNMAPPED);
    pub(crate) const BLOCKS: Self = Self::ALLOC.union(Self::FREE).union(Self::REALLOC);
    /// What other code's calls raise, and so what needs the hooks.
    pub(crate) const HOOKED: Self = Self::CALLS.union(Self::PAGES);

    pub(crate) const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Each known kind in the set.
    pub(crate) fn each(self) -> impl Iterator<Item = Self> {
        let kinds = (0..Self::COUNT).map(|bit| Self(1 << bit));
        kinds.filter(move |&kind| self.contains(kind))
    }
}

bit_set! {
    /// What else there is to know about an event.
    Flags {
        /// The pages are the heap's own.
        HEAP = 0,
        /// The mapping was there before the subscription.
        EXISTING = 1,
        /// The program emitted the event itself.
        EXTERNAL = 2,
        /// The range may well keep its pages: only the call itself will tell.
        TENTATIVE = 3,
        /// A queue was full, so the event covers every address.
        OVERFLOW = 4,
        /// The call has been made or answered: `result` and `error` hold its outcome.
        DONE = 5,
        /// The block was asked for filled with zeros.
        ZEROED = 6,
        /// Another `malloc` may be holding its lock on this thread. If it is glibc's, the
        /// handler's calls of it are diverted; otherwise only tapmalloc's heap may be used.
        MALLOC_LOCKED = 7,
        /// The backstop reports it, so the pages have gone already.
        LATE = 8,
    }
}
