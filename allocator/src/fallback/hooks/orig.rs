//! libc's calls, without events.
//!
//! Linux has all of them; Android, Apple's systems and the BSDs have `mmap`, `munmap` and `madvise`.
//! The rest return -1. On those systems and on Windows, [`std::io::Error::last_os_error`] is then of
//! the kind `Unsupported`.

#![allow(unsafe_code, clippy::missing_safety_doc)]
#![allow(unused, reason = "what is used depends on the system")]

use core::ffi::{c_int, c_void};
use core::ptr;

const FAILED: *mut c_void = ptr::without_provenance_mut(usize::MAX);

/// Keeps the code that follows only where libc has `mmap`.
macro_rules! with_mmap {
    ($($code:tt)*) => {
        #[cfg(any(
            target_os = "linux", target_os = "android", target_vendor = "apple", target_os = "freebsd",
            target_os = "dragonfly", target_os = "netbsd", target_os = "openbsd"
        ))]
        { $($code)* }
    };
}

/// Sets the thread's last error, and returns `failure`.
fn unsupported<T>(failure: T) -> T {
    with_mmap! { set_errno(libc::ENOSYS); }
    #[cfg(windows)]
    {
        const ERROR_CALL_NOT_IMPLEMENTED: u32 = 120;
        #[link(name = "kernel32")]
        unsafe extern "system" {
            safe fn SetLastError(code: u32);
        }
        SetLastError(ERROR_CALL_NOT_IMPLEMENTED);
    }
    failure
}

fn set_errno(code: c_int) {
    with_mmap! {
        unsafe extern "C" {
            #[cfg_attr(any(target_vendor = "apple", target_os = "freebsd"), link_name = "__error")]
            #[cfg_attr(
                any(target_os = "android", target_os = "netbsd", target_os = "openbsd"),
                link_name = "__errno"
            )]
            safe fn __errno_location() -> *mut c_int;
        }
        // SAFETY: libc gives the address of the calling thread's `errno`.
        unsafe { *__errno_location() = code };
    }
}

/// `mmap`. An offset that does not fit the system's `off_t` fails with `EOVERFLOW`.
pub unsafe fn mmap(
    address: *mut c_void,
    size: usize,
    protection: c_int,
    flags: c_int,
    descriptor: c_int,
    offset: i64,
) -> *mut c_void {
    with_mmap! {
        #[allow(irrefutable_let_patterns, clippy::useless_conversion)]
        let Ok(offset) = offset.try_into() else {
            set_errno(libc::EOVERFLOW);
            return FAILED;
        };
        // SAFETY: the caller keeps libc's rules.
        return unsafe { libc::mmap(address, size, protection, flags, descriptor, offset) };
    }
    unsupported(FAILED)
}

/// `munmap`.
pub unsafe fn munmap(address: *mut c_void, size: usize) -> c_int {
    // SAFETY: the caller keeps libc's rules.
    with_mmap! { return unsafe { libc::munmap(address, size) }; }
    unsupported(-1)
}

/// `madvise`.
pub unsafe fn madvise(address: *mut c_void, size: usize, advice: c_int) -> c_int {
    // SAFETY: the caller keeps libc's rules.
    with_mmap! { return unsafe { libc::madvise(address, size, advice) }; }
    unsupported(-1)
}

/// Defines each function as libc's on Linux, and elsewhere as one that returns `failure`.
macro_rules! linux_calls {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty, or $failure:expr;)+) => {$(
        #[doc = concat!("`", stringify!($name), "`, on Linux.")]
        pub unsafe fn $name($($argument: $type),*) -> $result {
            #[cfg(target_os = "linux")]
            // SAFETY: the caller keeps libc's rules.
            return unsafe { libc::$name($($argument),*) };
            unsupported($failure)
        }
    )+};
}

linux_calls! {
    fn mremap(
        address: *mut c_void, size: usize, new_size: usize, flags: c_int, new_address: *mut c_void
    ) -> *mut c_void, or FAILED;
    fn shmat(segment: c_int, address: *const c_void, flags: c_int) -> *mut c_void, or FAILED;
    fn shmdt(address: *const c_void) -> c_int, or -1;
    fn brk(address: *mut c_void) -> c_int, or -1;
    fn sbrk(increment: isize) -> *mut c_void, or FAILED;
}
