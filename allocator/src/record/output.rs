//! The trace file, handed out in chunks that are mapped for writing.
//!
//! Invariant: whenever the process dies, the file is a valid trace of every finished record. So a
//! chunk's header is written before the file header counts it, and a record before its chunk does.
//!
//! Under a size limit, the lane that finds the file full begins the next piece, and waits for nobody.
//! Other lanes may finish an event in the chunk that they have, but get no more of the old piece.

use core::cell::UnsafeCell;
use core::fmt;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use tapmalloc_trace::{ChunkHeader, FileHeader, State};

use super::chunk::Chunk;
use super::name::Path;
use super::shield;
use super::trace_file::{TRUNCATED, TraceFile};
use crate::os::clock::{self, Clock};
use crate::os::file::Failure;
use crate::os::{line, memory, raw, signals};
use crate::sync::Turn;

/// The words of the file's header that never change within a piece.
const FIXED: usize = FileHeader::TICK_LENGTH_OFFSET / 8;

/// Zeros are valid, and must be [created](Self::create).
pub(super) struct Output {
    file: TraceFile,
    /// The file's first page. The next piece's takes its place.
    page: Option<NonNull<u8>>,
    fixed: [AtomicU64; FIXED],
    clock: Clock,
    /// The number of the current piece, and the clock at its start unless it is the first.
    piece: AtomicU32,
    piece_start: AtomicU64,
    stopped: AtomicBool,
    /// It is held with signals blocked, and while the file grows.
    turn: Turn,
    /// What the page should hold. Nothing is decided by the page, which anyone may write.
    header: UnsafeCell<FileHeader>,
}

impl Output {
    /// Creates this process's trace, named after `given`.
    pub(super) fn create(
        &mut self,
        given: &Path,
        clock: Clock,
        mut header: FileHeader,
    ) -> Result<(), Failure> {
        let (is_fork, length) = (header.flags & FileHeader::FORKED != 0, memory::page_size());
        (header.first_chunk, header.file_length) = (length as u32, length as u64);
        let page = self.file.create(given, is_fork, length)?;
        let bytes = header.to_bytes();
        // SAFETY: the mapping is new and longer than a header, and the slot has had none.
        unsafe {
            shield::replace(shield::HEADER_SLOT, page.addr().get(), length);
            shield::unblocked(|| page.cast().write_volatile(bytes));
        }
        // A piece's disk space must be free once it is deleted, and pieces are never taken for a whole run.
        if !is_fork && !super::pieces::Limit::configured().is_set() {
            super::descendants::count_in(page.addr().get());
        }
        self.expect(&header);
        (self.page, self.clock, *self.header.get_mut()) = (Some(page), clock, header);
        Ok(())
    }

