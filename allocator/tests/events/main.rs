//! The Rust API for events, in a program whose allocator is not tapmalloc.
//!
//! Subscriptions belong to the process, so the tests take turns, and each listens only to its own
//! thread or to addresses that it made up.

mod delivery;
mod hooks;
mod processes;
mod queue;

use std::ffi::c_void;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{mem, ptr};

use tapmalloc::events::{self, Emitted, Event, Kind};

/// A multiple of every page size.
const PAGE: usize = 1 << 16;

fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn at(address: usize) -> *mut c_void {
    ptr::without_provenance_mut(address)
}

/// No real event has this kind, so other threads add no noise.
const QUIET: Kind = Kind::MEM_TYPE_FREE;

fn emit(address: usize) -> Emitted {
    events::emit(Event::new(QUIET, at(address), PAGE)).unwrap()
}

/// What handlers have noted. Clones share it.
#[derive(Clone)]
struct Notes<T>(Arc<Mutex<Vec<T>>>);

impl<T> Notes<T> {
    fn new() -> Self {
        // Room enough that no note is made by growing, which could release pages under the lock.
        Self(Arc::new(Mutex::new(Vec::with_capacity(1024))))
    }

    fn add(&self, note: T) {
        self.0.lock().unwrap().push(note);
    }

    fn take(&self) -> Vec<T> {
        let empty = Vec::with_capacity(1024);
        mem::replace(&mut self.0.lock().unwrap(), empty)
    }
}

#[test]
#[cfg(not(feature = "override"))]
#[should_panic = "make tapmalloc::Tapmalloc the #[global_allocator]"]
fn counting_refuses_to_report_zero_for_another_allocator() {
    tapmalloc::count_allocations(|| vec![1]);
}
