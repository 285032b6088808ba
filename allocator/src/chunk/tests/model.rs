//! A pool, the buffer that stands for its address space, and what each byte should hold.
//!
//! A block in use is full of a byte of its own. What the pool does not have is full of
//! [`UNMAPPED`], from the first time that it had it.

use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::slice;
use std::vec::Vec;

use crate::chunk::header::{HEADER, MINIMUM};
use crate::chunk::{Chunk, ChunkLayout, ChunkPool, SEGMENT_OVERHEAD, Span, Surplus};
use crate::os::memory::{self, PageRange};

pub(super) const PAGE: usize = 4096;
/// The main segment grows in the lower half, and other segments lie in the upper.
const SPACE: usize = 64 << 20;
const UNMAPPED: u8 = 0xff;
const ROLE: u8 = 7;
const LENT: u8 = 8;

/// Where new memory goes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Place {
    Main,
    Apart,
}

#[derive(Clone, Copy, PartialEq)]
enum Page {
    Untouched,
    Mapped,
    GivenUp,
}

pub(super) struct Model {
    pub(super) pool: ChunkPool,
    space: PageRange,
    pages: Vec<Page>,
    /// By address, with the byte that fills each.
    live: BTreeMap<usize, (Chunk, u8)>,
    /// With their dirty spans.
    lent: Vec<(Chunk, Span)>,
    fill: u8,
}

impl Model {
    pub(super) fn new() -> Self {
        Self {
            pool: ChunkPool::new(),
            space: memory::map(0, SPACE).unwrap(),
            pages: std::vec![Page::Untouched; SPACE / PAGE],
            live: BTreeMap::new(),
            lent: Vec::new(),
            fill: 0,
        }
    }

    pub(super) fn bytes<'a>(&self, span: Span) -> &'a mut [u8] {
        if span.length() == 0 {
            return &mut [];
        }
        assert!(self.space.address() <= span.start && span.end <= self.space.end());
        let start = self.space.start.as_ptr().with_addr(span.start);
        // SAFETY: the span is in the buffer, and each slice is done with before the pool runs.
        unsafe { slice::from_raw_parts_mut(start, span.length()) }
    }

    #[track_caller]
    fn expect(&self, span: Span, byte: u8, what: &str) {
        let page = [byte; PAGE];
        let same = |part: &[u8]| part == &page[..part.len()];
        assert!(self.bytes(span).chunks(PAGE).all(same), "{what}: {span:x?}");
    }

    pub(super) fn addresses(&self) -> Vec<usize> {
        self.live.keys().copied().collect()
    }

    pub(super) fn grow(&mut self, bytes: usize, place: Place) {
        match (place, self.pool.main_end()) {
            (_, None) => self.add(self.space.address(), bytes),
            (Place::Main, Some(end)) => self.add(end, bytes),
            (Place::Apart, _) => self.grow_at(bytes, |_| true),
        }
    }

    /// Adds a segment at the first vacant address that `suits`.
    pub(super) fn grow_at(&mut self, bytes: usize, suits: impl Fn(usize) -> bool) {
        let vacant =
            |page: usize| !self.pages[page..][..bytes.div_ceil(PAGE)].contains(&Page::Mapped);
        let address = |page| self.space.address() + page * PAGE;
        let page = (SPACE / PAGE / 2..).find(|&page| suits(address(page)) && vacant(page));
        self.add(address(page.unwrap()), bytes);
    }

    fn add(&mut self, address: usize, bytes: usize) {
        let length = bytes.next_multiple_of(PAGE);
        for start in (address..address + length).step_by(PAGE) {
            let (span, index) = (Span::new(start, start + PAGE), self.page(start));
            let before = std::mem::replace(&mut self.pages[index], Page::Mapped);
            assert!(before != Page::Mapped);
            let expected = if before == Page::GivenUp { UNMAPPED } else { 0 };
            self.expect(span, expected, "the pool wrote outside its segments");
            self.bytes(span).fill(0);
        }
        let start = NonNull::new(self.space.start.as_ptr().with_addr(address)).unwrap();
        // SAFETY: the pages are zeros, and were nobody's.
        unsafe { self.pool.add(PageRange { start, length }) };
    }

    fn page(&self, address: usize) -> usize {
        (address - self.space.address()) / PAGE
    }

    fn give_up(&mut self, range: PageRange) {
        assert!((range.address() | range.length).is_multiple_of(PAGE));
        let pages = self.page(range.address())..self.page(range.end());
        for page in &mut self.pages[pages] {
            assert!(std::mem::replace(page, Page::GivenUp) == Page::Mapped);
        }
        self.bytes(Span::new(range.address(), range.end()))
            .fill(UNMAPPED);
    }

