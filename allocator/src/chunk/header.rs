//! A chunk: a stretch of a pool with a boundary tag at its head.
//!
//! ```text
//!        in use                              free
//!   +0   | previous size, if that is free |  | (the previous chunk's bytes) |
//!   +8   | size  | flags | role | seal    |  | size  | flags | role | seal  |
//!   +16  | block ...                      |  | next in free list            |
//!   +24  |                                |  | previous in free list        |
//!   +32  |                                |  | dirty span: start, end       |
//!   +48  |                                |  | body ...                     |
//!   size | ... 8 more bytes of the block  |  | size, as the next chunk's +0 |
//! ```
//!
//! `flags` belongs to the pool. `role` belongs to whoever has the chunk, and so can change without
//! the pool's lock. Outside its dirty span, the body of a free chunk is all zeros.

use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

use super::span::Span;
use crate::os::memory::PageRange;

/// From the start of a chunk to its block. Also the alignment of both.
pub(crate) const HEADER: usize = 16;
/// The least chunk: it has room for all that a free one records.
pub(crate) const MINIMUM: usize = 48;
/// The most that the size field holds.
pub(crate) const MAXIMUM: usize = u32::MAX as usize * HEADER;
/// The bytes of a chunk that its block cannot use.
const OVERHEAD: usize = 8;

pub(super) const FREE: u8 = 1;
pub(super) const PREVIOUS_FREE: u8 = 2;
/// Not a chunk, but the mark at the end of a segment.
pub(super) const FENCE: u8 = 4;

/// The role of a chunk that its pool has.
pub(crate) const ROLE_FREE: u8 = u8::MAX;

/// The odd multiplier of every seal.
static SEAL_KEY: AtomicU32 = AtomicU32::new(0x9e37_79b1);

/// Makes seals depend on `secret`, so that no input can be crafted to overflow into a valid header.
///
/// # Safety
/// No chunk exists yet.
pub(crate) unsafe fn set_seal_key(secret: u32) {
    SEAL_KEY.store(secret | 1, Relaxed);
}

#[repr(C)]
struct Header {
    previous_size: Cell<usize>,
    /// The size in units of [`HEADER`].
    units: Cell<u32>,
    flags: Cell<u8>,
    role: AtomicU8,
    /// A keyed checksum of address and size, which stray bytes are unlikely to match.
    seal: Cell<u16>,
}

/// What follows the header of a free chunk.
#[repr(C)]
pub(super) struct FreeFields {
    pub(super) next: Cell<Option<Chunk>>,
    pub(super) previous: Cell<Option<Chunk>>,
    /// Within the body, or [`Span::EMPTY`].
    pub(super) dirty: Cell<Span>,
}

static_assertions::const_assert_eq!(size_of::<Header>(), HEADER);
static_assertions::const_assert_eq!(HEADER + size_of::<FreeFields>(), MINIMUM);

/// The address of a header in mapped memory. Reading it is safe; whatever changes it, or steps to
/// another, is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Chunk(NonNull<Header>);

impl Chunk {
    /// The size of the least chunk whose block holds `bytes`, which is at most [`MAXIMUM`].
    #[inline]
    pub(crate) const fn size_for(bytes: usize) -> usize {
        let size = (bytes + OVERHEAD).next_multiple_of(HEADER);
        if size < MINIMUM { MINIMUM } else { size }
    }

    /// # Safety
    /// `start` is aligned to [`HEADER`], and as many bytes there stay mapped while the result is used.
    #[inline]
    pub(crate) unsafe fn at(start: NonNull<u8>) -> Self {
        debug_assert!(start.addr().get().is_multiple_of(HEADER));
        Self(start.cast())
    }

