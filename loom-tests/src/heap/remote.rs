//! Frees from other threads, against the owner's refills and against a sweep.

use std::sync::Arc;

use super::shard::Shard;
use super::{model, spawn};

#[test]
fn the_owner_refills_while_two_others_free() {
    model(3, || {
        let shard = Arc::new(Shard::new());
        let batches = [shard.allocate(2), shard.allocate(1)];
        let others = batches.map(|batch| spawn(&shard, |shard| shard.free_remotely(batch)));
        let blocks = shard.allocate(2);
        others.into_iter().for_each(|other| other.join().unwrap());
        shard.free(blocks);
        shard.assert_nothing_is_lost();
    });
}

#[test]
fn a_sweep_retires_the_slab_only_when_no_block_is_out() {
    model(3, || {
        let shard = Arc::new(Shard::new());
        let batch = shard.allocate(2);
        let others = [
            spawn(&shard, |shard| shard.free_remotely(batch)),
            spawn(&shard, Shard::sweep),
        ];
        let blocks = shard.allocate(1);
        others.into_iter().for_each(|other| other.join().unwrap());
        shard.free(blocks);
        shard.assert_nothing_is_lost();
    });
}