    fn take(&mut self, layout: ChunkLayout, zeroed: bool, place: Place) -> Chunk {
        let allocation = self.pool.allocate(layout, ROLE).unwrap_or_else(|| {
            self.grow(layout.worst_case() + SEGMENT_OVERHEAD, place);
            self.pool.allocate(layout, ROLE).expect("growth suffices")
        });
        let chunk = allocation.chunk;
        assert_eq!(allocation.into_block(zeroed), chunk.block());
        if zeroed {
            self.expect(block(chunk), 0, "a zeroed block");
        }
        self.enter(chunk);
        chunk
    }

    fn enter(&mut self, chunk: Chunk) {
        self.fill = self.fill % (UNMAPPED - 1) + 1;
        self.bytes(block(chunk)).fill(self.fill);
        let other = self.live.insert(chunk.address(), (chunk, self.fill));
        assert!(other.is_none(), "handed out twice");
    }

    pub(super) fn allocate(
        &mut self,
        bytes: usize,
        align: usize,
        zeroed: bool,
        place: Place,
    ) -> Chunk {
        let chunk = self.take(ChunkLayout::block(bytes, align).unwrap(), zeroed, place);
        assert!(block(chunk).start.is_multiple_of(align.max(HEADER)));
        assert_snug(chunk, bytes);
        chunk
    }

    pub(super) fn tile(&mut self, size: usize, place: Place) {
        let chunk = self.take(ChunkLayout::tile(size.ilog2()), false, place);
        assert!(chunk.address().is_multiple_of(size));
        assert!((size..size + MINIMUM).contains(&chunk.size()));
    }

    pub(super) fn row(&mut self, bytes: usize, most: usize) {
        let Some(fit) = self.pool.find(ChunkLayout::block(bytes, 1).unwrap()) else {
            return;
        };
        let mut row = Vec::new();
        let first = fit.take_row(most, ROLE, |chunk| row.push(chunk));
        assert!(row.len() < most.max(1));
        row.push(first.chunk);
        first.into_block(true);
        self.expect(block(row[row.len() - 1]), 0, "a zeroed block");
        for chunk in row {
            assert_snug(chunk, bytes);
            self.enter(chunk);
        }
    }

    /// Marks memory dirty where a chunk of `bytes` would go, which then runs into no clean tail.
    pub(super) fn prefault(&mut self, bytes: usize, ahead: usize) {
        let layout = ChunkLayout::block(bytes, 1).unwrap();
        let before = self.pool.totals().fresh;
        if let Some(fit) = self.pool.find(layout)
            && let Some(tail) = fit.clean_tail()
        {
            let end = fit.end() + ahead;
            let pages = fit.mark_dirty(end);
            assert_eq!(
                self.pool.totals().fresh - before,
                end.min(tail.end) - tail.start
            );
            if let Some(pages) = pages {
                self.expect(Span::new(pages.address(), pages.end()), 0, "a clean tail");
            }
        }
    }

    pub(super) fn free_all(&mut self, which: usize, count: usize, downwards: bool) {
        let from = self.pick(which).map_or(0, Chunk::address);
        let mut chunks: Vec<_> = (self.live.range(from..).take(count))
            .map(|it| it.1.0)
            .collect();
        if downwards {
            chunks.reverse();
        }
        chunks.iter().for_each(|&chunk| _ = self.leave(chunk));
        // SAFETY: the chunks were live.
        unsafe { self.pool.free_all(chunks.into_iter()) };
    }

    fn pick(&self, which: usize) -> Option<Chunk> {
        let index = which.checked_rem(self.live.len())?;
        self.live.values().nth(index).map(|entry| entry.0)
    }

    /// Forgets `chunk` after checking its contents, and returns the byte that fills it.
    fn leave(&mut self, chunk: Chunk) -> u8 {
        let (_, fill) = self.live.remove(&chunk.address()).unwrap();
        self.expect(block(chunk), fill, "the contents of a block");
        fill
    }

    pub(super) fn free(&mut self, chunk: Chunk) {
        self.leave(chunk);
        // SAFETY: the chunk was live.
        unsafe { self.pool.free(chunk) };
    }

    pub(super) fn free_any(&mut self, which: usize) {
        self.pick(which)
            .into_iter()
            .for_each(|chunk| self.free(chunk));
    }

