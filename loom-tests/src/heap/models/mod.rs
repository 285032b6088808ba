//! Programs of a few calls on a few threads, under every schedule.
//!
//! The program's bytes in each block are a loom cell, so a block that changes hands without an
//! ordering, or is out twice, is reported. Each program frees all that it allocates, and must
//! leave a sound heap that holds nothing.

mod claim;
mod exit;
mod gate;
mod remote;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use loom::cell::UnsafeCell;
use loom::thread::JoinHandle;

use super::base::Mode;
use super::central::table;
use super::{front, inspect, reclaim, tcache, vm};
use crate::slab::Block;

/// A size whose blocks go back to their arena when another thread frees them.
const TINY: usize = 128;

thread_local! {
    /// Whether the program has each block. All of loom's threads share it.
    static IS_LIVE: RefCell<HashMap<Block, Rc<UnsafeCell<bool>>>> = RefCell::default();
}

fn model(preemptions: usize, program: impl Fn() + Copy + Send + Sync + 'static) {
    let run = move || {
        vm::pages::forget_last_run();
        IS_LIVE.take();
        // Loom orders whoever first uses a static before all its later users, so this thread does.
        Mode::UNSTARTED.turn(false);
        crate::thread::with_cache(|_| ());
        drop((table::get(1), table::first(), table::ADDING.lock()));
        program();
        exit();
        reclaim::trim(vm::pages::Caller::Freeing, 0);
        inspect::check().unwrap();
        for arena in table::all() {
            assert_eq!(arena.state.lock().chunks.occupied(), 0, "a block was lost");
            assert_eq!(arena.threads(), 0);
        }
    };
    crate::model_with(preemptions, move || spawn(run).join().unwrap());
}

/// Runs `work` on a new thread, which then exits. An arena does not fit loom's usual stack.
fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + 'static) -> JoinHandle<T> {
    struct Sent<F>(F);
    // SAFETY: all of loom's threads are one thread of the system's.
    unsafe impl<F> Send for Sent<F> {}
    let work = Sent(work);
    let run = move || ({ work }.0(), exit()).0;
    let builder = loom::thread::Builder::new().stack_size(1 << 15);
    builder.spawn(run).unwrap()
}

/// Does what the heap does when a thread exits.
fn exit() {
    // SAFETY: no call of the heap is in progress on this thread.
    unsafe { tcache::lifetime::destroy() }
}

fn set_live(block: Block, live: bool) {
    let cell = IS_LIVE.with_borrow_mut(|all| all.entry(block).or_default().clone());
    // SAFETY: loom checks the order of the accesses.
    let before = cell.with_mut(|is_live| unsafe { is_live.replace(live) });
    assert_ne!(before, live, "a block is out twice");
}

fn allocate(size: usize, count: usize) -> Vec<Block> {
    let blocks = (0..count).map(|_| front::allocate(size).unwrap());
    blocks.inspect(|&block| set_live(block, true)).collect()
}

fn free(blocks: Vec<Block>) {
    for block in blocks {
        set_live(block, false);
        // SAFETY: the block was live until now.
        unsafe { front::free(block.as_ptr()) };
    }
}