    /// # Safety
    /// As for [`at`](Self::at), for the [`HEADER`] bytes before `block`.
    #[inline]
    pub(crate) unsafe fn of_block(block: NonNull<u8>) -> Self {
        // SAFETY: a mapped header lies just before the block.
        unsafe { Self::at(block.sub(HEADER)) }
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: a `Chunk` is the address of a mapped header, and any bytes are a valid one.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(crate) fn start(self) -> NonNull<u8> {
        self.0.cast()
    }

    #[inline]
    pub(crate) fn address(self) -> usize {
        self.0.addr().get()
    }

    #[inline]
    pub(crate) fn block(self) -> NonNull<u8> {
        // SAFETY: this is the end of the header, which is mapped.
        unsafe { self.start().add(HEADER) }
    }

    #[inline]
    pub(crate) fn size(self) -> usize {
        self.header().units.get() as usize * HEADER
    }

    #[inline]
    pub(crate) fn span(self) -> Span {
        Span::new(self.address(), self.address() + self.size())
    }

    /// The part of [`span`](Self::span) from the block on.
    #[inline]
    pub(crate) fn block_span(self) -> Span {
        Span::new(self.block().addr().get(), self.span().end)
    }

    /// How many bytes of the block may be used.
    #[inline]
    pub(crate) fn usable(self) -> usize {
        self.size() - OVERHEAD
    }

    #[inline]
    pub(crate) fn role(self) -> u8 {
        self.header().role.load(Relaxed)
    }

    /// # Safety
    /// The caller has the chunk, and `role` is true of it: others will trust the role.
    #[inline]
    pub(crate) unsafe fn set_role(self, role: u8) {
        self.header().role.store(role, Relaxed);
    }

    /// True if a pool wrote this header, at this address, with this size.
    #[inline]
    pub(crate) fn is_sealed(self) -> bool {
        self.header().seal.get() == self.seal(self.header().units.get())
    }

    #[inline]
    fn seal(self, units: u32) -> u16 {
        // The low bit is set so that zeros never pass.
        ((self.address() as u32 ^ units).wrapping_mul(SEAL_KEY.load(Relaxed)) >> 16) as u16 | 1
    }

    #[inline]
    pub(super) fn flags(self) -> u8 {
        self.header().flags.get()
    }

    #[inline]
    pub(super) fn has(self, flag: u8) -> bool {
        self.flags() & flag != 0
    }

    /// The size of the chunk before, if that is free.
    #[inline]
    pub(super) fn previous_size(self) -> usize {
        self.header().previous_size.get()
    }

    /// # Safety
    /// The caller has the pool, and a chunk of `size` bytes with these flags starts here.
    #[inline]
    pub(super) unsafe fn write(self, size: usize, flags: u8, role: u8) {
        self.header().flags.set(flags);
        // SAFETY: the caller has the pool, and size and role are true of the chunk.
        unsafe {
            self.set_size(size);
            self.set_role(role);
        }
    }

    /// # Safety
    /// The caller has the pool, and the next header lies `size` bytes on.
    #[inline]
    pub(super) unsafe fn set_size(self, size: usize) {
        debug_assert!(size.is_multiple_of(HEADER) && size <= MAXIMUM);
        let units = (size / HEADER) as u32;
        self.header().units.set(units);
        self.header().seal.set(self.seal(units));
    }

    /// Notes that the chunk before is free with that size, or else in use.
    ///
    /// # Safety
    /// The caller has the pool, and that is so.
    #[inline]
    pub(super) unsafe fn set_previous(self, free_size: Option<usize>) {
        let header = self.header();
        match free_size {
            Some(size) => {
                header.previous_size.set(size);
                header.flags.set(self.flags() | PREVIOUS_FREE);
            }
            None => header.flags.set(self.flags() & !PREVIOUS_FREE),
        }
    }

    /// The header `bytes` further on.
    ///
    /// # Safety
    /// That is in the same segment, and `bytes` is a multiple of [`HEADER`].
    #[inline]
    pub(super) unsafe fn offset(self, bytes: usize) -> Self {
        // SAFETY: the result is aligned and in a mapped segment.
        unsafe { Self::at(self.start().add(bytes)) }
    }

    /// The header `bytes` further back.
    ///
    /// # Safety
    /// As for [`offset`](Self::offset).
    #[inline]
    pub(super) unsafe fn back(self, bytes: usize) -> Self {
        // SAFETY: the result is aligned and in a mapped segment.
        unsafe { Self::at(self.start().sub(bytes)) }
    }

    /// The links and dirty span of a free chunk.
    ///
    /// # Safety
    /// The chunk is free, and the caller has its pool.
    #[inline]
    pub(super) unsafe fn free_fields(&self) -> &FreeFields {
        // SAFETY: a chunk has at least `MINIMUM` bytes, and those of a free one are the pool's.
        unsafe { self.block().cast().as_ref() }
    }

    /// The dirty span of a free chunk.
    ///
    /// # Safety
    /// As for [`free_fields`](Self::free_fields).
    #[inline]
    pub(super) unsafe fn dirty(self) -> Span {
        // SAFETY: the chunk is free, and the caller has its pool.
        unsafe { self.free_fields() }.dirty.get()
    }

    /// The body that this chunk has when it is free and `size` bytes long.
    #[inline]
    pub(super) fn body(self, size: usize) -> Span {
        Span::new(self.address() + MINIMUM, self.address() + size)
    }

    /// The whole pages within `span`, which lies in this chunk's segment.
    pub(crate) fn pages_in(self, span: Span) -> Option<PageRange> {
        PageRange::within(
            NonNull::new(self.start().as_ptr().with_addr(span.start))?,
            span.length(),
        )
    }

    /// Zeroes `span`.
    ///
    /// # Safety
    /// `span` is empty, or in this chunk's segment and the caller's to write.
    #[inline]
    pub(crate) unsafe fn zero(self, span: Span) {
        if span.length() > 0 {
            // SAFETY: the span is in this chunk's segment, and the caller's to write.
            unsafe { (self.start().as_ptr().with_addr(span.start)).write_bytes(0, span.length()) }
        }
    }
}
