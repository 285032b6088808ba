//! Who owns an address, for any address, without faulting.
//!
//! The root has a slot for each 4 GiB. A leaf has a [`Tag`] for each granule in them, and for each
//! 4 MiB of arena a dense table of slab descriptors. Leaves and tables are mapped when first needed
//! and never unmapped, so a lookup takes no lock.
//!
//! A tag is written by whoever owns the granule at the time: after mapping it and before unmapping
//! it. Whoever asks about a block learned of it from that owner, so tags need no ordering.
//!
//! The command reads this map, the tags and the headers of direct maps from outside, so a change to their
//! layout needs a new version of the directory.

use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicPtr, AtomicU16};

use super::pages;
use crate::heap::base::Tag;
use crate::os::memory::{PageRange, page_size};
use crate::slab::class::GRANULE;
use crate::slab::{Descriptor, Slab};
#[cfg(not(loom))]
use crate::sync::Slot;
#[cfg(loom)]
use crate::sync::unmodelled::Slot;
use crate::thread::{CacheBin, GateRef, Ref, TagLookup};

const LEAF_SPAN: usize = 1 << 32;
const TABLE_SPAN: usize = 4 << 20;
/// The kernel maps nothing higher unless it is asked to.
const ADDRESS_SPACE: usize = 1 << 48;

type Table = [Descriptor; TABLE_SPAN / GRANULE];

#[repr(C)]
pub(crate) struct Leaf {
    tags: [AtomicU16; LEAF_SPAN / GRANULE],
    tables: [Slot<Table>; LEAF_SPAN / TABLE_SPAN],
}

pub(crate) static ROOT: [Slot<Leaf>; ADDRESS_SPACE / LEAF_SPAN] =
    [const { Slot::empty() }; ADDRESS_SPACE / LEAF_SPAN];

/// A leaf that is in no slot, or null.
static SPARE: AtomicPtr<Leaf> = AtomicPtr::new(ptr::null_mut());

#[inline(always)]
fn root(address: usize) -> &'static Slot<Leaf> {
    &ROOT[address / LEAF_SPAN % ROOT.len()]
}

#[inline(always)]
fn leaf(address: usize) -> Option<&'static Leaf> {
    // SAFETY: a published leaf is never unmapped, and zeros are a valid one.
    root(address).get().map(|leaf| unsafe { leaf.as_ref() })
}

/// The tag of `address` as `gate` reads it, unless nothing near it was ever ours.
/// Bits that no address has are ignored.
#[inline(always)]
pub(crate) fn look_up(address: usize, gate: GateRef<'_>) -> Option<TagLookup<'_>> {
    // SAFETY: only `set` writes tags, and those of slabs come from `Tag::slab`.
    Some(unsafe { gate.look_up(&leaf(address)?.tags, address % LEAF_SPAN / GRANULE) })
}

/// See [`GateRef::bin_for_free`].
///
/// # Safety
/// `address` is that of a live block of this heap.
#[inline(always)]
pub(crate) unsafe fn bin_for_free(
    address: usize,
    size: usize,
    gate: GateRef<'_>,
) -> Option<Ref<'_, CacheBin>> {
    static_assertions::const_assert!(LEAF_SPAN == 1 << 32 && GRANULE == 1 << 14);
    // SAFETY: a slot is a pointer, a leaf starts with its tags, and every block is covered.
    unsafe { gate.bin_for_free(address, size, ROOT.as_ptr().cast()) }
}

#[inline(always)]
pub(crate) fn tag(address: usize) -> Tag {
    match leaf(address) {
        Some(leaf) if address < ADDRESS_SPACE => {
            Tag::load(&leaf.tags[address % LEAF_SPAN / GRANULE])
        }
        _ => Tag::NONE,
    }
}

/// Tags the granule of `address` and those up to `length` bytes on.
///
/// # Safety
/// The caller owns those granules, which are covered, and `tag` is true of them.
#[inline]
pub(crate) unsafe fn set(address: usize, length: usize, tag: Tag) {
    for granule in 0..length.div_ceil(GRANULE) {
        let address = address + granule * GRANULE;
        debug_assert!(leaf(address).is_some());
        if let Some(leaf) = leaf(address) {
            leaf.tags[address % LEAF_SPAN / GRANULE].store(tag.bits(), Relaxed);
        }
    }
}

/// Marks the granule of `address` if it is in a slab, or takes the mark off. Anybody may do so at any
/// time: a mark changes only which path a free takes.
pub(crate) fn set_marked(address: usize, is_marked: bool) {
    if let Some(leaf) = leaf(address) {
        let change = if is_marked {
            Tag::marked
        } else {
            Tag::unmarked
        };
        Tag::update(&leaf.tags[address % LEAF_SPAN / GRANULE], change);
    }
}

