//! A cache that enters a range, asks whether a release is in flight, and only then pins its pages,
//! never keeps pages that have gone.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::thread;

use super::model;
use super::readers::{Readers, Span};
use crate::sync::atomic::AtomicBool;

/// The flags are relaxed, so that the reader slots must supply all the order.
#[derive(Default)]
struct World {
    readers: Readers,
    entered: AtomicBool,
    replaced: AtomicBool,
}

fn page(number: usize) -> Range<usize> {
    number << 12..(number + 1) << 12
}

fn race_a_release(slots_taken: usize) {
    model(move || {
        let world = Arc::new(World::default());
        for _ in 0..slots_taken {
            let _elsewhere = world.readers.enter(0, None, Span::covering(page(9)));
        }
        let releaser = thread::spawn({
            let world = Arc::clone(&world);
            move || {
                let readers = &world.readers;
                let claim = readers.enter(0, Some(0), Span::covering(page(1)));
                let invalidated = world.entered.load(Relaxed);
                let claim = readers.end_call(claim, Span::covering(page(1)));
                world.replaced.store(true, Relaxed);
                readers.leave(claim);
                // The slot's next use must not hide this one's end.
                readers.leave(readers.enter(0, None, Span::covering(page(5))));
                invalidated
            }
        });
        world.entered.store(true, Relaxed);
        let in_flight = world.readers.is_releasing(page(1));
        let pinned_the_new_page = world.replaced.load(Relaxed);
        let invalidated = releaser.join().unwrap();
        assert!(
            in_flight || invalidated || pinned_the_new_page,
            "a stale page is cached"
        );
    });
}

#[test]
fn a_registration_between_event_and_system_call_is_not_cached() {
    race_a_release(0);
}

#[test]
fn nor_is_it_when_the_releaser_has_no_reader_slot() {
    race_a_release(2);
}
