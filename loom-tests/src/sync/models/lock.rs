//! One thread at a time has the lock, sees what the last one wrote, and nobody sleeps for ever.

use std::sync::Arc;

use super::{model, spawn};
use crate::sync::Lock;

fn count(lock: &Lock<usize>) {
    *lock.lock() += 1;
}

#[test]
fn each_holder_sees_what_the_last_one_wrote() {
    model(4, || {
        let lock = Arc::new(Lock::new(0));
        let other = spawn(&lock, count);
        count(&lock);
        let tried = lock.try_lock().map(|mut value| *value += 1).is_some();
        other.join().unwrap();
        assert_eq!(*lock.lock(), 2 + usize::from(tried));
    });
}

#[test]
fn each_of_two_sleepers_is_woken() {
    model(3, || {
        let lock = Arc::new(Lock::new(0));
        let mut guard = lock.lock();
        let others = [spawn(&lock, count), spawn(&lock, count)];
        loom::thread::yield_now();
        *guard += 1;
        drop(guard);
        others.into_iter().for_each(|other| other.join().unwrap());
        assert_eq!(*lock.lock(), 3);
    });
}

#[test]
fn a_lock_that_was_held_for_a_fork_wakes_its_sleeper() {
    model(4, || {
        let lock = Arc::new(Lock::new(0));
        let other = spawn(&lock, count);
        lock.hold();
        // SAFETY: this thread has just taken it.
        unsafe { lock.release() };
        other.join().unwrap();
        assert_eq!(*lock.lock(), 1);
    });
}
