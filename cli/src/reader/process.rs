//! The files of one process: their headers, and what a replay learns of it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tapmalloc_trace::{FileHeader, Obstacle, Scan};

use super::catalog::{Catalog, Facts};
use super::file::explain;
use super::item::Item;
use super::lane::Lane;
use super::piece::{Piece, Source};

/// One process, up to its exit or its next `exec`.
pub struct Process {
    /// That of its last piece.
    pub path: PathBuf,
    /// That of its first piece, with the state of its last.
    pub header: FileHeader,
    /// When its recording began, on the clock of its [`Trace`](super::Trace).
    pub start: u64,
    /// The time of its last item. It is known after a replay.
    pub end: u64,
    pub facts: Facts,
    /// The file is shorter than its header says.
    pub truncated: bool,
    /// The file holds records that its headers do not count. It is known after a replay.
    pub has_uncounted: bool,
    /// How many bytes of records no checksum covers.
    pub unchecked: u64,
    /// Each continues the one before.
    pieces: Vec<Piece>,
    /// The one that a replay is in, when it began, and how many marks came before it.
    current: usize,
    current_start: u64,
    earlier_marks: usize,
}

impl Process {
    /// Reads the headers of the file and of its chunks, and the program's arguments.
    pub fn open(path: &Path, file: impl Source + 'static) -> Result<Self> {
        let piece = Piece::open(path, file)?;
        let mut process = Self {
            path: path.into(),
            header: piece.header,
            start: 0,
            end: 0,
            facts: Facts::default(),
            truncated: piece.truncated,
            has_uncounted: piece.has_uncounted,
            unchecked: piece.unchecked,
            pieces: vec![piece],
            current: 0,
            current_start: 0,
            earlier_marks: 0,
        };
        if process.header.sandboxed_end != 0 {
            process.facts.scan = Some(Scan {
                obstacle: Obstacle::Sandbox as u32,
                flags: process.header.sandboxed_end,
                ..Scan::default()
            });
        }
        // The arguments come before the first item.
        let first = process.lanes(0).next();
        if let Some(mut lane) = first {
            process.next(&mut lane, &mut Catalog::default(), &|_| ())?;
        }
        Ok(process)
    }

    /// Whether the recording goes on in `next`.
    pub fn is_continued_by(&self, next: &Self) -> bool {
        let (last, next) = (&self.pieces[self.pieces.len() - 1].header, &next.header);
        last.is_continued
            && (last.process, last.parent) == (next.process, next.parent)
            && last.piece.checked_add(1) == Some(next.piece)
            && last.monotonic_start < next.monotonic_start
    }

    /// Adds the pieces that [continue](Self::is_continued_by) it.
    pub fn append(&mut self, next: Self) {
        (self.header.state, self.header.is_continued) =
            (next.header.state, next.header.is_continued);
        self.path = next.path;
        self.truncated |= next.truncated;
        self.has_uncounted |= next.has_uncounted;
        self.unchecked += next.unchecked;
        self.pieces.extend(next.pieces);
    }

    /// Closes its files until they are read again. A build leaves more traces than one may have open.
    pub fn close(&mut self) {
        self.pieces.iter_mut().for_each(Piece::close);
    }

    /// The program's name, without its folder.
    pub fn program(&self) -> &str {
        let path = self.facts.command.first().map_or("", String::as_str);
        path.rsplit('/').next().unwrap_or_default()
    }

    pub(super) fn record_bytes(&self) -> u64 {
        let chunks = self.pieces.iter().flat_map(|piece| &piece.lanes).flatten();
        chunks.map(|chunk| u64::from(chunk.header.used)).sum()
    }

    /// Goes back to the start of its first piece.
    pub(super) fn rewind(&mut self) {
        (self.current, self.current_start, self.end) = (0, self.start, self.start);
        (self.facts.marks, self.earlier_marks) = (Vec::new(), 0);
    }

    /// Leaves a piece that has been read, and returns the time at which the next begins, if there is one.
    pub(super) fn advance(&mut self) -> Option<u64> {
        let (first, piece) = (&self.header, &self.pieces[self.current]);
        // Marks are in the ticks of the first.
        for (ticks, _) in self
            .facts
            .marks
            .iter_mut()
            .skip(self.earlier_marks)
            .filter(|_| self.current > 0)
        {
            let time =
                (self.current_start - self.start).saturating_add(piece.header.nanoseconds(*ticks));
            let converted = u128::from(time) * 1_000_000 / u128::from(first.tick_length);
            *ticks = converted.try_into().unwrap_or(u64::MAX);
        }
        let later =
            self.pieces.get(self.current + 1)?.header.monotonic_start - first.monotonic_start;
        self.pieces[self.current].close();
        // A thread may have finished an event in the last piece after the next began.
        self.current_start = self.start.saturating_add(later).max(self.end);
        (self.current, self.earlier_marks) = (self.current + 1, self.facts.marks.len());
        Some(self.current_start)
    }

    /// The file that a replay is in.
    pub(super) fn current_path(&self) -> &Path {
        &self.pieces[self.current].path
    }

    /// The lanes of that file, at their start. Their items will name the process by `index`.
    pub(super) fn lanes(&self, index: usize) -> impl Iterator<Item = Lane> {
        let lanes = self.pieces[self.current].lanes.iter();
        lanes.map(move |chunks| Lane::new(chunks.clone(), index as u32, self.current_start))
    }

    /// The next item of one of its lanes.
    #[inline(always)]
    pub(super) fn next(
        &mut self,
        lane: &mut Lane,
        catalog: &mut Catalog,
        progress: &dyn Fn(u64),
    ) -> Result<Option<Item>> {
        let piece = &mut self.pieces[self.current];
        loop {
            let item = lane.next(&piece.header, catalog, &mut self.facts);
            if let Some(item) = item.map_err(explain)? {
                return Ok(Some(item));
            }
            let was_closed = piece.is_closed();
            self.has_uncounted |= lane.leave_chunk(piece.file()?)?;
            let loaded = lane.refill(piece.file()?)?;
            // More processes may run at once than one may have files open.
            if was_closed {
                piece.close();
            }
            match loaded {
                Some(bytes) => progress(bytes),
                None => return Ok(None),
            }
        }
    }
}
