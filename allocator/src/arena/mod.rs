//! An arena: boundary-tag chunks, good fit in constant time, and immediate coalescing.
//!
//! Its memory is a *home* segment, which grows and shrinks at its end and closes with the free
//! *top* chunk, and any number of further segments, each closed by a fence. No two free chunks
//! are neighbours. Each free chunk knows which of its bytes are *dirty*, that is, perhaps resident
//! and not zero; those with none to speak of are filed apart and used last.
//!
//! This is a plain data structure: no lock, global or system call, except to stop on corruption.

#![allow(unsafe_code)]

mod bins;
mod check;
pub(crate) mod chunk;
mod coalesce;
mod purge;
mod segment;
mod span;
#[cfg(test)]
mod tests;

use self::bins::Bins;
pub(crate) use self::chunk::Chunk;
use self::chunk::{FREE, HEADER, MINIMUM, PREVIOUS_FREE, ROLE_FREE};
pub(crate) use self::purge::Surplus;
use self::segment::Fence;
pub(crate) use self::segment::SEGMENT_OVERHEAD;
pub(crate) use self::span::Span;

/// Smaller free chunks hold no page worth giving back.
const LARGE: usize = 8192;
/// A large free chunk with fewer dirty bytes counts as clean.
const LEAST_DIRTY: usize = 4096;

/// What to allocate: `size` bytes of chunk, whose address plus `offset` is a multiple of `align`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    size: usize,
    align: usize,
    offset: usize,
}

impl Request {
    /// The most bytes, and the strictest alignment, that can be asked for.
    pub(crate) const LIMIT: usize = 16 << 30;

    /// For a block of `bytes`, aligned to the power of two `align`.
    #[inline]
    pub(crate) const fn block(bytes: usize, align: usize) -> Self {
        Self {
            size: Chunk::size_for(bytes),
            align,
            offset: HEADER,
        }
    }

    /// For a chunk that, header included, fills an aligned power of two.
    #[inline]
    pub(crate) const fn tile(size: usize) -> Self {
        Self {
            size,
            align: size,
            offset: 0,
        }
    }

    /// A free chunk of this size serves the request wherever it lies.
    #[inline]
    pub(crate) fn worst_case(self) -> usize {
        let slack = if self.align > HEADER {
            self.align + MINIMUM
        } else {
            0
        };
        self.size + slack
    }

    #[inline]
    fn search(self, bins: &Bins) -> Option<Chunk> {
        let fits = |chunk: Chunk| self.lead(chunk) + self.size <= chunk.size();
        bins.find(self.size, self.worst_case() - self.size, fits)
    }

    /// How much to skip at the head of `chunk`: nothing, or enough to be a chunk itself.
    #[inline]
    fn lead(self, chunk: Chunk) -> usize {
        if self.align <= HEADER {
            return 0;
        }
        let gap = (chunk.address() + self.offset).wrapping_neg() & (self.align - 1);
        if gap == 0 || gap >= MINIMUM {
            gap
        } else {
            gap + self.align
        }
    }
}

/// A chunk fresh from [`Arena::allocate`].
#[derive(Clone, Copy)]
pub(crate) struct Allocation {
    pub(crate) chunk: Chunk,
    /// The bytes that may be resident.
    pub(crate) dirty: Span,
}

impl Allocation {
    /// Stands for a chunk of whose contents nothing is known.
    #[inline]
    pub(crate) fn used(chunk: Chunk) -> Self {
        let dirty = chunk.body(chunk.size());
        Self { chunk, dirty }
    }

    /// The block, all zeros if `zeroed`.
    #[inline]
    pub(crate) fn into_block(self, zeroed: bool) -> core::ptr::NonNull<u8> {
        if zeroed {
            self.zero();
        }
        self.chunk.block()
    }

    /// Zeroes the block, leaving alone the pages that are known to be zero.
    fn zero(self) {
        let (chunk, start) = (self.chunk, self.chunk.block().addr().get());
        let tail = chunk.address() + chunk.size();
        // SAFETY: all three spans are within the block, which the caller was just given.
        unsafe {
            chunk.zero(Span::new(start, chunk.address() + MINIMUM));
            chunk.zero(self.dirty);
            chunk.zero(Span::new(tail, start + chunk.usable()));
        }
    }
}

/// Byte counts of an arena.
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
    /// Dirty bytes that could be given back.
    pub(crate) dirty: usize,
    /// The least that `dirty` has been since [`Arena::take_unused`].
    unused: usize,
    /// Clean bytes handed out, ever.
    pub(crate) fresh: usize,
}

/// Zero bytes are an empty arena.
#[repr(C)]
pub(crate) struct Arena {
    totals: Totals,
    /// The first and last chunks of the home segment. The last is always free and in no bin.
    home: Option<Chunk>,
    top: Option<Chunk>,
    home_end: usize,
    fences: Option<Fence>,
    /// Free chunks that are small or dirty.
    warm: Bins,
    /// Free chunks that are large and clean.
    cold: Bins,
}

// SAFETY: an arena owns its free chunks, and nothing in them is tied to a thread.
unsafe impl Send for Arena {}

impl Arena {
    pub(crate) const fn new() -> Self {
        Self {
            totals: Totals {
                mapped: 0,
                most_mapped: 0,
                free: 0,
                free_chunks: 0,
                dirty: 0,
                unused: 0,
                fresh: 0,
            },
            home: None,
            top: None,
            home_end: 0,
            fences: None,
            warm: Bins::new(),
            cold: Bins::new(),
        }
    }