#[inline(always)]
fn table(address: usize) -> Option<&'static Slot<Table>> {
    Some(&leaf(address)?.tables[address % LEAF_SPAN / TABLE_SPAN])
}

/// The descriptor of the slab that starts at `address`, if an arena was ever there.
#[inline(always)]
pub(crate) fn describe(address: usize) -> Option<Slab> {
    let first = table(address)?.get()?.cast::<Descriptor>();
    // SAFETY: the index is within the table, which is never unmapped and starts as zeros.
    Some(unsafe { Slab::new(first.add(address % TABLE_SPAN / GRANULE)) })
}

/// A leaf in hand, so that covering an address cannot fail later.
pub(crate) struct Reserve(Option<NonNull<Leaf>>);

impl Reserve {
    pub(crate) fn new() -> Option<Self> {
        let spare = NonNull::new(SPARE.swap(ptr::null_mut(), Acquire));
        let leaf = spare.or_else(|| Some(pages::map(0, size_of::<Leaf>())?.start.cast()))?;
        Some(Self(Some(leaf)))
    }

    /// Makes sure that `address` can be tagged.
    pub(crate) fn cover(&mut self, address: usize) {
        self.0 = self.0.filter(|&leaf| !root(address).publish(leaf));
    }
}

impl Drop for Reserve {
    fn drop(&mut self) {
        if let Some(leaf) = self.0
            && let Some(other) = NonNull::new(SPARE.swap(leaf.as_ptr(), AcqRel))
        {
            let length = size_of::<Leaf>().next_multiple_of(page_size());
            let start = other.cast();
            // SAFETY: a spare leaf is untouched and known to nobody else.
            unsafe { pages::discard(PageRange { start, length }) };
        }
    }
}

/// Makes sure that `address` can be tagged. False if there is no memory for that.
pub(crate) fn cover(address: usize) -> bool {
    leaf(address).is_some() || Reserve::new().map(|mut leaf| leaf.cover(address)).is_some()
}

/// Makes sure that all of `range` can be tagged and has descriptors.
pub(crate) fn cover_for_slabs(range: PageRange) -> bool {
    let spans = (range.address() / TABLE_SPAN..range.end().div_ceil(TABLE_SPAN))
        .map(|index| index * TABLE_SPAN);
    if !spans.clone().all(cover) {
        return false;
    }
    let missing = spans.filter_map(table).filter(|slot| slot.get().is_none());
    let count = missing.clone().count();
    if count == 0 {
        return true;
    }
    let Some(tables) = pages::map(0, count * size_of::<Table>()) else {
        return false;
    };
    for (index, slot) in missing.take(count).enumerate() {
        // A table that loses a race with a neighbour's stays untouched, and costs no memory.
        // SAFETY: the mapping has room for `count` tables.
        slot.publish(unsafe { tables.start.cast::<Table>().add(index) });
    }
    true
}

/// Gives back the pages of descriptors that describe only `range`.
///
/// # Safety
/// The caller owns `range`, and no slab is in it.
pub(crate) unsafe fn purge_descriptors(range: PageRange) {
    let (mut address, end) = (range.address().next_multiple_of(GRANULE), range.end());
    while address < end {
        let stop = (address + 1).next_multiple_of(TABLE_SPAN).min(end);
        let bytes = (stop - address) / GRANULE * size_of::<Descriptor>();
        let first = describe(address).map(Slab::address);
        if let Some(whole) = first.and_then(|first| PageRange::within(first, bytes)) {
            // SAFETY: a descriptor without a slab holds nothing that is needed.
            unsafe { pages::purge(whole) };
        }
        address = stop;
    }
}

/// The address of every granule that is tagged, lowest first.
pub(crate) fn granules() -> impl Iterator<Item = (usize, Tag)> {
    let covered = ((0..ADDRESS_SPACE).step_by(LEAF_SPAN)).filter(|&start| leaf(start).is_some());
    let granules = covered.flat_map(|start| (start..start + LEAF_SPAN).step_by(GRANULE));
    (granules.map(|address| (address, tag(address)))).filter(|&(_, tag)| tag != Tag::NONE)
}

/// Visits the addresses of the root, of each leaf and of each table of descriptors.
pub(crate) fn each_table(visit: &mut dyn FnMut(core::ops::Range<usize>)) {
    let mut visit = |start: usize, length: usize| visit(start..start + length);
    visit(ROOT.as_ptr().addr(), size_of_val(&ROOT));
    for leaf in (0..ADDRESS_SPACE).step_by(LEAF_SPAN).filter_map(leaf) {
        visit(ptr::from_ref(leaf).addr(), size_of::<Leaf>());
        let tables = leaf.tables.iter().filter_map(Slot::get);
        tables.for_each(|table| visit(table.addr().get(), size_of::<Table>()));
    }
}
