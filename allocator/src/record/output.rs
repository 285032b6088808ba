//! The trace file, handed out in chunks that are mapped for writing.
//!
//! Invariant: whenever the process dies, the file is a valid trace of every finished record. So a
//! chunk's header is written before the file header counts it, and a record before its chunk does.

use core::cell::UnsafeCell;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use core::{fmt, slice};

use tapmalloc_trace::{ChunkHeader, FileHeader, State};

use super::name::Path;
use super::shield;
use super::trace_file::{TRUNCATED, TraceFile};
use crate::os::file::Failure;
use crate::os::{line, memory, raw, signals};
use crate::sync::Turn;

/// The part of the file's header that never changes.
type Fixed = [u8; FileHeader::TICK_LENGTH_OFFSET];

/// Zeros are valid, and must be [created](Self::create).
pub(super) struct Output {
    file: TraceFile,
    /// The file's first page.
    page: Option<NonNull<u8>>,
    fixed: Fixed,
    stopped: AtomicBool,
    /// It is held with signals blocked, and while the file grows.
    turn: Turn,
    /// What the page should hold. Nothing is decided by the page, which anyone may write.
    header: UnsafeCell<FileHeader>,
}

impl Output {
    /// Creates this process's trace, named after `given`.
    pub(super) fn create(&mut self, given: &Path, mut header: FileHeader) -> Result<(), Failure> {
        let (is_fork, length) = (header.flags & FileHeader::FORKED != 0, memory::page_size());
        (header.first_chunk, header.file_length) = (length as u32, length as u64);
        let page = self.file.create(given, is_fork, length)?;
        let bytes = header.to_bytes();
        // SAFETY: the mapping is new and longer than a header, and the slot has had none.
        unsafe {
            shield::replace(shield::HEADER_SLOT, page.addr().get(), length);
            shield::unblocked(|| page.cast().write_volatile(bytes));
        }
        self.fixed = *bytes.first_chunk().unwrap_or(&self.fixed);
        (self.page, *self.header.get_mut()) = (Some(page), header);
        Ok(())
    }

    /// Whether the recording goes on. It stops here if the file is no longer the trace. The
    /// [`shield`] is up.
    pub(super) fn is_running(&self) -> bool {
        if !self.stopped.load(Relaxed) && (!self.has_header() || shield::has_faulted()) {
            self.fail(TRUNCATED);
        }
        !self.stopped.load(Relaxed)
    }

    fn has_header(&self) -> bool {
        // SAFETY: the page stays mapped, and any bytes are valid.
        let read = |page: NonNull<u8>| unsafe { page.cast::<[u64; 8]>().read_volatile() };
        let ours = self
            .fixed
            .as_chunks()
            .0
            .iter()
            .map(|&it| u64::from_ne_bytes(it));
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

    /// Lets `work` change one field of the header, and stores it between two checksums. The first
    /// holds from the moment of that store, and the second until it.
    #[inline(never)]
    fn change(&self, work: &mut dyn FnMut(&mut FileHeader)) {
        let mut change = || {
            // SAFETY: this thread holds the turn, and no signal handler can come between.
            let header = unsafe { &mut *self.header.get() };
            work(header);
            let Some(page) = self.page.filter(|_| self.has_header()) else {
                return;
            };
            let [first, second] = FileHeader::CHECKSUM_OFFSETS;
            // SAFETY: the page stays mapped, and each offset is that of an aligned word in it.
            unsafe {
                let half = |offset| page.add(offset).cast::<AtomicU32>().as_ref();
                let word = |offset| page.add(offset).cast::<AtomicU64>().as_ref();
                half(first).store(header.checksum(), Release);
                word(FileHeader::TICK_LENGTH_OFFSET).store(header.tick_length, Release);
                word(FileHeader::FILE_LENGTH_OFFSET).store(header.file_length, Release);
                word(FileHeader::STATE_OFFSET).store(header.state as u64, Release);
                half(second).store(header.checksum(), Release);
            }
        };
        signals::all_blocked(|| self.turn.take(|| shield::unblocked(&mut change)));
    }

    /// Adds a chunk to the file, unless the recording has stopped.
    ///
    /// # Safety
    /// The lane's last chunk is not used again.
    pub(super) unsafe fn append(&self, chunk: ChunkHeader) -> Option<Chunk> {
        let (length, mut result) = (chunk.length as usize, Ok(None));
        self.change(&mut |header| {
            if self.stopped.load(Relaxed) {
                return;
            }
            result = match self.has_header() && !shield::has_faulted() {
                true => self.file.append(header.file_length, length).map(Some),
                false => Err(TRUNCATED),
            };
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
        let start = result.inspect_err(|&failure| self.fail(failure)).ok()??;
        Some(Chunk {
            start: Some(start),
            length,
            used: 0,
        })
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

/// The chunk that a lane is filling. Zeros are none, which has no room.
///
/// Its methods touch the file's mapping, so the [`shield`] must be up.
#[derive(Default)]
pub(super) struct Chunk {
    start: Option<NonNull<u8>>,
    length: usize,
    used: usize,
}

impl Chunk {
    /// Lets `encode` put one record in the free space, and then counts it. False if it does not.
    #[inline(always)]
    pub(super) fn write(&mut self, encode: impl FnOnce(&mut [u8]) -> Option<usize>) -> bool {
        let Some(start) = self.start else {
            return false;
        };
        let offset = ChunkHeader::LENGTH + self.used;
        // SAFETY: the mapping is this chunk's alone, and `used` never passes its end.
        let free =
            unsafe { slice::from_raw_parts_mut(start.add(offset).as_ptr(), self.length - offset) };
        let Some(length) = encode(free) else {
            return false;
        };
        self.used += length;
        debug_assert!(ChunkHeader::LENGTH + self.used <= self.length);
        // SAFETY: the header has an aligned 32-bit word there.
        let used: &AtomicU32 = unsafe { start.add(ChunkHeader::USED_OFFSET).cast().as_ref() };
        used.store(self.used as u32, Release);
        true
    }

    /// Vouches for the records so far with a checksum.
    pub(super) fn seal(&mut self) {
        let Some(start) = self.start else { return };
        // SAFETY: the records lie within the mapping, and its header has an aligned word there.
        unsafe {
            let records = slice::from_raw_parts(start.add(ChunkHeader::LENGTH).as_ptr(), self.used);
            let seal: &AtomicU64 = start.add(ChunkHeader::SEAL_OFFSET).cast().as_ref();
            seal.store(ChunkHeader::seal_of(records), Release);
        }
    }
}
