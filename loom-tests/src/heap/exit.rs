//! A thread's exit, against frees from other threads and the adoption of its arena.

use std::sync::Arc;

use super::shard::Shard;
use super::{model, spawn};

#[test]
fn no_block_is_lost_between_an_exit_a_remote_free_and_an_adoption() {
    model(3, || {
        let shard = Arc::new(Shard::new());
        let (cached, passed_on) = (shard.allocate(1), shard.allocate(2));
        let remote = spawn(&shard, |shard| shard.free_remotely(passed_on));
        let heir = spawn(&shard, |shard| {
            shard.threads.enter_if_vacant().then(|| shard.allocate(2))
        });
        shard.free(cached);
        shard.threads.leave();
        remote.join().unwrap();
        let inherited = heir.join().unwrap();
        assert_eq!(shard.threads.get(), u32::from(inherited.is_some()));
        inherited.into_iter().for_each(|blocks| shard.free(blocks));
        shard.assert_nothing_is_lost();
    });
}

#[test]
fn one_new_thread_at_most_finds_the_arena_vacant() {
    model(4, || {
        let shard = Arc::new(Shard::new());
        let join = |shard: &Shard| {
            let was_vacant = shard.threads.enter_if_vacant();
            if !was_vacant {
                shard.threads.enter();
            }
            was_vacant
        };
        let heirs = [spawn(&shard, join), spawn(&shard, join)];
        shard.threads.leave();
        assert_ne!(heirs.map(|heir| heir.join().unwrap()), [true; 2]);
        assert_eq!(shard.threads.get(), 2);
    });
}
