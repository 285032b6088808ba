//! The pool itself: its totals, and cutting chunks out of its free ones.

use core::mem::offset_of;
use core::num::Wrapping;
use core::ptr::NonNull;

use super::fence::Fence;
use super::free_lists::FreeLists;
use super::header::{Chunk, FREE, MINIMUM, PREVIOUS_FREE, ROLE_FREE};
use super::span::Span;
use crate::fault::Fault;

/// Smaller free chunks hold no page worth purging.
const LEAST_PURGEABLE: usize = 8192;
/// A larger one with fewer dirty bytes than this counts as clean.
const LEAST_DIRTY: usize = 4096;

/// A chunk fresh from [`ChunkPool::allocate`].
pub(crate) struct Allocation {
    pub(super) chunk: Chunk,
    /// The bytes that may be resident.
    pub(super) dirty: Span,
}

impl Allocation {
    /// Stands for a chunk of whose contents nothing is known.
    ///
    /// # Safety
    /// The caller has `chunk`, and needs none of its contents.
    #[inline]
    pub(crate) unsafe fn used(chunk: Chunk) -> Self {
        let dirty = chunk.body(chunk.size());
        Self { chunk, dirty }
    }

    #[inline]
    pub(crate) fn chunk(&self) -> Chunk {
        self.chunk
    }

    #[inline]
    pub(crate) fn dirty(&self) -> Span {
        self.dirty
    }

    /// The block. If `zeroed`, it is cleared, but for the pages that are known to be zero.
    #[inline]
    pub(crate) fn into_block(self, zeroed: bool) -> NonNull<u8> {
        match zeroed {
            // SAFETY: no span is left out.
            true => unsafe { self.into_zeroed_block(Span::EMPTY) },
            false => self.chunk.block(),
        }
    }

    /// # Safety
    /// `cleared` is [`Span::EMPTY`], or a part of the dirty span that the caller has made zero.
    pub(crate) unsafe fn into_zeroed_block(self, cleared: Span) -> NonNull<u8> {
        let (chunk, start) = (self.chunk, self.chunk.block().addr().get());
        let tail = chunk.address() + chunk.size();
        // SAFETY: each span is within the block, which nobody has been given yet.
        unsafe {
            chunk.zero(Span::new(start, chunk.address() + MINIMUM));
            chunk.zero(self.dirty.clip(Span::new(0, cleared.start)));
            if cleared.length() > 0 {
                chunk.zero(Span::new(cleared.end, self.dirty.end));
            }
            chunk.zero(Span::new(tail, start + chunk.usable()));
        }
        chunk.block()
    }
}

/// Byte counts of a pool.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Totals {
    /// In all segments.
    pub(crate) mapped: usize,
    /// The most that `mapped` has been.
    pub(crate) most_mapped: usize,
    /// In free chunks.
    pub(crate) free: usize,
    /// How many free chunks there are.
    pub(crate) free_chunks: usize,
    /// Dirty bytes that could be purged.
    pub(crate) dirty: usize,
    /// About how many other free bytes are resident, because they share pages with chunks in use.
    pub(crate) remnants: usize,
    /// The least that `dirty` has been since [`ChunkPool::take_unused`].
    pub(super) unused: usize,
    /// Clean bytes handed out, ever.
    pub(crate) fresh: usize,
}

/// Zero bytes are an empty pool.
#[repr(C)]
pub(crate) struct ChunkPool {
    pub(super) totals: Totals,
    /// The first and last chunks of the main segment. The last is always free and in no list.
    pub(super) main: Option<Chunk>,
    pub(super) top: Option<Chunk>,
    pub(super) main_end: usize,
    pub(super) fences: Option<Fence>,
    /// Free chunks that are dirty, or too small to be anything else.
    pub(super) dirty_lists: FreeLists,
    pub(super) clean_lists: FreeLists,
    /// Chunks handed out less chunks taken back, by the role that each had then. Roles change in between,
    /// so only sums over related ones mean anything.
    by_role: [Wrapping<u32>; 256],
}

// SAFETY: a pool owns its free chunks, and nothing in them is tied to a thread.
unsafe impl Send for ChunkPool {}

impl ChunkPool {
    /// Where its totals are, for the directory.
    pub(crate) const TOTALS_OFFSET: usize = offset_of!(Self, totals);

    /// Where its count for `role` is.
    pub(crate) const fn count_offset(role: u8) -> usize {
        offset_of!(Self, by_role) + role as usize * size_of::<u32>()
    }

    #[cfg(test)]
    pub(crate) fn new() -> Self {
        // SAFETY: each field is a number or an optional pointer, and all zeros is the empty pool.
        unsafe { core::mem::zeroed() }
    }

    #[inline]
    pub(crate) fn totals(&self) -> &Totals {
        &self.totals
    }

    /// The bytes in chunks that are not free.
    #[inline]
    pub(crate) fn occupied(&self) -> usize {
        self.totals.mapped - self.totals.free
    }

    #[inline(always)]
    pub(super) fn count(&mut self, role: u8) -> &mut Wrapping<u32> {
        &mut self.by_role[usize::from(role)]
    }

    /// Gives `chunk` a role that is counted apart from its last one.
    ///
    /// # Safety
    /// The chunk is this pool's, and as for [`Chunk::set_role`].
    #[inline]
    pub(crate) unsafe fn change_role(&mut self, chunk: Chunk, role: u8) {
        *self.count(chunk.role()) -= 1;
        *self.count(role) += 1;
        // SAFETY: the caller has the chunk, and the role is true of it.
        unsafe { chunk.set_role(role) };
    }