    pub(super) fn resize(&mut self, which: usize, bytes: usize) {
        let Some(chunk) = self.pick(which) else {
            return;
        };
        let (before, room) = (block(chunk), self.room_from(chunk.address()));
        let fill = self.leave(chunk);
        // SAFETY: the chunk is live.
        let (most, is_resized) = unsafe {
            (
                self.pool.most_in_place(chunk),
                self.pool.resize(chunk, bytes),
            )
        };
        assert_eq!(is_resized, bytes <= most);
        if is_resized {
            assert_snug(chunk, bytes);
        } else {
            assert_eq!(block(chunk), before);
            assert!(bytes > chunk.usable() && Chunk::size_for(bytes) > room);
        }
        self.expect(before.clip(block(chunk)), fill, "what a resize keeps");
        self.enter(chunk);
    }

    /// The bytes from `address` to the next chunk in use, or to near the end of the segment.
    fn room_from(&self, address: usize) -> usize {
        let lent = self.lent.iter().map(|loan| loan.0.address());
        let starts = self.live.keys().copied().chain(lent);
        let ends = self.pool.segments().map(PageRange::end);
        let end = ends.filter(|&end| end > address).min().unwrap() - SEGMENT_OVERHEAD;
        let next = starts
            .filter(|&start| start > address)
            .fold(end, usize::min);
        next.saturating_sub(address)
    }

    pub(super) fn cut_top(&mut self, keep: usize) {
        if let Some(range) = self.pool.cut_top(keep, PAGE, PAGE) {
            assert_eq!(self.pool.main_end(), Some(range.address()));
            assert!(self.pool.top_span().length() >= keep);
            self.give_up(range);
        }
    }

    pub(super) fn cut_empty_segment(&mut self) -> bool {
        let range = self.pool.cut_empty_segment();
        range.map(|range| self.give_up(range)).is_some()
    }

    pub(super) fn lend(&mut self) -> bool {
        let before = self.pool.totals().dirty;
        let surplus = self.pool.take_surplus(0, LENT);
        assert_eq!(surplus.is_some(), before > 0);
        match surplus {
            None => return false,
            Some(Surplus { chunk, body, dirty }) => {
                assert_eq!(dirty, dirty.clip(body));
                self.expect(body.clip(Span::new(0, dirty.start)), 0, "before the dirt");
                self.expect(body.clip(Span::new(dirty.end, usize::MAX)), 0, "after it");
                self.lent.push((chunk, dirty));
            }
        }
        assert!(self.pool.totals().dirty < before);
        true
    }

    /// Cleans a loan but for its first `kept` dirty bytes, and gives it back.
    pub(super) fn restore(&mut self, which: usize, kept: usize) {
        if let Some(index) = which.checked_rem(self.lent.len()) {
            let (chunk, dirty) = self.lent.swap_remove(index);
            let kept = dirty.clip(Span::new(0, dirty.start.saturating_add(kept)));
            self.bytes(dirty).fill(0);
            self.bytes(kept).fill(0xdd);
            // SAFETY: the chunk was lent, and is zero outside `kept`.
            unsafe { self.pool.restore(chunk, kept) };
        }
    }

    /// Runs the checker, which must meet exactly the chunks that are out. As it walks from each to
    /// the next, none of them overlap.
    pub(super) fn check(&self) {
        let mut met = Vec::new();
        let visit = |chunk: Chunk| {
            met.push((chunk.address(), chunk.role()));
            Ok(())
        };
        self.pool.check(visit).unwrap();
        let live = self.live.keys().map(|&address| (address, ROLE));
        let lent = self.lent.iter().map(|loan| (loan.0.address(), LENT));
        let mut out: Vec<_> = live.chain(lent).collect();
        met.sort_unstable();
        out.sort_unstable();
        assert_eq!(met, out);
        let mapped = self.pages.iter().filter(|&&page| page == Page::Mapped);
        assert_eq!(self.pool.totals().mapped, mapped.count() * PAGE);
    }

    /// Gives everything back, after which one page must be all that is left.
    pub(super) fn wind_down(&mut self) {
        (0..self.live.len()).for_each(|index| self.free_any(index * 7));
        (0..self.lent.len()).for_each(|_| self.restore(0, 0));
        assert_eq!(self.pool.totals().free_chunks, self.pool.segments().count());
        while self.lend() {
            self.restore(0, 0);
        }
        while self.cut_empty_segment() {}
        self.cut_top(0);
        self.check();
        assert!(self.pool.totals().mapped <= PAGE);
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        // SAFETY: the pool goes with its buffer.
        unsafe { memory::unmap(self.space) };
    }
}

pub(super) fn block(chunk: Chunk) -> Span {
    let start = chunk.block().addr().get();
    Span::new(start, start + chunk.usable())
}

#[track_caller]
fn assert_snug(chunk: Chunk, bytes: usize) {
    assert!(chunk.usable() >= bytes && chunk.size() < Chunk::size_for(bytes) + MINIMUM);
}
