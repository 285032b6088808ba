//! musl, from 1.2.2 on.

use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use crate::{arch, sys};

/// Its true name depends on the distribution, so it is told by [`address_in_libc`].
pub const LIBC: &CStr = c"libc.so";

/// Where `dlopen` and its kin are.
pub const LOADER_LIBRARIES: &[&CStr] = &[LIBC];

pub(crate) const PROGRAM_IS_UNNAMED: bool = false;

/// That of the `struct r_debug` which the loader keeps for debuggers. The loader is libc.
pub(crate) fn address_in_libc() -> Option<usize> {
    let symbol = weak!("_dl_debug_addr");
    // SAFETY: where it exists, the symbol is a pointer that never changes.
    unsafe { symbol.cast::<usize>().as_ref() }.copied()
}

/// Whether the process has a shared libc.
pub fn is_dynamic() -> bool {
    address_in_libc().is_some()
}

/// Runs `walk`, a call of `dl_iterate_phdr`, under a lock that stands in for glibc's list lock.
///
/// musl holds none during the callbacks. It needs none: it unloads nothing, and a walk waits for a
/// `dlopen` before each step. But this crate needs a mutex, and all its copies in the process need
/// the same. So the holder's id is kept in the four bytes of padding after `r_debug`'s version.
pub(crate) fn with_list_lock(walk: impl FnOnce()) {
    static OF_STATIC_PROGRAM: AtomicU32 = AtomicU32::new(0);
    let lock = address_in_libc().map_or(&OF_STATIC_PROGRAM, |debug| {
        // SAFETY: the padding is aligned and starts as zeros, and musl never touches it.
        unsafe { &*((debug + size_of::<u32>()) as *const AtomicU32) }
    });
    let this_thread = sys::thread_id();
    let mut expected = 0;
    while let Err(holder) = lock.compare_exchange(expected, this_thread, Acquire, Relaxed) {
        if holder == this_thread {
            return walk();
        }
        // The child of a fork may find it held by a thread of its parent's.
        expected = if sys::is_our_thread(holder) {
            0
        } else {
            holder
        };
        if expected == 0 {
            sys::sleep_a_millisecond();
        }
    }
    walk();
    lock.store(0, Release);
}

/// True until the process is first seen to have a second thread.
///
/// musl links its threads in a ring, near the start of each `struct pthread`. Were that to change,
/// the word would not point to its own thread, and the answer would be a safe no.
#[inline(always)]
pub fn is_single_threaded() -> bool {
    static HAS_HAD_THREADS: AtomicBool = AtomicBool::new(false);
    let own = match cfg!(target_arch = "x86_64") {
        true => arch::thread_pointer(),
        // SAFETY: `pthread_self` has no preconditions.
        false => (unsafe { libc::pthread_self() }) as usize,
    };
    // SAFETY: the structure is longer than three words. `Acquire` shows all that a thread did
    // before it left the ring.
    let neighbour = unsafe { &*(own as *const AtomicUsize).add(2) }.load(Acquire);
    if HAS_HAD_THREADS.load(Relaxed) {
        return false;
    }
    if neighbour != own {
        HAS_HAD_THREADS.store(true, Relaxed);
    }
    neighbour == own
}
