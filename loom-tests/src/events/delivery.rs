//! A handler's state is a loom cell, so a call that overlaps its set-up or disposal is a data race.

#![allow(unsafe_code)]

use std::ptr;
use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::thread;

use super::model;
use super::readers::Span;
use super::registry::{Entry, Registry};

const KIND: u32 = 1;

#[derive(Default)]
struct World {
    registry: Registry,
    /// For each subscriber, whether its handler's state exists.
    alive: [UnsafeCell<bool>; 2],
}

// SAFETY: loom checks every access to the cells, and fails the model on a race.
unsafe impl Sync for World {}

impl World {
    fn subscribe(&self, who: usize, priority: i32) -> u32 {
        self.replace(who, true);
        let entry = Entry {
            kinds: KIND,
            handler: ptr::without_provenance_mut(who),
            argument: ptr::without_provenance_mut(who),
            destructor: ptr::without_provenance_mut(who),
        };
        self.registry.add(entry, priority).expect("a slot").id()
    }

    /// Returns who was called, and whether early, in order.
    fn deliver(&self, in_handler: impl Fn()) -> Vec<(usize, bool)> {
        let mut called = Vec::new();
        let mut slots = self.registry.listeners(KIND);
        while let Some(next) = self.registry.first(slots) {
            slots &= !(1 << next.slot);
            let _nothing = self.registry.call(next, 0, Span::NONE, |entry| {
                self.check_alive(entry);
                called.push((entry.argument.addr(), next.is_early()));
                in_handler();
            });
        }
        called
    }

    fn check_alive(&self, entry: Entry) {
        assert_eq!(entry.handler, entry.argument, "parts of two subscribers");
        // SAFETY: loom checks the access.
        assert!(self.alive[entry.argument.addr()].with(|alive| unsafe { *alive }));
    }

    fn unsubscribe_and_wait(&self, id: u32) {
        let mut removed = self.registry.remove(id).expect("a subscriber");
        loop {
            match self.registry.empty(removed) {
                Ok(entry) => return self.dispose(entry),
                Err(still_busy) => removed = still_busy,
            }
            thread::yield_now();
        }
    }

    fn dispose(&self, entry: Entry) {
        assert!(
            self.replace(entry.destructor.addr(), false),
            "disposed twice"
        );
    }

    fn replace(&self, who: usize, alive: bool) -> bool {
        // SAFETY: loom checks the access.
        self.alive[who].with_mut(|cell| unsafe { cell.replace(alive) })
    }
}

fn deliver_elsewhere(world: &Arc<World>) -> thread::JoinHandle<Vec<(usize, bool)>> {
    let world = Arc::clone(world);
    thread::spawn(move || world.deliver(|| ()))
}

#[test]
fn no_call_overlaps_subscribing_or_outlasts_unsubscribing() {
    model(|| {
        let world = Arc::new(World::default());
        let caller = deliver_elsewhere(&world);
        let id = world.subscribe(0, 0);
        world.unsubscribe_and_wait(id);
        assert!(caller.join().unwrap().len() <= 1);
        assert_eq!(world.deliver(|| ()), []);
    });
}

#[test]
fn nor_does_a_call_to_the_sole_subscriber() {
    model(|| {
        let world = Arc::new(World::default());
        let caller = thread::spawn({
            let world = Arc::clone(&world);
            move || {
                let call = |entry| world.check_alive(entry);
                let _nothing = world.registry.try_call(0, 0, Span::NONE, call);
            }
        });
        for who in 0..2 {
            world.unsubscribe_and_wait(world.subscribe(who, 0));
        }
        caller.join().unwrap();
    });
}

#[test]
fn a_reused_slot_is_never_taken_for_its_last_holder() {
    model(|| {
        let world = Arc::new(World::default());
        let id = world.subscribe(0, -1);
        let caller = deliver_elsewhere(&world);
        world.unsubscribe_and_wait(id);
        world.subscribe(1, 1);
        let called = caller.join().unwrap();
        assert!(matches!(called[..], [] | [(0, true)] | [(1, false)]));
    });
}

#[test]
fn a_thread_without_a_reader_slot_is_waited_for_too() {
    model(|| {
        let world = Arc::new(World::default());
        let id = world.subscribe(0, 0);
        let _taken = [(); 2].map(|()| world.registry.readers.enter(0, Some(1), Span::NONE));
        let caller = deliver_elsewhere(&world);
        world.unsubscribe_and_wait(id);
        caller.join().unwrap();
    });
}

#[test]
fn a_handler_that_removes_itself_is_disposed_of_once_after_the_last_call() {
    model(|| {
        let world = Arc::new(World::default());
        let id = world.subscribe(0, 0);
        let caller = deliver_elsewhere(&world);
        let sweep = || world.registry.sweep(0, |entry| world.dispose(entry));
        world.deliver(|| {
            let removed = world.registry.remove(id).expect("a subscriber");
            world.registry.retire(removed);
            sweep();
        });
        sweep();
        caller.join().unwrap();
        sweep();
        assert!(!world.replace(0, false));
    });
}

#[test]
fn a_subscriber_misses_nothing_while_another_comes_and_goes() {
    model(|| {
        let world = Arc::new(World::default());
        world.subscribe(0, 0);
        let caller = deliver_elsewhere(&world);
        let id = world.subscribe(1, -1);
        world.unsubscribe_and_wait(id);
        let called = caller.join().unwrap();
        assert_eq!(called.iter().filter(|call| call.0 == 0).count(), 1);
    });
}
