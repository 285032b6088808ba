//! The table of arenas, which only grows.
//!
//! A thread gets an arena to itself while there may be more, and the least crowded one after that.

use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::arena::Arena;
use crate::config::Key;
use crate::fault::Fault;
use crate::heap::base::tag::{self, MOST_ARENAS};
use crate::heap::vm::{page_map, pages};
use crate::os::process;
use crate::slab::{Block, SizeClass};
use crate::sync::{Lock, Slot, elision, modelled_static};

/// So many arenas are allowed without asking how many processors there are.
const FEW: usize = 8;

modelled_static! {
    pub(crate) static FIRST: Arena = Arena::new();
    /// The arenas after the first, in order. Slot 0 stays empty.
    pub(crate) static OTHERS: [Slot<Arena>; MOST_ARENAS] = Slot::all_empty();
    /// Held to add an arena, so that `fork` can know that it has locked them all.
    pub(crate) static ADDING: Lock<()> = Lock::new(());
}

pub(crate) fn first() -> &'static Arena {
    &FIRST
}

#[inline]
pub(crate) fn get(index: u8) -> Option<&'static Arena> {
    if index == 0 {
        return Some(&FIRST);
    }
    let arena = OTHERS.get(usize::from(index))?.get()?;
    // SAFETY: a published arena is never unmapped.
    Some(unsafe { arena.as_ref() })
}

pub(crate) fn all() -> impl Iterator<Item = &'static Arena> + Clone {
    (0..MOST_ARENAS as u8).map_while(get)
}

/// About how many bytes all arenas together have in use.
pub(crate) fn occupied() -> usize {
    all().map(|arena| arena.gauges.occupied.load(Relaxed)).sum()
}

/// The arena that `block` is in. Stops the program if it is in none.
#[inline]
pub(crate) fn owner(block: Block) -> &'static Arena {
    let address = block.addr().get();
    let tag = page_map::tag(address);
    let of_slab = |class: SizeClass| {
        let slab = page_map::describe(address & !(class.geometry().bytes as usize - 1))?;
        Some(tag::owning_arena(slab.owner()))
    };
    let index = tag.class().map_or_else(|| tag.arena(), of_slab);
    (index.and_then(get)).unwrap_or_else(|| Fault::InvalidPointer.stop(address))
}

/// Picks an arena for a new thread, and counts the thread in.
pub(crate) fn join() -> &'static Arena {
    join_vacant().or_else(add).unwrap_or_else(|| {
        let least = (allowed().min_by_key(|arena| arena.threads())).unwrap_or(first());
        least.enter();
        least
    })
}

/// An arena that had no thread, with the caller counted in.
pub(crate) fn join_vacant() -> Option<&'static Arena> {
    allowed().find(|arena| arena.enter_if_vacant())
}

/// The arenas that threads may be sent to: `mallopt` can lower the limit under those that exist.
fn allowed() -> impl Iterator<Item = &'static Arena> {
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
fn add() -> Option<&'static Arena> {
    if !has_room(all().count()) || elision::holds_all_locks() {
        return None;
    }
    let range = pages::map(0, size_of::<Arena>())?;
    let place: NonNull<Arena> = range.start.cast();
    let adding = ADDING.lock();
    let index = all().count();
    if let Some(slot) = OTHERS.get(index).filter(|_| has_room(index)) {
        // SAFETY: zeros are a valid arena, though not of loom's types, and no other thread knows
        // of this one yet.
        let arena = unsafe {
            #[cfg(loom)]
            place.write(Arena::new());
            (*place.as_ptr()).index = index as u8;
            place.as_ref()
        };
        arena.state.lock().index = arena.index;
        arena.enter();
        slot.publish(place);
        return Some(arena);
    }
    drop(adding);
    // SAFETY: nothing refers to the pages.
    unsafe { pages::discard(range) };
    None
}
