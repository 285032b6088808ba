//! What a chunk in use is for: the `role` byte of its header.
//!
//! A middle block has the index of its class, plus [`CACHED`] while it waits in a bin or a depot.

use crate::arena::chunk::ROLE_FREE;
use crate::slab::SizeClass;

/// A block of the program's that has no class.
pub(super) const PLAIN: u8 = 0;
pub(super) const CACHED: u8 = 0x80;
pub(super) const SLAB: u8 = 0x7d;
/// A cache, or the storage of a bin or depot, or free memory that is being cleaned.
pub(super) const INTERNAL: u8 = 0x7e;

static_assertions::const_assert!(SizeClass::END <= SLAB as usize && ROLE_FREE & CACHED != 0);

#[inline(always)]
pub(super) fn live(class: SizeClass) -> u8 {
    class.index() as u8
}

#[inline(always)]
pub(super) fn cached(class: SizeClass) -> u8 {
    live(class) | CACHED
}

/// The class of a middle block that the program has.
#[inline(always)]
pub(super) fn class(role: u8) -> Option<SizeClass> {
    SizeClass::from_index(role.into()).filter(|class| !class.is_small())
}
