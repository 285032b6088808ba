//! What the heap needs of `os` and `config`. Memory is real; threads are loom's; time stands still.

#![allow(dead_code, unsafe_code)]

#[path = "../../allocator/src/os/bypass.rs"]
pub(crate) mod bypass;
#[path = "../../allocator/src/os/errno.rs"]
pub(crate) mod errno;
#[path = "../../allocator/src/os/memory.rs"]
pub(crate) mod memory;
#[path = "../../allocator/src/os/random.rs"]
pub(crate) mod random;

#[path = "../../allocator/src/os/futex.rs"]
pub(crate) mod futex;

#[path = "../../allocator/src/os/c_library"]
pub(crate) mod c_library {
    pub(crate) mod bytes;
}

pub(crate) mod line {
    pub(crate) fn abort(message: std::fmt::Arguments<'_>) -> ! {
        panic!("{message}")
    }

    pub(crate) fn report(_: std::fmt::Arguments<'_>) {}
}

pub(crate) mod process {
    pub(crate) fn auxiliary(key: libc::c_ulong) -> usize {
        // SAFETY: `getauxval` takes any key.
        unsafe { libc::getauxval(key) as usize }
    }

    pub(crate) fn thread_identity() -> usize {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        BuildHasherDefault::<DefaultHasher>::new().hash_one(loom::thread::current().id()) as usize
    }

    pub(crate) fn coarse_milliseconds() -> u64 {
        0
    }

    pub(crate) fn processors() -> Option<usize> {
        None
    }
}

pub(crate) mod tls {
    macro_rules! thread_area {
        (mod $name:ident: $type:ty $(, first_word = $first:path)?) => {
            mod $name {
                use super::*;

                loom::thread_local! {
                    static AREA: Box<std::mem::MaybeUninit<$type>> = {
                        #[allow(unused_mut)]
                        let mut area = Box::<$type>::new_zeroed();
                        // SAFETY: the area is at least a word long.
                        $(unsafe { area.as_mut_ptr().cast::<*const ()>().write((&raw const *$first).cast()) };)?
                        area
                    };
                }

                pub(super) fn with<T>(work: impl FnOnce(&$type) -> T) -> T {
                    // SAFETY: zeros after the first word are a valid area, which outlives the call.
                    work(unsafe { &*AREA.with(|area| area.as_ptr()) })
                }

                pub(super) fn first_word() -> *mut u8 {
                    // SAFETY: the area is at least a word long.
                    with(|area| unsafe { std::ptr::from_ref(area).cast::<*mut u8>().read() })
                }
            }
        };
    }

    pub(crate) use thread_area;
}

/// Every setting is at its default.
pub(crate) mod config {
    pub(crate) enum Key {
        ArenaMax,
        MmapMax,
        MmapThreshold,
        TopPad,
        TrimThreshold,
    }

    impl Key {
        pub(crate) fn get(self) -> Option<usize> {
            None
        }
    }
}
