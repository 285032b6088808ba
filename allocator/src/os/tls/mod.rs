//! Thread-local storage that needs no `std`, and no stack frame on the fast paths.
//!
//! [`thread_area!`] declares a variable in assembly. Two models reach it:
//!
//! | Model | For | In a library that is `dlopen`ed |
//! |---|---|---|
//! | `descriptor` | The crate, by default | It works. glibc may `malloc` at a thread's first use. |
//! | `initial_exec` | The C library, and the `static-tls` feature | It needs room that glibc may not have, and musl never has. |

#[cfg(any(feature = "dynamic-tls", not(feature = "static-tls")))]
pub(crate) mod descriptor;
#[cfg(all(feature = "static-tls", not(feature = "dynamic-tls")))]
pub(crate) mod initial_exec;
pub(crate) mod symbol;

#[cfg(any(feature = "dynamic-tls", not(feature = "static-tls")))]
pub(crate) use self::descriptor::*;
#[cfg(all(feature = "static-tls", not(feature = "dynamic-tls")))]
pub(crate) use self::initial_exec::*;

/// Declares `mod $name`, whose `with(|area| ...)` lends the calling thread's own `$type`.
///
/// The value starts as zero bytes, which must be a valid `$type`, and is never dropped. With
/// `first_word = STATIC` its first word starts as the address of that static, and `first_word()`
/// reads it as fast as can be. Use `Cell`s for the fields. The calling module allows `unsafe`.
macro_rules! thread_area {
    ($visibility:vis mod $name:ident: $type:ty $(, first_word = $first:path)?) => {
        $visibility mod $name {
            use super::*;

            static ANCHOR: u8 = 0;

            static_assertions::const_assert!(align_of::<$type>() <= 8 && size_of::<$type>() >= 8);

            $crate::os::tls::symbol::declare!(ANCHOR, size_of::<$type>() $(, $first)?);

            #[inline(always)]
            pub(crate) fn with<T>(work: impl FnOnce(&$type) -> T) -> T {
                // SAFETY: this is the address of the calling thread's area, which holds a valid
                // value from the start and outlives the call.
                work(unsafe { &*$crate::os::tls::area_address!(ANCHOR).cast() })
            }

            $(
                #[doc = concat!("The first word, initially the address of `", stringify!($first), "`.")]
                #[inline(always)]
                pub(crate) fn first_word() -> *mut u8 {
                    // SAFETY: the area is at least a word long and belongs to the calling thread.
                    unsafe { $crate::os::tls::area_first_word!(ANCHOR) }
                }
            )?
        }
    };
}

pub(crate) use thread_area;

#[cfg(test)]
mod tests {
    use core::cell::Cell;

    static START: u8 = 7;

    thread_area!(mod area: [Cell<usize>; 3], first_word = START);

    #[test]
    fn each_thread_starts_with_its_own_initial_area() {
        let initial = [(&raw const START).addr(), 0, 0];
        let read = || area::with(|words| words.each_ref().map(Cell::get));
        assert_eq!(read(), initial);
        area::with(|words| words.iter().for_each(|word| word.set(9)));
        assert_eq!(std::thread::spawn(read).join().unwrap(), initial);
        assert_eq!(area::first_word().addr(), 9);
    }

    #[test]
    fn a_program_has_static_storage_and_reads_it_directly() {
        assert!(super::is_static());
        assert_eq!(
            super::direct_alignment(),
            crate::os::c_library::USUAL_ALIGNMENT
        );
    }
}
