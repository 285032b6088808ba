//! Free chunks, in lists by size: a two-level segregated fit (TLSF).
//!
//! Below 1 KiB each size has a list. From there on each doubling has 32, so a chunk from the first
//! list that fits is within 1/32 of the best fit. Two levels of bitmap find that list in constant
//! time. A list's bit is set exactly when it is not empty.

use super::header::{Chunk, HEADER, MAXIMUM};
use crate::fault::{Corruption, Fault};

const SMALL_LIMIT: usize = 1024;
const SMALL_LISTS: usize = SMALL_LIMIT / HEADER;
const STEP_BITS: u32 = 5;
const COUNT: usize = index_of(MAXIMUM) + 1;
const WORDS: usize = COUNT.div_ceil(64);

/// How many chunks that may not fit are looked at, in one list and in all, before the search
/// skips to those that must.
const PROBES_PER_LIST: usize = 4;
const PROBES: usize = 12;

static_assertions::const_assert!(WORDS < 32);

/// The list of a chunk of `size` bytes.
#[inline]
const fn index_of(size: usize) -> usize {
    if size < SMALL_LIMIT {
        return size / HEADER;
    }
    let level = size.ilog2();
    let step = (size >> (level - STEP_BITS)) - (1 << STEP_BITS);
    SMALL_LISTS + (((level - SMALL_LIMIT.ilog2()) as usize) << STEP_BITS) + step
}

/// Zero bytes are empty lists.
pub(super) struct FreeLists {
    /// Which of `words` are not 0.
    summary: u32,
    words: [u64; WORDS],
    heads: [Option<Chunk>; COUNT],
}

impl FreeLists {
    /// # Safety
    /// `chunk` is free, has `size` bytes, is in no list, and belongs to the pool of these lists.
    #[inline]
    pub(super) unsafe fn insert(&mut self, chunk: Chunk, size: usize) {
        let index = index_of(size).min(COUNT - 1);
        let next = self.heads[index].replace(chunk);
        // SAFETY: this chunk and those in the lists are free, and `&mut self` stands for the pool.
        unsafe {
            chunk.free_fields().next.set(next);
            chunk.free_fields().previous.set(None);
            if let Some(next) = next {
                next.free_fields().previous.set(Some(chunk));
            }
        }
        self.words[index / 64] |= 1 << (index % 64);
        self.summary |= 1 << (index / 64);
    }

    /// Unlinks `chunk`, and stops the program if its neighbours in the list do not point at it.
    ///
    /// # Safety
    /// `chunk` was inserted here with `size`.
    #[inline]
    pub(super) unsafe fn remove(&mut self, chunk: Chunk, size: usize) {
        let index = index_of(size).min(COUNT - 1);
        // SAFETY: a listed chunk is free.
        let links = unsafe { chunk.free_fields() };
        let (next, previous) = (links.next.get(), links.previous.get());
        let damaged = || Fault::DamagedList.stop(chunk.block().addr().get());
        let address = |link: Option<Chunk>| link.map_or(0, Chunk::address);
        if !is_plausible(address(next) | address(previous)) {
            damaged();
        }
        // SAFETY: its neighbours in the list are free too.
        let before = unsafe {
            if let Some(next) = next
                && next.free_fields().previous.replace(previous) != Some(chunk)
            {
                damaged();
            }
            match previous {
                Some(previous) => previous.free_fields().next.replace(next),
                None => core::mem::replace(&mut self.heads[index], next),
            }
        };
        if before != Some(chunk) {
            damaged();
        }
        let emptied = next.is_none() & previous.is_none();
        self.words[index / 64] &= !(u64::from(emptied) << (index % 64));
        self.summary &= !(u32::from(self.words[index / 64] == 0) << (index / 64));
    }

    /// A chunk that `fits`, near the smallest that does. None under `size` bytes fits, and every
    /// one of `size + padding` does.
    #[inline]
    pub(super) fn find(
        &self,
        size: usize,
        padding: usize,
        fits: impl Fn(Chunk) -> bool,
    ) -> Option<Chunk> {
        let certain = index_of(size + padding) + 1;
        let mut index = self.first_from(index_of(size))?;
        let mut probes = 0;
        while index < certain {
            for chunk in self.list(index).take(PROBES_PER_LIST) {
                if fits(chunk) {
                    return Some(chunk);
                }
                probes += 1;
            }
            // The last of these lists is never skipped: a segment added for this request heads it.
            let least = if probes < PROBES { 0 } else { certain - 1 };
            index = self.first_from(least.max(index + 1))?;
        }
        *self.heads.get(index)?
    }

    /// A chunk from the last list that has any.
    pub(super) fn largest(&self) -> Option<Chunk> {
        let word = self.summary.checked_ilog2()? as usize;
        let bit = self.words.get(word)?.checked_ilog2()? as usize;
        *self.heads.get(word * 64 + bit)?
    }

    /// The first list from `index` on that is not empty.
    #[inline]
    fn first_from(&self, index: usize) -> Option<usize> {
        let here = self.words.get(index / 64)? >> (index % 64);
        if here != 0 {
            return Some(index + here.trailing_zeros() as usize);
        }
        let word = (self.summary & (!1 << (index / 64))).trailing_zeros() as usize;
        Some(word * 64 + self.words.get(word)?.trailing_zeros() as usize)
    }

    #[inline]
    fn list(&self, index: usize) -> impl Iterator<Item = Chunk> {
        let (mut head, mut last) = (self.heads.get(index).copied().flatten(), None::<Chunk>);
        // A link is read only when the next chunk is asked for: most searches stop at the first.
        core::iter::from_fn(move || {
            last = match last {
                None => head.take(),
                // SAFETY: a listed chunk is free.
                Some(last) => unsafe { last.free_fields() }.next.get(),
            };
            last.filter(|chunk| is_plausible(chunk.address()))
        })
    }

    /// Checks bitmaps and links, and passes each chunk to `visit` before anything in it is read.
    pub(super) fn check(
        &self,
        mut visit: impl FnMut(Chunk) -> Result<(), Corruption>,
    ) -> Result<(), Corruption> {
        for (word, bits) in self.words.iter().enumerate() {
            let agrees = (self.summary >> word & 1 == 1) == (*bits != 0);
            Corruption::unless(agrees, "the summary matches the bitmap", word)?;
        }
        for (index, head) in self.heads.iter().enumerate() {
            let agrees = (self.first_from(index) == Some(index)) == head.is_some();
            Corruption::unless(agrees, "the bitmap matches the lists", index)?;
            let mut previous = None;
            for chunk in self.list(index) {
                visit(chunk)?;
                let (listed, address) = (index_of(chunk.size()) == index, chunk.address());
                Corruption::unless(listed, "a chunk is in the list for its size", address)?;
                // SAFETY: `visit` has found the chunk free.
                let linked = unsafe { chunk.free_fields() }.previous.get() == previous;
                Corruption::unless(linked, "a list's links agree both ways", address)?;
                previous = Some(chunk);
            }
            if let Some(last) = previous {
                // SAFETY: `visit` has found the chunk free.
                let ended = unsafe { last.free_fields() }.next.get().is_none();
                Corruption::unless(ended, "a list's last link is null", last.address())?;
            }
        }
        Ok(())
    }
}

/// False for most junk, which is then reported and not followed.
#[inline]
fn is_plausible(address: usize) -> bool {
    address & (0xffff << 48 | (HEADER - 1)) == 0
}
