//! What a chunk in use is for: the `role` byte of its header.
//!
//! A medium block has the index of its class, plus [`CACHED`] while it waits in a cache bin or a transfer cache.

use crate::chunk::ROLE_FREE;
use crate::slab::SizeClass;

pub(crate) const CACHED: u8 = 0x80;
/// A block of the program's that has no class.
pub(crate) const PLAIN: u8 = 0;
/// The same, while it has an offer of huge pages.
pub(crate) const HUGE_PAGES: u8 = 0x7c;
/// A slab, or a run of them.
pub(crate) const SLAB: u8 = 0x7d;
/// A thread's cache, an array of pointers for some cache, or free memory that is being purged.
pub(crate) const INTERNAL: u8 = 0x7e;

static_assertions::const_assert!(
    SizeClass::MEDIUM_END <= HUGE_PAGES as usize && ROLE_FREE & CACHED != 0
);

#[inline(always)]
pub(crate) fn is_plain(role: u8) -> bool {
    role == PLAIN || role == HUGE_PAGES
}

/// True if the program has the block. No role lies between those of such blocks but by damage.
#[inline(always)]
pub(crate) fn is_live(role: u8) -> bool {
    role <= HUGE_PAGES
}

#[inline(always)]
pub(crate) const fn live(class: SizeClass) -> u8 {
    class.index() as u8
}

#[inline(always)]
pub(crate) const fn cached(class: SizeClass) -> u8 {
    live(class) | CACHED
}

/// The class of a medium block that the program has.
#[inline(always)]
pub(crate) fn class(role: u8) -> Option<SizeClass> {
    SizeClass::nth_medium(usize::from(role).wrapping_sub(SizeClass::SMALL_END))
}
