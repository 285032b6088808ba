//! Free chunks, filed by size.
//!
//! Below 1 KiB each size has a bin. From there on each doubling has 32, so a chunk from the first
//! bin that fits is within 1/32 of the best fit. Two levels of bitmap find that bin in constant
//! time. A bin's bit is set exactly when its list is not empty.

use super::chunk::{Chunk, HEADER, MAXIMUM};
use crate::fault::{Corruption, Fault};

const SMALL_LIMIT: usize = 1024;
const SMALL_BINS: usize = SMALL_LIMIT / HEADER;
const STEP_BITS: u32 = 5;
const COUNT: usize = index_of(MAXIMUM) + 1;
const WORDS: usize = COUNT.div_ceil(64);

/// How many chunks that may not fit are looked at, in one bin and in all, before the search
/// skips to those that must.
const PROBES_PER_BIN: usize = 4;
const PROBES: usize = 12;

static_assertions::const_assert!(WORDS < 32);

/// The bin of a chunk of `size` bytes.
#[inline]
const fn index_of(size: usize) -> usize {
    if size < SMALL_LIMIT {
        return size / HEADER;
    }
    let level = size.ilog2();
    let step = (size >> (level - STEP_BITS)) - (1 << STEP_BITS);
    SMALL_BINS + (((level - SMALL_LIMIT.ilog2()) as usize) << STEP_BITS) + step
}

pub(super) struct Bins {
    /// Which of `words` are not 0.
    summary: u32,
    words: [u64; WORDS],
    heads: [Option<Chunk>; COUNT],
}

impl Bins {
    pub(super) const fn new() -> Self {
        Self {
            summary: 0,
            words: [0; WORDS],
            heads: [None; COUNT],
        }
    }

    #[inline]
    pub(super) fn insert(&mut self, chunk: Chunk, size: usize) {
        let index = index_of(size).min(COUNT - 1);
        let next = self.heads[index].replace(chunk);
        chunk.vacancy().next.set(next);
        chunk.vacancy().previous.set(None);
        if let Some(next) = next {
            next.vacancy().previous.set(Some(chunk));
        }
        self.words[index / 64] |= 1 << (index % 64);
        self.summary |= 1 << (index / 64);
    }

    /// Unlinks `chunk`, and stops the program if its neighbours in the list do not point at it.
    #[inline]
    pub(super) fn remove(&mut self, chunk: Chunk, size: usize) {
        let index = index_of(size).min(COUNT - 1);
        let (next, previous) = (chunk.vacancy().next.get(), chunk.vacancy().previous.get());
        let damaged = || Fault::DamagedList.stop(chunk.block().addr().get());
        let address = |link: Option<Chunk>| link.map_or(0, Chunk::address);
        if !is_plausible(address(next) | address(previous)) {
            damaged();
        }
        if let Some(next) = next
            && next.vacancy().previous.replace(previous) != Some(chunk)
        {
            damaged();
        }
        let before = match previous {
            Some(previous) => previous.vacancy().next.replace(next),
            None => core::mem::replace(&mut self.heads[index], next),
        };
        if before != Some(chunk) {
            damaged();
        }
        let emptied = next.is_none() & previous.is_none();
        self.words[index / 64] &= !(u64::from(emptied) << (index % 64));
        self.summary &= !(u32::from(self.words[index / 64] == 0) << (index / 64));
    }

    /// A chunk that `fits`, near the smallest that does. None under `size` bytes fits, and every
    /// one of `size + slack` does.
    #[inline]
    pub(super) fn find(
        &self,
        size: usize,
        slack: usize,
        fits: impl Fn(Chunk) -> bool,
    ) -> Option<Chunk> {
        let certain = index_of(size + slack) + 1;
        let mut index = self.first_from(index_of(size))?;
        let mut probes = 0;
        while index < certain {
            for chunk in self.list(index).take(PROBES_PER_BIN) {
                if fits(chunk) {
                    return Some(chunk);
                }
                probes += 1;
            }
            // The last of these bins is never skipped: a segment added for this request heads it.
            let least = if probes < PROBES { 0 } else { certain - 1 };
            index = self.first_from(least.max(index + 1))?;
        }
        *self.heads.get(index)?
    }

    /// A chunk from the last bin that has any.
    pub(super) fn largest(&self) -> Option<Chunk> {
        let word = self.summary.checked_ilog2()? as usize;
        let bit = self.words.get(word)?.checked_ilog2()? as usize;
        *self.heads.get(word * 64 + bit)?
    }

    /// The first bin from `index` on that is not empty.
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
                Some(last) => last.vacancy().next.get(),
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
            Corruption::unless(agrees, "the bitmap matches the bins", index)?;
            let mut previous = None;
            for chunk in self.list(index) {
                visit(chunk)?;
                let (filed, address) = (index_of(chunk.size()) == index, chunk.address());
                Corruption::unless(filed, "a chunk is in the bin for its size", address)?;
                let linked = chunk.vacancy().previous.get() == previous;
                Corruption::unless(linked, "a bin's links agree both ways", address)?;
                previous = Some(chunk);
            }
            if let Some(last) = previous {
                let ended = last.vacancy().next.get().is_none();
                Corruption::unless(ended, "a bin's last link is null", last.address())?;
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
