//! A cache that enters a range, asks whether a release is in flight, and only then pins its pages,
//! never keeps pages that have gone.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::sync::Mutex;
use loom::thread;

use super::model;
use super::seats::Seats;
use crate::sync::atomic::AtomicU32;

#[derive(Default)]
struct World {
    seats: Seats,
    cached: Mutex<bool>,
    /// Which pages are at the address. Relaxed, so that the seats must supply the order.
    pages: AtomicU32,
}

fn race_a_release(seats_taken: u16) {
    model(move || {
        let world = Arc::new(World::default());
        for seat in 0..seats_taken {
            let _elsewhere = world.seats.enter_release(seat, 100..200);
        }
        let releaser = thread::spawn({
            let world = Arc::clone(&world);
            move || {
                let ticket = world.seats.enter_release(0, 10..20);
                *world.cached.lock().unwrap() = false;
                world.pages.store(1, Relaxed);
                world.seats.leave(ticket);
                // The seat's next use must not hide this one's end.
                let ticket = world.seats.enter_release(0, 50..60);
                world.seats.leave(ticket);
            }
        });
        *world.cached.lock().unwrap() = true;
        let in_flight = world.seats.is_releasing(15..16);
        let pinned = world.pages.load(Relaxed);
        releaser.join().unwrap();
        if !in_flight && *world.cached.lock().unwrap() {
            assert_eq!(pinned, 1, "the cache kept pages that were released");
        }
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
