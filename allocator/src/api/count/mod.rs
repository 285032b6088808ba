//! Counting one thread's allocations, for tests.
//!
//! All scopes share one subscription, which lasts while any is open.

#![allow(unsafe_code)]

mod allocations;

use core::cell::Cell;
use core::ffi::c_void;
use core::ptr;
use core::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};

pub use self::allocations::Allocations;
use super::events::{self, Event, Kind, Subscriber, Subscription};
use crate::heap;
use crate::os::tls::thread_area;
use crate::sync::Turn;

// Null, or the counts of the thread's innermost scope.
thread_area!(mod innermost: Cell<*const Cell<Allocations>>);

/// Runs `work`, and counts what the calling thread allocates and frees meanwhile.
///
/// Other threads do not count, so tests may run side by side. Scopes may nest.
///
/// ```
/// #[global_allocator]
/// static GLOBAL: tapmalloc::Tapmalloc = tapmalloc::Tapmalloc;
///
/// let (mut text, counts) = tapmalloc::count_allocations(|| String::with_capacity(100));
/// assert_eq!((counts.blocks, counts.bytes), (1, 100));
///
/// let ((), counts) = tapmalloc::count_allocations(|| text.push_str("fits"));
/// assert_eq!(counts.blocks, 0);
/// ```
///
/// # Panics
/// Where it could only count zero: if the program does not allocate from tapmalloc, or inside an
/// event handler. Also if events have no room for a subscriber.
#[track_caller]
pub fn count_allocations<T>(work: impl FnOnce() -> T) -> (T, Allocations) {
    assert!(
        heap::inspect::stats::is_used(),
        "allocations cannot be counted: make tapmalloc::Tapmalloc the #[global_allocator]"
    );
    assert!(
        !(crate::hub::get().in_handler)(),
        "allocations cannot be counted inside an event handler"
    );
    let counts = Cell::default();
    let scope = Scope::open(&counts);
    let result = work();
    drop(scope);
    (result, counts.get())
}

struct Scope<'a> {
    counts: &'a Cell<Allocations>,
    outer: *const Cell<Allocations>,
}

/// Guards the three below. The child of a fork takes it over from a thread that it does not have,
/// so they are valid after each single step.
static TURN: Turn = Turn::new();
/// How many scopes are open.
static SCOPES: AtomicUsize = AtomicUsize::new(0);
/// The id of their subscription, or 0.
static SUBSCRIPTION: AtomicI32 = AtomicI32::new(0);
/// Numbers the subscriptions. Only the latest counts, since a child may be left with an earlier one
/// whose id it does not know.
static LATEST: AtomicUsize = AtomicUsize::new(0);

impl<'a> Scope<'a> {
    #[track_caller]
    fn open(counts: &'a Cell<Allocations>) -> Self {
        let joined = TURN.take(|| {
            if SUBSCRIPTION.load(SeqCst) == 0 {
                let number = ptr::without_provenance_mut(LATEST.fetch_add(1, SeqCst) + 1);
                // SAFETY: `count` changes no event, and takes its argument for a number.
                let subscription = unsafe { Subscriber::new(Kind::BLOCKS).raw(count, number) }?;
                SUBSCRIPTION.store(subscription.into_id(), SeqCst);
            }
            SCOPES.fetch_add(1, SeqCst);
            Ok::<_, events::Error>(())
        });
        if let Err(error) = joined {
            panic!("allocations cannot be counted: {error}");
        }
        let outer = innermost::with(|innermost| innermost.replace(counts));
        Self { counts, outer }
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        innermost::with(|innermost| innermost.set(self.outer));
        add(self.counts.get());
        TURN.take(|| {
            if SCOPES.fetch_sub(1, SeqCst) == 1 {
                Subscription::end_by_id(SUBSCRIPTION.swap(0, SeqCst));
            }
        });
    }
}

unsafe extern "C" fn count(event: *mut Event, number: *mut c_void) {
    if number.addr() != LATEST.load(SeqCst) {
        return;
    }
    // SAFETY: a handler is given an event that is valid during its call.
    let event = unsafe { &*event };
    let is_new = event.kind != Kind::FREE;
    add(Allocations {
        blocks: is_new.into(),
        bytes: if is_new { event.size as u64 } else { 0 },
        frees: (event.kind != Kind::ALLOC).into(),
    });
}

fn add(more: Allocations) {
    // SAFETY: a scope takes its counts out of `innermost` before they go.
    if let Some(counts) = unsafe { innermost::with(Cell::get).as_ref() } {
        counts.update(|counts| counts.plus(more));
    }
}
