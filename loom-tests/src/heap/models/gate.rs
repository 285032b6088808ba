//! Closing every gate, against threads that make a cache or are on their fast paths.

use std::sync::Arc;

use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::{Acquire, Release};

use super::{TINY, allocate, free, model, spawn};
use crate::heap::base::Mode;
use crate::heap::front::instrument;

/// Turns an instrument on or off while a new thread starts to allocate. Each call that the thread
/// makes after hearing of that must obey.
fn turn_under_a_new_thread(on: bool) {
    model(3, move || {
        Mode::EVENTS.turn(!on);
        let is_done = Arc::new(AtomicBool::new(false));
        let heard = Arc::clone(&is_done);
        let other = spawn(move || {
            free(allocate(TINY, 1));
            if heard.load(Acquire) {
                let before = instrument::calls();
                free(allocate(TINY, 1));
                assert_eq!(instrument::calls() - before, if on { 2 } else { 0 });
                assert_eq!(crate::thread::with_gate(|gate| gate.open().is_none()), on);
            }
        });
        Mode::EVENTS.turn(on);
        is_done.store(true, Release);
        other.join().unwrap();
    });
}

#[test]
fn no_call_passes_a_gate_that_was_closed_before_it() {
    turn_under_a_new_thread(true);
}

#[test]
fn no_gate_stays_closed_when_the_last_instrument_is_off() {
    turn_under_a_new_thread(false);
}
