//! The kernel's clocks, read through libc's own function whatever has replaced it.
//!
//! A replacement such as libfaketime's allocates and frees while it holds a lock, so calling it
//! from inside the heap would hang. It may also stop the clock that giving pages back depends on.

use core::ffi::c_int;
use core::mem;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use tapmalloc_reloc::{LIBC, find_object};

use super::{bypass, c_library};

type Read = unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> c_int;

/// A [`Read`]. Code needs no ordering.
static READ: AtomicPtr<()> = AtomicPtr::new(libc::clock_gettime as *mut ());

/// libc's function, while [`READ`] is [`read_early`].
static WAITING: AtomicPtr<()> = AtomicPtr::new(libc::clock_gettime as *mut ());

/// Finds libc's function, unless libc is linked in. This takes the loader's lock.
pub(crate) fn bind() {
    let own = find_object(|object| {
        object
            .is_named(LIBC)
            .then(|| object.function(c"clock_gettime"))?
    });
    if let Some(own) = own {
        let mut read = own.cast_mut();
        if !c_library::has_started() {
            WAITING.store(mem::replace(&mut read, read_early as *mut ()), Relaxed);
        }
        READ.store(read, Relaxed);
    }
}

/// Asks the kernel, and gives way to libc's function once that works.
#[cold]
unsafe extern "C" fn read_early(clock: libc::clockid_t, now: *mut libc::timespec) -> c_int {
    if c_library::has_started() {
        READ.store(WAITING.load(Relaxed), Relaxed);
    }
    let arguments = [clock as usize, now.expose_provenance()];
    // SAFETY: `now` is writable, as for any `clock_gettime`.
    unsafe { bypass::system_call(libc::SYS_clock_gettime, arguments) as c_int }
}

/// Reads `clock`, which every kernel has, so that `errno` stays.
#[inline]
pub(crate) fn read(clock: libc::clockid_t) -> libc::timespec {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `READ` is a `clock_gettime` of an object that stays loaded, and `now` is writable.
    unsafe { mem::transmute::<*mut (), Read>(READ.load(Relaxed))(clock, &raw mut now) };
    now
}

/// Reads `clock` in nanoseconds.
pub(crate) fn nanoseconds(clock: libc::clockid_t) -> u64 {
    let now = read(clock);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
