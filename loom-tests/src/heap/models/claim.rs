//! Emptying another thread's cache, while that thread wakes at any point of it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{allocate, free, model, spawn};
use crate::heap::base::CACHES;
use crate::heap::central::free as central;
use crate::heap::tcache::visit;

/// A medium size, of which two blocks make a cache worth emptying.
const MEDIUM: usize = 64 << 10;
const SMALL: usize = 1000;

/// Runs `calls` on a thread that has blocks of both sizes cached, while another empties its cache.
fn against_a_claim(calls: fn(Vec<crate::slab::Block>), was_emptied: &'static AtomicBool) {
    model(2, move || {
        let mut small = allocate(SMALL, 3);
        let kept = small.split_off(2);
        free(small);
        free(allocate(MEDIUM, 2));
        let claimer = spawn(move || {
            // SAFETY: this thread has no cache, and the blocks are free ones of their class.
            unsafe {
                CACHES.lock().empty_others(false, |class, blocks| {
                    was_emptied.store(true, Relaxed);
                    central::blocks(class, blocks, None);
                });
            }
        });
        calls(kept);
        claimer.join().unwrap();
        // A block that was both kept and taken would now be out twice.
        let all = [allocate(SMALL, 8), allocate(MEDIUM, 3)];
        all.into_iter().for_each(free);
    });
    assert!(was_emptied.load(Relaxed), "no schedule emptied the cache");
}

#[test]
fn a_pop_gets_its_block_or_the_claimer_does() {
    static WAS_EMPTIED: AtomicBool = AtomicBool::new(false);
    let calls = |kept| free([allocate(SMALL, 2), allocate(MEDIUM, 1), kept].concat());
    against_a_claim(calls, &WAS_EMPTIED);
}

#[test]
fn a_push_loses_no_block() {
    static WAS_EMPTIED: AtomicBool = AtomicBool::new(false);
    against_a_claim(free, &WAS_EMPTIED);
}

#[test]
fn a_cache_on_its_slow_path_is_left_alone() {
    static WAS_EMPTIED: AtomicBool = AtomicBool::new(false);
    let calls = |kept| {
        visit(|cache| cache.into_iter().for_each(crate::heap::tcache::gc::collect));
        free(kept);
    };
    against_a_claim(calls, &WAS_EMPTIED);
}
