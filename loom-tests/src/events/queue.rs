//! No release that was pushed goes unreported, and none is reported twice.

use std::sync::Arc;

use loom::thread;

use super::model;
use super::ring::{Cell, Ring};

#[derive(Default)]
struct Queue {
    ring: Ring,
    cells: [Cell; 2],
}

impl Queue {
    fn push(&self, address: usize) {
        self.ring.push(&self.cells, 1, address, address * 10);
    }

    /// Adds to `seen`, and says whether the queue overflowed.
    fn drain(&self, seen: &mut Vec<usize>) -> bool {
        self.ring.drain(&self.cells, |_, address, size| {
            assert_eq!(size, address * 10, "parts of two releases");
            assert!(!seen.contains(&address), "reported twice");
            seen.push(address);
        });
        self.ring.take_overflowed() != 0
    }
}

fn push_elsewhere(queue: &Arc<Queue>, addresses: &'static [usize]) -> thread::JoinHandle<()> {
    let queue = Arc::clone(queue);
    thread::spawn(move || addresses.iter().for_each(|&address| queue.push(address)))
}

#[test]
fn a_stalled_push_hides_no_later_one() {
    model(|| {
        let (queue, mut seen) = (Arc::new(Queue::default()), Vec::new());
        let other = push_elsewhere(&queue, &[1]);
        queue.push(2);
        assert!(!queue.drain(&mut seen));
        assert!(seen.contains(&2));
        other.join().unwrap();
        assert!(!queue.drain(&mut seen));
        assert_eq!(seen.len(), 2);
    });
}

#[test]
fn a_push_that_is_abandoned_starts_again() {
    model(|| {
        let (queue, mut seen) = (Arc::new(Queue::default()), Vec::new());
        let other = push_elsewhere(&queue, &[1]);
        queue.push(2);
        // If the other push has a cell, this one overflows, and the drain stops waiting.
        queue.push(3);
        let mut overflowed = queue.drain(&mut seen);
        other.join().unwrap();
        overflowed |= queue.drain(&mut seen);
        assert_eq!(overflowed, seen.len() < 3);
        // Within a lap, the cell that it gave back is in use again.
        for address in 5..=6 {
            queue.push(address);
            assert!(!queue.drain(&mut seen));
        }
        queue.push(7);
        queue.push(8);
        assert!(!queue.drain(&mut seen) && seen.ends_with(&[5, 6, 7, 8]));
    });
}

#[test]
fn what_does_not_fit_is_an_overflow() {
    model(|| {
        let (queue, mut seen) = (Arc::new(Queue::default()), Vec::new());
        let other = push_elsewhere(&queue, &[1, 2, 3]);
        let mut overflowed = queue.drain(&mut seen);
        other.join().unwrap();
        overflowed |= queue.drain(&mut seen);
        assert_eq!(overflowed, seen.len() < 3);
    });
}
