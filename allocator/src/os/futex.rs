//! Sleeping on a word, and waking those who sleep on it.

use core::ffi::c_int;
use core::ptr;
use core::sync::atomic::AtomicU32;
use core::time::Duration;

use super::errno;

/// Sleeps while `word` holds `expected`. May return early for no reason.
pub(crate) fn wait(word: &AtomicU32, expected: u32) {
    futex(word, libc::FUTEX_WAIT, expected);
}

/// Wakes up to `count` threads that sleep on `word`.
pub(crate) fn wake(word: &AtomicU32, count: u32) {
    futex(word, libc::FUTEX_WAKE, count.min(i32::MAX as u32));
}

/// Sleeps for at least `time`, with a call that glibc's malloc makes too. Fails if the kernel refuses,
/// or with `EINTR` if signals keep cutting it short.
pub(crate) fn sleep(time: Duration) -> Result<(), c_int> {
    let (word, operation) = (0_u32, libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG);
    let time = libc::timespec {
        tv_sec: time.as_secs() as _,
        tv_nsec: time.subsec_nanos().into(),
    };
    // SAFETY: the kernel only reads the word and the time.
    let wait = || unsafe {
        libc::syscall(
            libc::SYS_futex,
            &raw const word,
            operation,
            0,
            &raw const time,
        )
    };
    let mut errors = (0..16).map(|_| {
        if wait() == 0 {
            libc::EINTR
        } else {
            errno::get()
        }
    });
    match errno::preserve(|| errors.find(|&error| error != libc::EINTR)) {
        Some(libc::ETIMEDOUT) => Ok(()),
        error => Err(error.unwrap_or(libc::EINTR)),
    }
}

/// Whether the word at `address` can be read: a wait that ends at once has the kernel try. glibc's
/// malloc makes this call too, so a seccomp filter allows it.
pub(crate) fn is_readable(address: usize) -> bool {
    let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    let at_once = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    let (unlikely, timeout) = (0x5a5a_5a5b, (&raw const at_once).expose_provenance());
    let arguments = [address & !3, operation as usize, unlikely, timeout];
    // SAFETY: the kernel checks the address, and only reads it. The call goes round libc, where a wrapper
    // that allocates could unmap the page before the caller reads it.
    unsafe { super::bypass::system_call(libc::SYS_futex, arguments) != -libc::EFAULT as isize }
}

/// Whether the word at `address` can be read, and is not 0. The kernel compares it, for a requeue of
/// no waiters at all, so the program's own use of that word as a futex is not disturbed.
pub(crate) fn is_not_zero(address: usize) -> bool {
    let (operation, word) = (
        libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG,
        address & !3,
    );
    let nowhere = 0_u32;
    // SAFETY: the kernel checks the address, and only reads it.
    errno::preserve(|| unsafe {
        libc::syscall(
            libc::SYS_futex,
            word,
            operation,
            0,
            0_usize,
            &raw const nowhere,
            0,
        ) != 0
            && errno::get() == libc::EAGAIN
    })
}

fn futex(word: &AtomicU32, operation: c_int, value: u32) {
    let operation = operation | libc::FUTEX_PRIVATE_FLAG;
    let forever = ptr::null::<libc::timespec>();
    // SAFETY: `word` is a live, aligned 32-bit word, and the kernel only reads it.
    errno::preserve(|| unsafe {
        libc::syscall(libc::SYS_futex, word.as_ptr(), operation, value, forever)
    });
}
