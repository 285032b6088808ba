//! Tells glibc's blocks from stray pointers, so that freeing one of those stops the program.
//!
//! This is the only code that has libc's chunk headers read, and all it takes from them is a yes or
//! a no. Before a no counts, the same test is put to fresh blocks of glibc's. If it rejects one of
//! those too, the layout has changed, and from then on glibc itself judges every such pointer.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::functions::{self, Block, Owner};
use crate::hub;
use crate::os::c_library::{self, has_sound_header, is_known_version};
use crate::os::memory::page_size;
use crate::os::{errno, line};

const WORD: usize = size_of::<usize>();

static LAYOUT_IS_UNKNOWN: AtomicBool = AtomicBool::new(false);

/// glibc's functions, unless `block` is certainly not a live block of its. Any address will do.
pub(crate) fn owner_of(block: Block) -> Option<Owner> {
    let owner = functions::owner()?;
    if LAYOUT_IS_UNKNOWN.load(Relaxed) || looks_live(block) {
        return Some(owner);
    }
    // A handler may be running under glibc's lock, where no sample can be had.
    if (hub::get().in_handler)() {
        return (!is_known_version()).then_some(owner);
    }
    if errno::preserve(|| accepts_samples(&owner)) {
        return None;
    }
    if !LAYOUT_IS_UNKNOWN.swap(true, Relaxed) {
        line::report(format_args!(
            "this {0} lays out its blocks in an unknown way, so {0} gets every pointer that \
             is not ours, unchecked; look for a newer tapmalloc",
            c_library::NAME
        ));
    }
    Some(owner)
}

/// Whether blocks of each kind that glibc has pass for its own.
#[cold]
fn accepts_samples(owner: &Owner) -> bool {
    // The last is always mapped, and too large to raise the threshold for that when it is freed.
    let sizes = [1, 100, 1000, 10_000, 100_000, 33 << 20];
    let accepts = |align, size| {
        functions::allocate(align, size).is_none_or(|sample| {
            let is_accepted = looks_live(sample);
            // SAFETY: the block is glibc's, and nobody else has seen it.
            unsafe { (owner.free)(sample) };
            is_accepted
        })
    };
    (sizes.into_iter()).all(|size| accepts(WORD, size) && accepts(page_size(), size))
}

fn looks_live(block: Block) -> bool {
    has_allocated() && has_sound_header(block)
}

/// In most processes glibc never has, and then no pointer is taken for its.
fn has_allocated() -> bool {
    static KNOWN: AtomicBool = AtomicBool::new(false);
    // Asking takes glibc's locks, which a handler may be running under.
    if KNOWN.load(Relaxed) || (hub::get().in_handler)() {
        return true;
    }
    let has = functions::statistics().is_none_or(|it| it.arena != 0 || it.hblks != 0);
    KNOWN.fetch_or(has, Relaxed) || has
}
