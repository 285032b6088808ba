//! The live samples, and the marks by which their frees are noticed.
//!
//! A sample is removed before its block is freed, so whoever holds the lock may read around each.

use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

use tapmalloc_trace::live::{Sample, Samples, Shape};
use tapmalloc_trace::sampling::Filter;

use super::mapped::{self, Mapped};
use super::rates::{self, User};
use crate::chunk::Chunk;
use crate::heap::base::{Mode, role};
use crate::heap::central::table;
use crate::heap::vm::page_map;
use crate::slab::Block;
use crate::slab::class::GRANULE;
use crate::sync::Lock;

pub(crate) static SAMPLES: Lock<Table> = Lock::new(Table(None));
/// It stays mapped once it is, since frees read it with no lock.
static FILTER: AtomicPtr<Filter> = AtomicPtr::new(ptr::null_mut());

pub(crate) struct Table(Option<(Mapped<Samples>, &'static Filter)>);

/// False if `block` surely is no sample.
#[inline(always)]
pub(crate) fn may_have(block: Block) -> bool {
    // SAFETY: it is null, or a filter that lasts for good.
    unsafe { FILTER.load(Acquire).as_ref() }.is_some_and(|it| it.may_contain(block.addr().get()))
}

/// Finds what `block` lies in, and makes sure that a chunk is not freed to a cache.
///
/// # Safety
/// The caller has the block, and holds no lock of the heap's.
pub(super) unsafe fn describe(block: Block, sample: &mut Sample) {
    let (address, tag) = (block.addr().get(), page_map::tag(block.addr().get()));
    if let Some(class) = tag.class()
        && let Some(slab) = page_map::describe(address & !(class.geometry().bytes as usize - 1))
    {
        sample.shape = Shape(slab.address().expose_provenance().get() as u64);
        sample.class = class.index() as u16;
    } else if tag.is_chunks() {
        sample.shape = Shape::CHUNK;
        // SAFETY: a block in such a granule is that of a chunk, and any may do without its class. Checking
        // needs the class, and sees every free anyway.
        unsafe {
            let chunk = Chunk::of_block(block);
            if role::class(chunk.role()).is_some() && !Mode::CHECK.is_on() {
                (table::owner(block).state.lock().chunks).change_role(chunk, role::PLAIN);
            }
        }
    }
}

impl Table {
    /// Maps the tables, unless they are. Returns the address of the samples.
    pub(super) fn prepare(&mut self) -> Option<usize> {
        if self.0.is_none() {
            // SAFETY: zeros are both tables, empty; and the filter lasts for good.
            self.0 = Some(unsafe {
                let samples = Mapped::<Samples>::zeroed()?;
                let filter = NonNull::new(FILTER.load(Acquire));
                let filter = filter.or_else(|| Some(Mapped::<Filter>::zeroed()?.leak()))?;
                FILTER.store(filter.as_ptr(), Release);
                (samples, filter.as_ref())
            });
        }
        (self.0.as_ref()).map(|(samples, _)| ptr::from_ref::<Samples>(samples).expose_provenance())
    }

    /// False if there is no room.
    pub(super) fn insert(&mut self, block: Block, sample: Sample) -> bool {
        let address = block.addr().get();
        let is_kept =
            (self.0.as_mut()).is_some_and(|(map, filter)| map.insert(filter, address, sample));
        if is_kept {
            page_map::set_marked(address, true);
        }
        is_kept
    }

    pub(super) fn remove(&mut self, block: Block) -> Option<Sample> {
        let (address, (samples, filter)) = (block.addr().get(), self.0.as_mut()?);
        let sample = samples.remove(filter, address)?;
        let granule = address & !(GRANULE - 1);
        if sample.class != 0 && !samples.has_any_in(granule..granule + GRANULE) {
            page_map::set_marked(address, false);
        }
        Some(sample)
    }

    /// Forgets the profile's samples, but for those that are in a trace too.
    pub(super) fn end_profile(&mut self) {
        let Some((samples, filter)) = &mut self.0 else {
            return;
        };
        let has_trace = rates::interval(User::Recorder) != 0;
        samples.retain(filter, |address, sample| {
            // Marks that are left over only cost time, until their slab empties.
            if !has_trace {
                page_map::set_marked(address, false);
            }
            sample.weight = 0.0;
            sample.is_recorded != 0
        });
        if !has_trace {
            // SAFETY: the filter of an empty table is all zeros.
            unsafe { mapped::purge(NonNull::from_ref(*filter)) };
            self.0 = None;
        }
    }
}
