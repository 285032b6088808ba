//! Threads that pass blocks to each other, and come and go, while others trim and check.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use tapmalloc::internal::libc;

use crate::block::{Block, Call};
use crate::driver::{Driver, Script, assert_nothing_is_left};
use crate::seeded;

/// Runs `work` on `count` threads at once. Joining each waits for its destructors too.
fn on_threads(count: usize, work: impl Fn(usize) + Sync) {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..count)
            .map(|index| scope.spawn(move || work(index)))
            .collect();
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
    });
}

/// Runs `work` while one more thread trims and another checks.
fn with_bystanders(work: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let stopped = AtomicBool::new(false);
    let stand_by = |index| {
        while !stopped.load(Relaxed) {
            match index {
                0 => _ = tapmalloc::trim(),
                _ => tapmalloc::check().unwrap(),
            }
            thread::sleep(Duration::from_millis(3));
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| on_threads(2, stand_by));
        let _stop = Stop(&stopped);
        work();
    });
    assert_nothing_is_left();
}

/// Each thread runs a script, and trades blocks with the others as it goes.
fn trade(first_seed: u64, threads: usize) {
    let market = Mutex::new(Vec::new());
    on_threads(threads, |index| {
        let bytes = seeded(first_seed + index as u64, 4000);
        let (mut script, mut driver) = (Script(&bytes), Driver::default());
        driver.shares_heap = true;
        while !script.is_over() {
            (0..8).for_each(|_| driver.step(&mut script));
            let offer = (0..script.below(256))
                .map_while(|which| driver.take(which))
                .collect();
            let bought = std::mem::replace(&mut *market.lock().unwrap(), offer);
            bought.into_iter().for_each(|block| driver.put(block));
        }
        driver.run(script);
    });
}

/// Each thread allocates waves of blocks, which the next thread frees.
fn pass_round_a_ring(threads: usize) {
    let channel = |_| mpsc::sync_channel::<Vec<Block>>(1);
    let (senders, receivers): (Vec<_>, Vec<_>) = (0..threads).map(channel).unzip();
    let receivers: Vec<_> = receivers.into_iter().map(Mutex::new).collect();
    on_threads(threads, |index| {
        for wave in 0..60 {
            let (size, count) = [(16, 1500), (200, 700), (1024, 200), (3000, 100)][wave / 3 % 4];
            let call = [Call::Malloc, Call::Alloc, Call::Calloc][wave % 3];
            let blocks = (0..count).map(|_| Block::new(call, size, 8).unwrap());
            senders[(index + 1) % threads]
                .send(blocks.collect())
                .unwrap();
            let patience = Duration::from_secs(100);
            drop(
                receivers[index]
                    .lock()
                    .unwrap()
                    .recv_timeout(patience)
                    .unwrap(),
            );
        }
    });
}

/// The child of a `fork` checks the heap, uses it, and frees blocks from before.
fn fork_and_run(seed: u64) {
    let bytes = seeded(seed, 600);
    let (mut script, mut driver) = (Script(&bytes), Driver::default());
    // A new thread would need locks of `std`, which other threads may have held.
    (driver.shares_heap, driver.starts_no_thread) = (true, true);
    (0..50).for_each(|_| driver.step(&mut script));
    // SAFETY: the child uses nothing but the two heaps, and never returns.
    unsafe {
        let (child, mut status) = (libc::fork(), -1);
        if child == 0 {
            let run = std::panic::AssertUnwindSafe(|| driver.run(script));
            libc::_exit(std::panic::catch_unwind(run).is_err().into());
        }
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
}

isolated! {
    fn a_fork_at_any_moment_leaves_a_sound_heap(TAPMALLOC_TRIM_THRESHOLD = "0") {
        with_bystanders(|| {
            on_threads(2, |index| match index {
                0 => trade(4000, 3),
                _ => (4100..4115).for_each(fork_and_run),
            });
        });
    }

    fn trading_with_an_arena_each() {
        with_bystanders(|| trade(1000, 6));
    }

    fn trading_with_more_threads_than_arenas(TAPMALLOC_ARENA_MAX = "2", TAPMALLOC_TRIM_THRESHOLD = "0") {
        with_bystanders(|| trade(2000, 8));
        assert_eq!(tapmalloc::stats().arenas, 2);
    }

    fn trading_with_checks(TAPMALLOC_CHECK = "1", TAPMALLOC_ARENA_MAX = "3", TAPMALLOC_MMAP_THRESHOLD = "0") {
        with_bystanders(|| trade(3000, 6));
    }

    fn a_ring_of_producers_and_consumers() {
        with_bystanders(|| pass_round_a_ring(4));
    }

    fn a_ring_with_more_threads_than_arenas(TAPMALLOC_ARENA_MAX = "3") {
        with_bystanders(|| pass_round_a_ring(7));
    }

    fn blocks_outlive_their_threads() {
        with_bystanders(|| {
            let estate = Mutex::new(Vec::new());
            for generation in 0..60 {
                on_threads(4, |index| {
                    let size = |which: usize| (which * 37 + index + generation) % 2500;
                    let make = |which| Block::new(Call::Malloc, size(which), 16).unwrap();
                    let own = (0..300).map(make).collect();
                    let inherited = std::mem::replace(&mut *estate.lock().unwrap(), own);
                    drop(inherited);
                });
            }
        });
        assert!(tapmalloc::stats().arenas <= 5, "arenas are adopted");
    }

    fn the_next_thread_uses_what_the_last_one_left() {
        let kept = Mutex::new(Vec::new());
        for _ in 0..50 {
            on_threads(1, |_| {
                let mut blocks: Vec<_> = (0..2000).map(|_| Block::new(Call::Malloc, 500, 16)).collect();
                kept.lock().unwrap().push(blocks.swap_remove(1000));
            });
        }
        let stats = tapmalloc::stats();
        assert!(stats.arenas == 1 && stats.mapped < 8 << 20, "{stats:?}");
    }
}