    /// Cuts `size` bytes out of `from`, after its first `lead`.
    ///
    /// # Safety
    /// `from` is a free chunk of this pool with that many bytes, and [`MINIMUM`] more if it is the
    /// top. `lead` is 0 or enough for a chunk.
    #[inline]
    pub(super) unsafe fn carve(
        &mut self,
        from: Chunk,
        lead: usize,
        size: usize,
        role: u8,
    ) -> Allocation {
        debug_assert!(role != ROLE_FREE && lead + size <= from.size());
        // SAFETY: each part lies within `from`, and the one in use separates the two free ones.
        unsafe {
            let (whole, dirty) = self.unlist(from);
            let chunk = from.offset(lead);
            let size = self.keep_front(chunk, whole - lead, size, dirty);
            chunk.write(size, 0, role);
            *self.count(role) += 1;
            if lead > 0 {
                self.list(from, lead, dirty.clip(from.body(lead)));
            }
            let dirty = dirty.clip(chunk.body(size));
            Allocation { chunk, dirty }
        }
    }

    /// Of the `whole` bytes at `chunk`, lists those past the first `size` if they make a chunk.
    /// Returns how many are left to `chunk`.
    ///
    /// # Safety
    /// The bytes are this pool's and in no list, no free chunk follows, and those past `size` are
    /// unused and zero outside `dirty`.
    #[inline]
    pub(super) unsafe fn keep_front(
        &mut self,
        chunk: Chunk,
        whole: usize,
        size: usize,
        dirty: Span,
    ) -> usize {
        let rest_size = whole - size;
        debug_assert!(rest_size >= MINIMUM || chunk.address() + whole != self.main_end);
        // SAFETY: a header follows the `whole` bytes, unless they end the main segment; and then
        // enough is left for a top.
        unsafe {
            if rest_size < MINIMUM {
                chunk.offset(whole).set_previous(None);
                return whole;
            }
            let rest = chunk.offset(size);
            self.list(rest, rest_size, dirty.clip(rest.body(rest_size)));
        }
        size
    }

    /// Accounts for `size` bytes handed out, of which `dirty` were resident.
    #[inline]
    pub(super) fn note_use(&mut self, size: usize, dirty: Span) {
        self.totals.fresh += size.saturating_sub(dirty.length() + MINIMUM);
        self.totals.unused = self.totals.unused.min(self.totals.dirty);
    }

    /// Makes the `size` bytes at `chunk` a free chunk.
    ///
    /// # Safety
    /// They are unused bytes of this pool, zero outside `dirty`, and neither neighbour is free.
    #[inline]
    pub(super) unsafe fn list(&mut self, chunk: Chunk, size: usize, dirty: Span) {
        debug_assert!(size >= MINIMUM && dirty == dirty.clip(chunk.body(size)));
        let counted = purgeable(size, dirty);
        self.totals.free += size;
        self.totals.free_chunks += 1;
        match counted {
            0 => self.totals.remnants += remnant(size),
            _ => self.totals.dirty += counted,
        }
        // SAFETY: the chunk is free from here on, and a header follows it unless it is the top.
        unsafe {
            chunk.write(size, FREE, ROLE_FREE);
            chunk.free_fields().dirty.set(dirty);
            if chunk.address() + size == self.main_end {
                self.top = Some(chunk);
            } else {
                chunk.offset(size).set_previous(Some(size));
                self.lists_for(size, counted).insert(chunk, size);
            }
        }
    }

    /// Undoes [`list`](Self::list), and returns the chunk's size and dirty span.
    ///
    /// # Safety
    /// `chunk` is a free chunk of this pool, unless the program has damaged it, which is checked.
    #[inline]
    pub(super) unsafe fn unlist(&mut self, chunk: Chunk) -> (usize, Span) {
        // SAFETY: the chunk is free.
        let (size, dirty) = (chunk.size(), unsafe { chunk.dirty() });
        if chunk.flags() & (FREE | PREVIOUS_FREE) != FREE || !chunk.is_sealed() {
            Fault::DamagedHeader.stop(chunk.block().addr().get());
        }
        let counted = purgeable(size, dirty);
        self.totals.free -= size;
        self.totals.free_chunks -= 1;
        match counted {
            0 => self.totals.remnants = self.totals.remnants.wrapping_sub(remnant(size)),
            _ => self.totals.dirty = self.totals.dirty.wrapping_sub(counted),
        }
        if self.top != Some(chunk) {
            // SAFETY: `list` chose the same lists, from the same size and span.
            unsafe { self.lists_for(size, counted).remove(chunk, size) };
        }
        (size, dirty)
    }

    #[inline]
    fn lists_for(&mut self, size: usize, purgeable: usize) -> &mut FreeLists {
        if is_clean(size, purgeable) {
            &mut self.clean_lists
        } else {
            &mut self.dirty_lists
        }
    }
}

/// What a free chunk adds to [`Totals::dirty`].
#[inline]
pub(super) fn purgeable(size: usize, dirty: Span) -> usize {
    let length = dirty.length();
    if size >= LEAST_PURGEABLE && length >= LEAST_DIRTY {
        length
    } else {
        0
    }
}

#[inline]
pub(super) fn is_clean(size: usize, purgeable: usize) -> bool {
    size >= LEAST_PURGEABLE && purgeable == 0
}

/// What a free chunk with nothing to purge adds to [`Totals::remnants`]: half a page at each end.
#[inline]
fn remnant(size: usize) -> usize {
    if size < LEAST_PURGEABLE {
        size
    } else {
        LEAST_DIRTY
    }
}