    #[inline]
    pub(crate) fn totals(&self) -> &Totals {
        &self.totals
    }

    /// Takes a chunk for `request` and gives it `role`. `None` if the arena must grow first.
    #[inline]
    pub(crate) fn allocate(&mut self, request: Request, role: u8) -> Option<Allocation> {
        self.allocate_resident(request, role).or_else(|| {
            let found = request
                .search(&self.cold)
                .or_else(|| self.top_for(request))?;
            Some(self.take(found, request, role))
        })
    }

    /// As [`allocate`](Self::allocate), but only from memory that is likely to be resident.
    #[inline]
    pub(crate) fn allocate_resident(&mut self, request: Request, role: u8) -> Option<Allocation> {
        let found = self.find_resident(request)?;
        Some(self.take(found, request, role))
    }

    #[inline]
    fn find_resident(&self, request: Request) -> Option<Chunk> {
        let is_warm = |top: &Chunk| top.vacancy().dirty.get().length() >= request.size / 2;
        (request.search(&self.warm)).or_else(|| self.top_for(request).filter(is_warm))
    }

    #[inline]
    fn top_for(&self, request: Request) -> Option<Chunk> {
        (self.top).filter(|&top| request.lead(top) + request.size + MINIMUM <= top.size())
    }

    #[inline]
    fn take(&mut self, from: Chunk, request: Request, role: u8) -> Allocation {
        let allocation = self.carve(from, request.lead(from), request.size, role);
        self.note_use(allocation.chunk.size(), allocation.dirty);
        allocation
    }

    /// Cuts `size` bytes out of the free chunk `from`, after its first `lead`.
    #[inline]
    fn carve(&mut self, from: Chunk, lead: usize, size: usize, role: u8) -> Allocation {
        let (whole, dirty) = self.unfile(from);
        let chunk = from.offset(lead);
        let size = self.keep_front(chunk, whole - lead, size, dirty);
        chunk.write(size, 0, role);
        if lead > 0 {
            self.file(from, lead, dirty.clip(from.body(lead)));
        }
        Allocation {
            chunk,
            dirty: dirty.clip(chunk.body(size)),
        }
    }

    /// Of the `whole` unfiled bytes at `chunk`, files those past the first `size` if they make a
    /// chunk. Returns how many are left to `chunk`.
    #[inline]
    fn keep_front(&mut self, chunk: Chunk, whole: usize, size: usize, dirty: Span) -> usize {
        let (rest, rest_size) = (chunk.offset(size), whole - size);
        if rest_size < MINIMUM {
            chunk.offset(whole).follow_used();
            return whole;
        }
        self.file(rest, rest_size, dirty.clip(rest.body(rest_size)));
        size
    }

    /// Accounts for `size` bytes handed out, of which `dirty` were resident.
    #[inline]
    fn note_use(&mut self, size: usize, dirty: Span) {
        self.totals.fresh += size.saturating_sub(dirty.length() + MINIMUM);
        self.totals.unused = self.totals.unused.min(self.totals.dirty);
    }

    /// Makes the `size` bytes at `chunk` a free chunk. Neither neighbour is free.
    #[inline]
    fn file(&mut self, chunk: Chunk, size: usize, dirty: Span) {
        chunk.write(size, FREE, ROLE_FREE);
        chunk.vacancy().dirty.set(dirty);
        let counted = counted_dirt(size, dirty);
        self.totals.free += size;
        self.totals.free_chunks += 1;
        self.totals.dirty += counted;
        if chunk.address() + size == self.home_end {
            self.top = Some(chunk);
        } else {
            chunk.offset(size).follow_free(size);
            self.bins_for(size, counted).insert(chunk, size);
        }
    }

    /// Undoes [`file`](Self::file), and returns the chunk's size and dirty span.
    #[inline]
    fn unfile(&mut self, chunk: Chunk) -> (usize, Span) {
        let (size, dirty) = (chunk.size(), chunk.vacancy().dirty.get());
        if chunk.flags() & (FREE | PREVIOUS_FREE) != FREE || !chunk.is_sealed() {
            crate::fault::Fault::DamagedHeader.stop(chunk.block().addr().get());
        }
        let counted = counted_dirt(size, dirty);
        self.totals.free -= size;
        self.totals.free_chunks -= 1;
        self.totals.dirty = self.totals.dirty.wrapping_sub(counted);
        if self.top != Some(chunk) {
            self.bins_for(size, counted).remove(chunk, size);
        }
        (size, dirty)
    }

    #[inline]
    fn bins_for(&mut self, size: usize, counted_dirt: usize) -> &mut Bins {
        if is_cold(size, counted_dirt) {
            &mut self.cold
        } else {
            &mut self.warm
        }
    }
}

/// What a free chunk adds to [`Totals::dirty`].
#[inline]
fn counted_dirt(size: usize, dirty: Span) -> usize {
    let length = dirty.length();
    if size >= LARGE && length >= LEAST_DIRTY {
        length
    } else {
        0
    }
}

#[inline]
fn is_cold(size: usize, counted_dirt: usize) -> bool {
    size >= LARGE && counted_dirt == 0
}
