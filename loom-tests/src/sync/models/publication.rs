//! Threads race to fill a slot, as for a leaf of the page map or an arena, and all get one whole.

use std::ptr::NonNull;
use std::sync::Arc;

use super::{model, spawn};
use crate::sync::{Slot, UnsafeCell};

type Leaf = UnsafeCell<usize>;

struct Map {
    slot: Slot<Leaf>,
    leaves: [Leaf; 2],
}

impl Map {
    fn look_up(&self) -> Option<usize> {
        // SAFETY: the leaves live as long as the map, and loom checks the order of the accesses.
        (self.slot.get()).map(|leaf| unsafe { leaf.as_ref().with(|value| *value) })
    }

    /// Offers leaf `index`. Returns whether it won, and what the slot leads to afterwards.
    fn cover(&self, index: usize) -> (bool, Option<usize>) {
        // SAFETY: no other thread knows of this leaf yet.
        self.leaves[index].with_mut(|value| unsafe { *value = index + 1 });
        let won = self.slot.publish(NonNull::from(&self.leaves[index]));
        (won, self.look_up())
    }
}

#[test]
fn one_leaf_wins_and_everyone_sees_all_of_it() {
    model(4, || {
        let (slot, leaves) = (Slot::empty(), [Leaf::new(0), Leaf::new(0)]);
        #[allow(clippy::arc_with_non_send_sync)]
        let map = Arc::new(Map { slot, leaves });
        let racers = [0, 1].map(|index| spawn(&map, move |map| map.cover(index)));
        let early = map.look_up();
        let [first, second] = racers.map(|racer| racer.join().unwrap());
        assert_ne!(first.0, second.0, "exactly one wins");
        let winner = Some(if first.0 { 1 } else { 2 });
        assert_eq!([first.1, second.1, early.or(winner)], [winner; 3]);
    });
}
