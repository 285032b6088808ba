//! Keeps `fork` from copying the process while this crate holds the loader's list lock.
//!
//! glibc does not reset that lock in the child, whose next `dlopen` or C++ exception would hang.
//! Every page that is open for writing, and every change to a hook, is inside that lock as well.
//!
//! So a fork waits for the walks of the list that are under way, and new ones wait for the fork.
//! Either wait may close a circle with a lock of the program's, and so gives up after a while.

use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::{arch, sys};

/// The longest wait, in milliseconds.
const PATIENCE: usize = 2000;

/// How many threads hold the list lock or are about to, on behalf of this crate.
static WALKERS: AtomicUsize = AtomicUsize::new(0);
/// The thread that holds it, or zero.
static HOLDER: AtomicUsize = AtomicUsize::new(0);
/// The thread that is forking, or zero.
static FORKER: AtomicUsize = AtomicUsize::new(0);

/// Returns false if it gave up.
fn wait_until(mut is_done: impl FnMut() -> bool) -> bool {
    (0..PATIENCE).any(|_| {
        is_done() || {
            sys::sleep_a_millisecond();
            false
        }
    })
}

/// A walk of the loader's list, from before the lock is taken until after it is released.
pub struct Walk {
    is_nested: bool,
}

impl Walk {
    pub fn begin() -> Self {
        let this_thread = arch::thread_pointer();
        let is_nested = HOLDER.load(SeqCst) == this_thread;
        let enter = || {
            WALKERS.fetch_add(1, SeqCst);
            let may_enter = [0, this_thread].contains(&FORKER.load(SeqCst));
            WALKERS.fetch_sub(usize::from(!may_enter), SeqCst);
            may_enter
        };
        if !is_nested && !wait_until(enter) {
            WALKERS.fetch_add(1, SeqCst);
        }
        Self { is_nested }
    }

    /// Runs `work`, for which the calling thread holds the list lock.
    pub fn holding<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.is_nested {
            return work();
        }
        HOLDER.store(arch::thread_pointer(), SeqCst);
        let result = work();
        HOLDER.store(0, SeqCst);
        result
    }
}

impl Drop for Walk {
    fn drop(&mut self) {
        // The count is zero already in a child that a signal handler forked during this walk.
        if !self.is_nested {
            let _ = WALKERS.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
        }
    }
}

extern "C" fn prepare() {
    let this_thread = arch::thread_pointer();
    if HOLDER.load(SeqCst) != this_thread {
        wait_until(|| (FORKER.compare_exchange(0, this_thread, SeqCst, SeqCst)).is_ok());
        wait_until(|| WALKERS.load(SeqCst) == 0);
    }
}

extern "C" fn parent() {
    let _ = FORKER.compare_exchange(arch::thread_pointer(), 0, SeqCst, SeqCst);
}

extern "C" fn child() {
    [&FORKER, &WALKERS, &HOLDER]
        .iter()
        .for_each(|word| word.store(0, SeqCst));
}

/// The three handlers for `pthread_atfork` that keep this crate's work whole in a child. Register
/// them once, and later than those of the process's `malloc`, so that they run before those.
#[doc(hidden)]
pub const FORK_HANDLERS: [extern "C" fn(); 3] = [prepare, parent, child];
