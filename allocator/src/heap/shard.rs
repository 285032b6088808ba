//! Arenas as threads share them: each behind its own lock, in a table that only grows.
//!
//! A thread gets an arena to itself while there may be more, and the least crowded one after that.
//! The counts here steer such choices and guard nothing, so they need no ordering.

use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use super::headcount::Headcount;
use super::stock::Stock;
use super::tag::{self, MOST_ARENAS};
use super::{page_map, stranded};
use crate::config::Key;
use crate::fault::Fault;
use crate::os::process;
use crate::slab::{Block, SizeClass};
use crate::sync::{Lock, Slot, elision};

/// So many arenas are allowed without asking how many processors there are.
const FEW: usize = 8;

/// Zero bytes are arena 0, empty.
#[repr(C, align(64))]
pub(super) struct Shard {
    pub(super) index: u8,
    /// How many threads allocate from it.
    threads: Headcount,
    pub(super) gauges: Gauges,
    pub(super) stock: Lock<Stock>,
}

/// Figures of the stock that may be read without its lock.
#[repr(C, align(64))]
pub(super) struct Gauges {
    /// [`Stock::spare`], lately.
    pub(super) spare: AtomicUsize,
    /// [`Stock::occupied`], lately.
    pub(super) occupied: AtomicUsize,
    /// The arena's dirty bytes, lately.
    pub(super) dirty: AtomicUsize,
    /// Goes up whenever memory is drawn.
    pub(super) draws: AtomicUsize,
    /// `draws` when a thread of another arena last looked.
    pub(super) draws_seen: AtomicUsize,
    /// When such a look last found it changed, in milliseconds.
    pub(super) busy_at: AtomicU64,
}

static FIRST: Shard = Shard {
    index: 0,
    threads: Headcount::new(),
    gauges: Gauges {
        spare: AtomicUsize::new(0),
        occupied: AtomicUsize::new(0),
        dirty: AtomicUsize::new(0),
        draws: AtomicUsize::new(0),
        draws_seen: AtomicUsize::new(0),
        busy_at: AtomicU64::new(0),
    },
    stock: Lock::new(Stock::new()),
};

/// The arenas after the first, in order. Slot 0 stays empty.
static OTHERS: [Slot<Shard>; MOST_ARENAS] = [const { Slot::empty() }; MOST_ARENAS];

/// Held to add an arena, so that `fork` can know that it has locked them all.
pub(super) static ADDING: Lock<()> = Lock::new(());

pub(super) fn first() -> &'static Shard {
    &FIRST
}

#[inline]
pub(super) fn get(index: u8) -> Option<&'static Shard> {
    if index == 0 {
        return Some(&FIRST);
    }
    let shard = OTHERS.get(usize::from(index))?.get()?;
    // SAFETY: a published shard is never unmapped.
    Some(unsafe { shard.as_ref() })
}

pub(super) fn all() -> impl Iterator<Item = &'static Shard> + Clone {
    (0..MOST_ARENAS as u8).map_while(get)
}

/// The arena that `block` is in. Stops the program if it is in none.
#[inline]
pub(super) fn owner(block: Block) -> &'static Shard {
    let address = block.addr().get();
    let tag = page_map::tag(address);
    let of_slab = |class: SizeClass| {
        let slab = page_map::describe(address & !(class.geometry().bytes as usize - 1))?;
        Some(tag::owning_arena(slab.owner()))
    };
    let arena = tag.class().map_or_else(|| tag.arena(), of_slab);
    (arena.and_then(get)).unwrap_or_else(|| Fault::InvalidPointer.stop(address))
}

/// Picks an arena for a new thread, and counts the thread in.
pub(super) fn join() -> &'static Shard {
    vacant().or_else(add).unwrap_or_else(|| {
        let least = allowed()
            .min_by_key(|shard| shard.threads())
            .unwrap_or(&FIRST);
        least.enter();
        least
    })
}

/// An arena that had no thread, with the caller counted in.
pub(super) fn vacant() -> Option<&'static Shard> {
    allowed().find(|shard| shard.join_if_vacant())
}

/// The arenas that threads may be sent to: `mallopt` can lower the limit under those that exist.
fn allowed() -> impl Iterator<Item = &'static Shard> {
    all().take(configured_limit().unwrap_or(MOST_ARENAS))
}

fn configured_limit() -> Option<usize> {
    Key::ArenaMax.get().filter(|&most| most > 0)
}

/// Whether an arena may be added to `count` others.
fn has_room(count: usize) -> bool {
    static BY_PROCESSORS: AtomicUsize = AtomicUsize::new(0);
    let most = configured_limit().unwrap_or_else(|| {
        if count >= FEW && BY_PROCESSORS.load(Relaxed) == 0 {
            BY_PROCESSORS.store(process::processors().unwrap_or(2) * 8, Relaxed);
        }
        BY_PROCESSORS.load(Relaxed).max(FEW)
    });
    count < most.min(MOST_ARENAS)
}

/// Makes an arena with one thread, if there may be another.
fn add() -> Option<&'static Shard> {
    if !has_room(all().count()) || elision::holds_all_locks() {
        return None;
    }
    let pages = page_map::map_metadata(size_of::<Shard>())?;
    let place: NonNull<Shard> = pages.start.cast();
    let adding = ADDING.lock();
    let index = all().count();
    if let Some(slot) = OTHERS.get(index).filter(|_| has_room(index)) {
        // SAFETY: zeros are a valid shard, and no other thread knows of this one yet.
        let shard = unsafe {
            (*place.as_ptr()).index = index as u8;
            place.as_ref()
        };
        shard.stock.lock().index = shard.index;
        shard.enter();
        slot.publish(place);
        return Some(shard);
    }
    drop(adding);
    // SAFETY: nothing refers to the pages.
    unsafe { stranded::discard(pages) };
    None
}

impl Shard {
    #[inline]
    pub(super) fn threads(&self) -> u32 {
        self.threads.get()
    }

    /// Counts a thread in if there is none. True if so.
    pub(super) fn join_if_vacant(&self) -> bool {
        self.threads.enter_if_vacant()
    }

    pub(super) fn enter(&self) {
        self.threads.enter();
    }

    pub(super) fn leave(&self) {
        self.threads.leave();
    }

    /// Counts every thread out, in the child of a `fork`.
    pub(super) fn vacate(&self) {
        self.threads.clear();
    }

    /// Brings the gauges up to date with `stock`, which is this shard's.
    #[inline]
    pub(super) fn show(&self, stock: &Stock) {
        self.gauges.spare.store(stock.spare(), Relaxed);
        self.gauges.dirty.store(stock.arena.totals().dirty, Relaxed);
        self.gauges.occupied.store(stock.occupied(), Relaxed);
    }
}
