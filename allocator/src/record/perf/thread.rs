//! Each thread's hardware counter: opened at its first call, and closed when it exits.

use core::cell::Cell;
use core::ptr;

use crate::os::counter::{Counter, Source};
use crate::os::file::Failure;
use crate::os::tls::thread_area;
use crate::os::{errno, signals};

/// How each thread gets its counter.
#[derive(Clone, Copy)]
pub(super) struct Recipe {
    pub(super) source: Source,
    /// The kernel does not let this process count what it does on its behalf.
    pub(super) user_only: bool,
    /// The counter can be read without a descriptor.
    pub(super) is_mapped: bool,
}

impl Recipe {
    pub(super) fn make(self) -> Result<Counter, Failure> {
        match self.is_mapped {
            true => Counter::map(self.source, self.user_only),
            false => Counter::open(self.source, self.user_only),
        }
    }
}

struct Thread {
    counter: Cell<Counter>,
    /// The process in which the counter was opened, or 0. In a fork it counts another's thread.
    process: Cell<u32>,
    /// The destructor has run, so nothing would close a counter that stayed open.
    is_exiting: Cell<bool>,
}

thread_area!(mod current: Thread);

/// Reads the counter as a call begins, and opens it if need be. `key`'s destructor is to call
/// [`at_exit`], and `process` is the id of this one.
pub(super) fn first_reading(recipe: Recipe, key: libc::pthread_key_t, process: u32) -> Option<u64> {
    current::with(|thread| {
        thread.read(process).or_else(|| {
            // A signal handler's call would find the counter half replaced.
            signals::all_blocked(|| {
                thread.close(process);
                thread.counter.set(recipe.make().ok()?);
                thread.process.set(process);
                Some(())
            })?;
            // This may allocate, and so comes last.
            // SAFETY: the key exists. Any value but null has its destructor run.
            errno::preserve(|| unsafe { libc::pthread_setspecific(key, ptr::dangling()) });
            thread.read(process)
        })
    })
}

/// Reads it as the call ends.
pub(super) fn second_reading(process: u32) -> Option<u64> {
    current::with(|thread| {
        let reading = thread.read(process);
        if thread.is_exiting.get() {
            at_exit(process);
        }
        reading
    })
}

pub(super) fn at_exit(process: u32) {
    current::with(|thread| {
        thread.is_exiting.set(true);
        signals::all_blocked(|| thread.close(process));
    });
}

impl Thread {
    #[inline(never)]
    fn read(&self, process: u32) -> Option<u64> {
        // SAFETY: this thread made the counter in this process, and closing it resets `process`.
        (self.process.get() == process).then(|| unsafe { self.counter.get().read() })?
    }

    #[cold]
    fn close(&self, process: u32) {
        let is_own = self.process.replace(0) == process;
        let counter = self.counter.replace(Counter::Closed);
        if is_own || !matches!(counter, Counter::Mapped(_)) {
            // SAFETY: a page was mapped by this process, and the only other copy is gone.
            unsafe { counter.close() };
        }
    }
}
