//! Tells glibc's blocks from stray pointers, so that freeing one of those stops the program.
//!
//! This is the only code that reads glibc's chunk headers, and all it takes from them is a yes or
//! a no. Before a no counts, the same test is put to fresh blocks of glibc's. If it rejects one of
//! those too, the layout has changed, and from then on glibc itself judges every such pointer.

use core::ffi::CStr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::functions::{self, Block, Owner};
use crate::hub;
use crate::os::futex::is_readable;
use crate::os::memory::page_size;
use crate::os::{errno, line};

const WORD: usize = size_of::<usize>();
const HEADER: usize = 2 * WORD;
const SMALLEST_CHUNK: usize = 4 * WORD;
const PREVIOUS_IN_USE: usize = 1;
const MAPPED: usize = 2;
const FLAGS: usize = 7;
/// In the offset of a mapped chunk, from glibc 2.43 on.
const ON_HUGE_PAGES: usize = 1;

/// The newest glibc whose chunks are known here.
const NEWEST_KNOWN: [u32; 2] = [2, 43];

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
            "this glibc lays out its blocks in an unknown way, so glibc gets every pointer that \
             is not ours, unchecked; look for a newer tapmalloc"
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

fn is_known_version() -> bool {
    // SAFETY: the call returns a static string, such as `2.43`, or `2.43.9000` on the way to 2.44.
    let version = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) };
    let numbers = version.to_str().unwrap_or("?").split('.');
    (numbers.map(|it| it.parse().unwrap_or(u32::MAX))).le(NEWEST_KNOWN)
}

fn looks_live(block: Block) -> bool {
    block.addr().is_multiple_of(HEADER) && has_allocated() && has_sound_header(block)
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

/// Two words stand before a block: the offset into its mapping if it has one, and its size.
fn has_sound_header(block: Block) -> bool {
    let read = |chunk: Block| {
        // SAFETY: the two words are aligned, so on one page, which is readable.
        is_readable(chunk.addr()).then(|| unsafe { chunk.cast::<[usize; 2]>().read_volatile() })
    };
    debug_assert!(block.addr().is_multiple_of(HEADER));
    let chunk = block.wrapping_byte_sub(HEADER);
    let Some([offset, head]) = read(chunk) else {
        return false;
    };
    let size = head & !FLAGS;
    if size < SMALLEST_CHUNK || !size.is_multiple_of(HEADER) || size >> 48 != 0 {
        return false;
    }
    let end = chunk.wrapping_byte_add(size);
    if head & MAPPED != 0 {
        let is_boundary = |address: usize| address.is_multiple_of(page_size());
        // From glibc 2.43 on, the size leaves out the mapping's last two words.
        return is_boundary(chunk.addr().wrapping_sub(offset & !ON_HUGE_PAGES))
            && (is_boundary(end.addr()) || is_boundary(end.addr() + HEADER))
            && is_readable(end.addr() - HEADER);
    }
    read(end).is_some_and(|[_, next]| next & PREVIOUS_IN_USE != 0 && next >> 48 == 0)
}
