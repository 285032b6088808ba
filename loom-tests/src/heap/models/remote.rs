//! Blocks that one thread frees for another, against the owner's refills and against a drain.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{TINY, allocate, free, model, spawn};
use crate::heap::central::{free::drain_transfer_caches, table};

/// One more than a new remote bin holds, so that the last free flushes it.
const BATCH: usize = 9;

#[test]
fn the_owner_refills_from_the_transfer_cache_while_another_thread_fills_it() {
    static CAME_BACK: AtomicBool = AtomicBool::new(false);
    model(2, || {
        let batch = allocate(TINY, 14);
        let passed_on = batch.clone();
        let remote = spawn(move || free(passed_on));
        let blocks = allocate(TINY, 2);
        CAME_BACK.fetch_or(blocks.iter().any(|block| batch.contains(block)), Relaxed);
        remote.join().unwrap();
        free(blocks);
    });
    assert!(CAME_BACK.load(Relaxed), "no schedule passed a block back");
}

#[test]
fn a_drain_retires_the_slab_only_when_no_block_is_out() {
    model(2, || {
        let batch = allocate(TINY, BATCH);
        let remote = spawn(move || free(batch));
        drain_transfer_caches(table::first());
        free(allocate(TINY, 1));
        drain_transfer_caches(table::first());
        remote.join().unwrap();
    });
}

#[test]
fn medium_blocks_stay_with_the_thread_that_frees_them_until_it_exits() {
    model(2, || {
        let batch = allocate(2000, 2);
        let remote = spawn(move || {
            free(batch.clone());
            let again = allocate(2000, 1);
            assert_eq!(again[..], batch[1..]);
            free(again);
        });
        free(allocate(2000, 1));
        remote.join().unwrap();
    });
}
