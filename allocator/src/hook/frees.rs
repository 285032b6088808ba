//! Reports glibc's blocks as they are freed, where its malloc is in charge and `reloc` mode cannot
//! see its system calls.
//!
//! Invariant: glibc releases only pages that lie wholly in free blocks, and each of those blocks
//! was announced, with every page that it touches, when it was freed.
//!
//! What a handler frees waits in a list for the next `free` outside a handler, since announcing it
//! at once would call that handler under its own lock.

use core::ffi::c_void;
use core::ops::Range;
use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release as Publish};
use core::{iter, mem};

use tapmalloc_reloc::{Error, Hook, LIBC, find_object};

use super::host::{self, Malloc};
use super::observe::send_released;
use crate::event::{self, Event, Flags, Kind, Release, pages};

type Block = *mut c_void;

static FREE: Hook = Hook::new(c"free", free as *const ()).defined_in(LIBC);
static REALLOC: Hook = Hook::new(c"realloc", realloc as *const ()).defined_in(LIBC);

/// glibc's `malloc_usable_size`.
static USABLE_SIZE: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

/// Blocks that handlers have freed, linked through their first words.
static WAITING: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

/// Wraps glibc's `free` and `realloc`, if they are the process's.
pub(super) fn wrap() -> Result<(), Error> {
    if host::malloc() != Malloc::Glibc {
        return Ok(());
    }
    let name = c"malloc_usable_size";
    let function = find_object(|object| object.is_named(LIBC).then(|| object.symbol(name))?);
    USABLE_SIZE.store(
        function.ok_or(Error::NotFound { name })?.cast_mut(),
        Publish,
    );
    // SAFETY: both keep their function's contract, and this object is pinned.
    unsafe { tapmalloc_reloc::redirect(&[&FREE, &REALLOC]) }.map(drop)
}

/// # Safety
/// `block` is a live block of glibc's.
unsafe fn usable_size(block: Block) -> usize {
    type UsableSize = unsafe extern "C" fn(Block) -> usize;
    // SAFETY: `wrap` stored that function before any hook could run.
    unsafe { mem::transmute::<*mut (), UsableSize>(USABLE_SIZE.load(Acquire))(block) }
}

/// # Safety
/// `block` is a live block of glibc's.
unsafe fn pages_of(block: Block) -> Range<usize> {
    // SAFETY: the caller's promise.
    pages::covering(block.addr(), unsafe { usable_size(block) })
}

/// Runs `release`, which may free `block`, with the block's pages announced and in flight.
///
/// # Safety
/// `block` is a live block of glibc's.
unsafe fn announced<T>(block: Block, release: impl FnOnce() -> T) -> T {
    // SAFETY: the caller's promise.
    let range = unsafe { pages_of(block) };
    let (start, end) = (range.start, range.end);
    let make = || Event::of_pages(Kind::VM_UNMAPPED, start..end, Kind::FREE).with(Flags::TENTATIVE);
    let in_flight = Release::announce(Kind::VM_UNMAPPED, range, make);
    let result = release();
    in_flight.end();
    result
}

/// # Safety
/// As for `free`.
unsafe fn pass_on(block: Block) {
    // SAFETY: that is the function's type, and the caller gives the block up.
    unsafe { mem::transmute::<*const (), unsafe extern "C" fn(Block)>(FREE.previous())(block) }
}

unsafe extern "C" fn free(block: Block) {
    // SAFETY: the caller gives up a block of glibc's, which has room for a link.
    unsafe {
        if block.is_null() || !event::wanted(Kind::VM_UNMAPPED) {
            pass_on(block);
        } else if event::in_handler() {
            let _ = WAITING.fetch_update(Publish, Relaxed, |next| {
                block.cast::<Block>().write(next);
                Some(block)
            });
        } else {
            announced(block, || pass_on(block));
        }
    }
    free_waiting();
}

/// Frees the waiting blocks under a few events, however many they are. With an event for each, a
/// handler that frees on every call would make the list grow without end.
fn free_waiting() {
    if WAITING.load(Relaxed).is_null() || event::in_handler() {
        return;
    }
    let first = WAITING.swap(ptr::null_mut(), Acquire);
    // SAFETY: the list holds blocks that were given up, and this thread took all of it. Each link
    // is read before its block is yielded.
    let next = |block: &NonNull<c_void>| NonNull::new(unsafe { block.cast::<Block>().read() });
    let blocks = || iter::successors(NonNull::new(first), next).map(NonNull::as_ptr);
    let mut clusters = [const { 0..0 }; 4];
    // SAFETY: as above.
    blocks().for_each(|block| gather(&mut clusters, unsafe { pages_of(block) }));
    let in_flight = Release::begin(clusters.iter().cloned().fold(0..0, pages::hull));
    for cluster in clusters {
        send_released(cluster, Kind::FREE, Flags::TENTATIVE);
    }
    // SAFETY: as above.
    blocks().for_each(|block| unsafe { pass_on(block) });
    in_flight.end();
}

/// Adds `range` to the cluster that grows the least by it.
fn gather(clusters: &mut [Range<usize>], range: Range<usize>) {
    let with = |cluster: &Range<usize>| pages::hull(cluster.clone(), range.clone());
    if let Some(cluster) = clusters
        .iter_mut()
        .min_by_key(|it| with(it).len() - it.len())
    {
        *cluster = with(cluster);
    }
}

unsafe extern "C" fn realloc(block: Block, size: usize) -> Block {
    type Realloc = unsafe extern "C" fn(Block, usize) -> Block;
    // SAFETY: that is the function's type, and the caller passes null or a block of glibc's.
    unsafe {
        let previous = mem::transmute::<*const (), Realloc>(REALLOC.previous());
        if block.is_null() || !event::wanted(Kind::VM_UNMAPPED) {
            return previous(block, size);
        }
        if !event::in_handler() {
            return announced(block, || previous(block, size));
        }
        if size == 0 {
            free(block);
            return ptr::null_mut();
        }
        let moved = previous(ptr::null_mut(), size);
        if !moved.is_null() {
            moved.copy_from_nonoverlapping(block, usable_size(block).min(size));
            free(block);
        }
        moved
    }
}
