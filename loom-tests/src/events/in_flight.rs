//! A cache that enters a range, asks whether a release is in flight, and only then pins its pages,
//! never keeps pages that have gone.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::thread;

use super::model;
use super::seats::{Seats, Span};
use crate::sync::atomic::AtomicBool;

/// The flags are relaxed, so that the seats must supply all the order.
#[derive(Default)]
struct World {
    seats: Seats,
    entered: AtomicBool,
    replaced: AtomicBool,
}

fn page(number: usize) -> Range<usize> {
    number << 12..(number + 1) << 12
}

fn race_a_release(seats_taken: usize) {
    model(move || {
        let world = Arc::new(World::default());
        for _ in 0..seats_taken {
            let _elsewhere = world.seats.enter(0, None, Span::covering(page(9)));
        }
        let releaser = thread::spawn({
            let world = Arc::clone(&world);
            move || {
                let seats = &world.seats;
                let ticket = seats.enter(0, Some(0), Span::covering(page(1)));
                let invalidated = world.entered.load(Relaxed);
                let ticket = seats.end_call(ticket, Span::covering(page(1)));
                world.replaced.store(true, Relaxed);
                seats.leave(ticket);
                // The seat's next use must not hide this one's end.
                seats.leave(seats.enter(0, None, Span::covering(page(5))));
                invalidated
            }
        });
        world.entered.store(true, Relaxed);
        let in_flight = world.seats.is_releasing(page(1));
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
fn nor_is_it_when_the_releaser_has_no_seat() {
    race_a_release(2);
}
