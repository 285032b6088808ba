//! The kernel's futex: comparing and falling asleep are one step, and a wake-up that finds nobody
//! asleep is forgotten. Nobody wakes by chance, so loom reports a lost wake-up as a deadlock.

use std::ptr;

use loom::sync::atomic::AtomicU32;
use loom::sync::atomic::Ordering::Relaxed;
use loom::sync::{Condvar, Mutex};
use loom::thread::{self, ThreadId};

loom::lazy_static! {
    /// Who sleeps on which address, oldest first.
    static ref SLEEPERS: Mutex<Vec<(usize, ThreadId)>> = Mutex::new(Vec::new());
    static ref CHANGED: Condvar = Condvar::new();
}

pub(crate) fn wait(word: &AtomicU32, expected: u32) {
    let sleeper = (ptr::from_ref(word).addr(), thread::current().id());
    let mut sleepers = SLEEPERS.lock().unwrap();
    if word.load(Relaxed) == expected {
        sleepers.push(sleeper);
        while sleepers.contains(&sleeper) {
            sleepers = CHANGED.wait(sleepers).unwrap();
        }
    }
}

pub(crate) fn wake(word: &AtomicU32, count: u32) {
    let mut sleepers = SLEEPERS.lock().unwrap();
    let is_here = |sleeper: &mut (usize, _)| sleeper.0 == ptr::from_ref(word).addr();
    let woken = sleepers.extract_if(.., is_here).take(count as usize);
    if woken.count() > 0 {
        CHANGED.notify_all();
    }
}