    /// Notes what the file's first bytes are to be from now on.
    fn expect(&self, header: &FileHeader) {
        for (word, &bytes) in self.fixed.iter().zip(header.to_bytes().as_chunks().0) {
            word.store(u64::from_ne_bytes(bytes), Relaxed);
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.file.path
    }

    /// The number of the piece that is being written.
    #[inline(always)]
    pub(super) fn piece(&self) -> u32 {
        self.piece.load(Acquire)
    }

    /// The clock at the start of the last [piece](Self::piece) that the caller saw, or of a later one.
    pub(super) fn piece_start(&self) -> u64 {
        self.piece_start.load(Relaxed)
    }

    /// Whether the recording goes on. It stops here if the file is no longer the trace. The
    /// [`shield`] is up.
    pub(super) fn is_running(&self) -> bool {
        if !self.stopped.load(Relaxed) && !self.is_intact() {
            // Without the turn, it may have seen the next piece's header go in.
            let mut is_intact = false;
            self.change(&mut |_| is_intact = self.is_intact());
            if !is_intact {
                self.fail(TRUNCATED);
            }
        }
        !self.stopped.load(Relaxed)
    }

    fn is_intact(&self) -> bool {
        self.has_header() && !shield::has_faulted()
    }

    fn has_header(&self) -> bool {
        // SAFETY: the page stays mapped, and any bytes are valid.
        let read = |page: NonNull<u8>| unsafe { page.cast::<[u64; FIXED]>().read_volatile() };
        let ours = self.fixed.iter().map(|word| word.load(Relaxed));
        self.page.is_some_and(|page| ours.eq(read(page)))
    }

    pub(super) fn set_tick_length(&self, femtoseconds: u64) {
        self.change(&mut |header| header.tick_length = femtoseconds);
    }

    pub(super) fn set_state(&self, state: State) {
        self.change(&mut |header| {
            if state as u64 > header.state as u64 {
                header.state = state;
            }
        });
    }

    /// Notes the end of a process that may make no system call, with the `flags` of a scan.
    pub(super) fn end_sandboxed(&self, flags: u32) {
        if let Some(page) = self.page.filter(|_| self.has_header()) {
            // SAFETY: the page stays mapped, and the offset is that of an aligned word in it.
            let word = unsafe {
                page.add(FileHeader::SANDBOXED_END_OFFSET)
                    .cast::<AtomicU32>()
                    .as_ref()
            };
            word.store(flags, Release);
        }
    }

    /// Lets `work` change one field of the header, and stores it.
    #[inline(never)]
    fn change(&self, work: &mut dyn FnMut(&mut FileHeader)) {
        let mut change = || {
            // SAFETY: this thread holds the turn, and no signal handler can come between.
            let header = unsafe { &mut *self.header.get() };
            work(header);
            self.store(header);
        };
        signals::all_blocked(|| self.turn.take(|| shield::unblocked(&mut change)));
    }

    /// Stores the changed field between two checksums. The first holds from the moment of that store,
    /// and the second until it.
    fn store(&self, header: &FileHeader) {
        let Some(page) = self.page.filter(|_| self.has_header()) else {
            return;
        };
        let [first, second] = FileHeader::CHECKSUM_OFFSETS;
        // SAFETY: the page stays mapped, and each offset is that of an aligned word in it.
        unsafe {
            let half = |offset| page.add(offset).cast::<AtomicU32>().as_ref();
            let word = |offset| page.add(offset).cast::<AtomicU64>().as_ref();
            if header.is_continued {
                half(FileHeader::CONTINUED_OFFSET).store(FileHeader::CONTINUED, Release);
            }
            half(first).store(header.checksum(), Release);
            word(FileHeader::TICK_LENGTH_OFFSET).store(header.tick_length, Release);
            word(FileHeader::FILE_LENGTH_OFFSET).store(header.file_length, Release);
            word(FileHeader::STATE_OFFSET).store(header.state as u64, Release);
            half(second).store(header.checksum(), Release);
        }
    }

    /// Adds a chunk to `piece`, unless the recording has stopped or is now in a later one.
    ///
    /// # Safety
    /// The lane's last chunk is not used again.
    pub(super) unsafe fn append(&self, chunk: ChunkHeader, piece: u32) -> Option<Chunk> {
        let (length, mut result, mut next) = (chunk.length as usize, Ok(None), Ok(()));
        self.change(&mut |header| {
            if self.stopped.load(Relaxed) || header.piece != piece {
                return;
            }
            result = match self.is_intact() {
                true => self.file.append(header.file_length, length).map(Some),
                false => Err(TRUNCATED),
            };
            let has_chunks = header.file_length > header.first_chunk.into();
            if has_chunks && result.is_err_and(|it| self.file.is_cured_by_next_piece(it)) {
                // SAFETY: this thread holds the turn.
                (result, next) = (Ok(None), unsafe { self.begin_piece(header) });
            }
            if let Ok(Some(start)) = result {
                let (address, populate) = (start.addr().get(), libc::MADV_POPULATE_WRITE as usize);
                // SAFETY: the mapping is new and longer than a header, and the caller has let go of
                // the lane's last one.
                unsafe {
                    shield::replace(chunk.lane.into(), address, length);
                    // One call is cheaper than a fault for each page. Where it fails, those work.
                    _ = raw::call(libc::SYS_madvise, [address, length, populate]);
                    start.cast().write_volatile(chunk.to_bytes());
                }
                header.file_length += length as u64;
            }
        });
        if let Err(failure) = next {
            self.stop(&format_args!("its next piece cannot begin: {failure}"));
        }
        let start = result.inspect_err(|&failure| self.fail(failure)).ok()??;
        // SAFETY: the chunk has its header, and stays mapped until the lane lets go of it.
        Some(unsafe { Chunk::new(start, length) })
    }

    /// Ends the piece of `header`, which becomes that of the next.
    ///
    /// # Safety
    /// The caller holds the turn.
    #[cold]
    #[inline(never)]
    unsafe fn begin_piece(&self, header: &mut FileHeader) -> Result<(), Failure> {
        let (mut next, (start, monotonic_start)) = (*header, self.clock.with_monotonic());
        (next.piece, next.file_length) = (header.piece.saturating_add(1), next.first_chunk.into());
        (next.monotonic_start, next.unix_start) =
            (monotonic_start, clock::nanoseconds(libc::CLOCK_REALTIME));
        // SAFETY: only the holder of the turn appends.
        let page = unsafe { self.file.begin_piece(&next) }?;
        (header.state, header.is_continued) = (State::Stopped, true);
        self.store(header);

        // Threads that look at the header meanwhile find one page or the other.
        let (length, flags) = (
            next.first_chunk as usize,
            libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED,
        );
        let place = self.page.ok_or(TRUNCATED)?.addr().get();
        let arguments = [page.addr().get(), length, length, flags as usize, place];
        // SAFETY: both pages are ours, and the one that is replaced is only ever read as a header.
        unsafe { raw::call(libc::SYS_mremap, arguments) }.map_err(Failure)?;
        *header = next;
        self.expect(header);
        self.piece_start.store(start, Relaxed);
        self.piece.store(header.piece, Release);
        Ok(())
    }

    #[cold]
    pub(super) fn fail(&self, failure: Failure) {
        match failure {
            TRUNCATED => self.stop_with(format_args!(
                "the file was truncated or overwritten, or its disk has failed. The program goes on."
            )),
            _ => self.stop(&failure),
        }
    }

    /// Ends the recording early. Events that are under way may still be written.
    #[cold]
    pub(super) fn stop(&self, reason: &dyn fmt::Display) {
        self.stop_with(format_args!(
            "{reason}. The trace so far is readable, and the program goes on."
        ));
    }

    fn stop_with(&self, explanation: fmt::Arguments<'_>) {
        if !self.stopped.swap(true, Relaxed) {
            self.set_state(State::Stopped);
            let path = &self.file.path;
            line::report(format_args!(
                "recording to {path} has stopped: {explanation}"
            ));
        }
    }

    /// For a fork. If a signal handler made it, the child may go back into an event that the parent
    /// has long since written. This takes no lock, since its holder may not have come along.
    pub(super) fn detach(&self) {
        self.stopped.store(true, Relaxed);
        shield::detach();
        self.file.close();
    }
}
