//! The trace file, handed out in chunks that are mapped for writing.
//!
//! Invariant: whenever the process dies, the file is a valid trace of every finished record. So a
//! chunk's header is written before the file header counts it, and a record before its chunk does.

use core::ptr::NonNull;
use core::slice;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};

use tapmalloc_trace::{ChunkHeader, FileHeader, State};

use super::LANES;
use super::name::Path;
use crate::event::Kind;
use crate::hub;
use crate::os::file::{self, Failure, File};
use crate::os::memory::{self, PageRange};
use crate::sync::Lock;

pub(super) struct Output {
    /// Changed under `chunks`.
    descriptor: AtomicI64,
    identity: Option<(u64, u64)>,
    /// The file's first page.
    header: NonNull<u8>,
    /// Each lane's chunk. It is held with signals blocked, and while the file grows.
    chunks: Lock<[Option<PageRange>; LANES]>,
}

impl Output {
    /// Starts the new, empty `file` with `header`.
    pub(super) fn new(file: File, mut header: FileHeader) -> Result<Self, Failure> {
        let (file, page) = (file.out_of_the_way(), memory::page_size());
        (header.first_chunk, header.file_length) = (page as u32, page as u64);
        let start = reserve_and_map(file, 0, page)
            .inspect_err(|_| file.close())?
            .start;
        // SAFETY: the mapping is new, and longer than a header.
        unsafe { start.cast().write(header.to_bytes()) };
        Ok(Self {
            descriptor: file.0.into(),
            identity: file.identity(),
            header: start,
            chunks: Lock::new([None; LANES]),
        })
    }

    pub(super) fn set_tick_length(&self, femtoseconds: u64) {
        self.field(FileHeader::TICK_LENGTH_OFFSET)
            .store(femtoseconds, Relaxed);
    }

    pub(super) fn set_state(&self, state: State) {
        self.field(FileHeader::STATE_OFFSET)
            .fetch_max(state as u64, Relaxed);
    }

    /// Adds a chunk to the file, which is at `path` if the program has closed our descriptor.
    ///
    /// # Safety
    /// Signals are blocked, and the lane's last chunk is not used again.
    pub(super) unsafe fn append(&self, header: ChunkHeader, path: &Path) -> Result<Chunk, Failure> {
        let mut chunks = self.chunks.lock();
        let file = self.file().map_or_else(|| self.reopen(path), Ok)?;
        let end = self.field(FileHeader::FILE_LENGTH_OFFSET);
        let range = reserve_and_map(file, end.load(Relaxed), header.length as usize)?;
        // SAFETY: the mapping is new, and longer than a header.
        unsafe { range.start.cast().write(header.to_bytes()) };
        end.fetch_add(header.length.into(), Release);
        let last = chunks[usize::from(header.lane) % LANES].replace(range);
        drop(chunks);
        if let Some(last) = last {
            // SAFETY: the caller's promise.
            let unmap = || unsafe { memory::unmap(last) };
            hub::quietly(Kind::MUNMAP, last.address(), last.length, unmap);
        }
        Ok(Chunk {
            start: Some(range.start),
            length: range.length,
            used: 0,
        })
    }

    /// For a fork of a process with one thread: what it still writes no longer reaches the file.
    pub(super) fn detach(&self) {
        let (start, length) = (self.header, memory::page_size());
        let chunks = self.chunks.lock();
        for &range in chunks
            .iter()
            .flatten()
            .chain([&PageRange { start, length }])
        {
            // SAFETY: these mappings are ours, and nothing is decided by what they hold.
            let cover = || unsafe { file::cover(range) };
            hub::quietly(Kind::MMAP, range.address(), range.length, cover);
        }
    }

    /// For a fork, which has a file of its own.
    pub(super) fn close(&self) {
        if let Some(file) = self.file() {
            file.close();
        }
    }

    /// The descriptor, unless the program has closed it or put something else in its place.
    fn file(&self) -> Option<File> {
        Some(File(self.descriptor.load(Relaxed))).filter(|file| file.identity() == self.identity)
    }

    fn reopen(&self, path: &Path) -> Result<File, Failure> {
        let file = File::open(path.as_c_str(), libc::O_RDWR)?.out_of_the_way();
        if file.identity() != self.identity {
            file.close();
            return Err(Failure(libc::ESTALE));
        }
        self.descriptor.store(file.0, Relaxed);
        Ok(file)
    }

    fn field(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the page stays mapped, and the offset is that of an aligned word in it.
        unsafe { self.header.add(offset).cast().as_ref() }
    }
}

fn reserve_and_map(file: File, offset: u64, length: usize) -> Result<PageRange, Failure> {
    file.reserve(offset, length as u64)?;
    let start = hub::quietly(Kind::MMAP, 0, length, || file.map(offset, length))?;
    let range = PageRange { start, length };
    // One call is cheaper than a fault for each page, and where it fails the faults still work.
    let _ = hub::quietly(Kind::MADVISE, range.address(), length, || {
        memory::populate(range)
    });
    Ok(range)
}

/// The chunk that a lane is filling. Zeros are none, which has no room.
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
