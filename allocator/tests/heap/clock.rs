//! The heap reads the time without calling a `clock_gettime` that stands in for libc's.
//!
//! libfaketime's allocates and frees while it holds a lock, so a `free` that called it would hang.

use std::cell::Cell;
use std::time::Instant;

use tapmalloc::internal::libc;

use crate::block::{Block, Call};

thread_local! {
    static CALLS: Cell<usize> = const { Cell::new(0) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(
    clock: libc::clockid_t,
    time: *mut libc::timespec,
) -> libc::c_int {
    CALLS.set(CALLS.get() + 1);
    // SAFETY: the caller's arguments are those of the system call.
    unsafe { libc::syscall(libc::SYS_clock_gettime, clock, time) as libc::c_int }
}

isolated! {
    fn a_replaced_clock_is_never_called(TAPMALLOC_TRIM_THRESHOLD = "0") {
        let before = CALLS.get();
        for size in [100, 5000, 200_000] {
            let blocks = (0..2_000_000 / size).map(|_| Block::new(Call::Malloc, size, 16));
            drop(blocks.collect::<Vec<_>>());
        }
        assert_eq!(CALLS.get(), before);
        let _ = Instant::now();
        assert!(CALLS.get() > before, "the replacement is in force");
    }
}
