//! A thread's exit, against frees from other threads and the adoption of its arena.

use super::{TINY, allocate, exit, free, model, spawn};
use crate::heap::central::table;

#[test]
fn no_block_is_lost_between_an_exit_a_remote_free_and_an_adoption() {
    model(2, || {
        let (cached, passed_on) = (allocate(TINY, 1), allocate(TINY, 9));
        let heir = spawn(move || {
            free(passed_on);
            free(allocate(TINY, 1));
        });
        free(cached);
        exit();
        heir.join().unwrap();
    });
}

#[test]
fn one_new_thread_at_most_finds_the_arena_vacant() {
    model(3, || {
        let own = table::join();
        let heirs = [spawn(table::join), spawn(table::join)];
        own.leave();
        let joined = heirs.map(|heir| heir.join().unwrap());
        assert_ne!(joined[0].index, joined[1].index);
        joined.iter().for_each(|arena| arena.leave());
    });
}
