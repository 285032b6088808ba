//! Grows the trace without trusting a descriptor that the program can reach.
//!
//! The program may close any descriptor and open a file of its own on that number, at any moment.
//! So each step runs [`isolated`], and checks there that it has the trace. A spare descriptor with
//! a high number is kept for when the path no longer leads to the trace: after a rename, a `chroot`
//! or a change of user. A trace with a size limit has none, since the spare could not be closed safely
//! and would keep a deleted piece on the disk. It begins the next piece instead.

use core::cell::{Cell, UnsafeCell};
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicI32, AtomicUsize};

use tapmalloc_trace::FileHeader;

use super::name::Path;
use super::pieces::{Limit, Pieces};
use super::shield::{pack, unpack};
use crate::os::file::{self, Failure, File, Identity};
use crate::os::isolated::{self, Table};
use crate::os::{memory, process, raw};

const NO_SPARE: i32 = -1;
/// Where each step takes a thread, the file grows by half its length, within these bytes.
const THREADED_STEPS: [u64; 2] = [128 << 10, 2 << 20];
/// Stands for a file that is shorter than we left it.
pub(super) const TRUNCATED: Failure = Failure(libc::ERANGE);
/// Stands for a piece that has reached the size limit.
const FULL: Failure = Failure(libc::EOVERFLOW);

/// Zeros are valid, and must be [created](Self::create).
pub(super) struct TraceFile {
    pub(super) path: Path,
    pub(super) limit: Limit,
    /// That of the current piece. It is used by the one thread that may append.
    identity: Cell<Identity>,
    spare: AtomicI32,
    /// The part of the last step that is mapped and not handed out yet, [packed](pack).
    ahead: AtomicUsize,
    pieces: UnsafeCell<Pieces>,
}

impl TraceFile {
    /// Creates this process's trace, and maps its first `length` bytes.
    pub(super) fn create(
        &mut self,
        given: &Path,
        is_fork: bool,
        length: usize,
    ) -> Result<NonNull<u8>, Failure> {
        *self.spare.get_mut() = NO_SPARE;
        self.limit = Limit::configured();
        let (start, attempt) = isolated::run(None, |table| {
            let (file, attempt) = self.path.create(given, is_fork)?;
            self.identity.set(file.identity().unwrap_or_default());
            let start = grow(file, 0, length);
            match start {
                Ok(_) => self.put_away(file, table),
                Err(_) => file.close(),
            }
            Ok((start?, attempt))
        })?;
        if attempt == 1 && !is_fork {
            self.path.explain(given)?;
        }
        Ok(start)
    }

    /// Maps the `length` bytes at `end`, which is where the last ones ended. One thread at a time may.
    pub(super) fn append(&self, end: u64, length: usize) -> Result<NonNull<u8>, Failure> {
        let room = self.limit.size.saturating_sub(end) as usize;
        if length > room {
            return Err(FULL);
        }
        let (address, mapped) = match self.take_ahead(length) {
            Some(ahead) => ahead,
            None => {
                let step = match process::is_single_threaded() {
                    true => length,
                    false => {
                        length.max((end / 2).clamp(THREADED_STEPS[0], THREADED_STEPS[1]) as usize)
                    }
                };
                let extend = |step| Ok((self.extend(end, step)?.expose_provenance().get(), step));
                // The disk may still have room for the chunk alone.
                extend(step.next_multiple_of(memory::page_size()).min(room))
                    .or_else(|_: Failure| extend(length))?
            }
        };
        self.ahead
            .store(pack(address + length, mapped - length), SeqCst);
        NonNull::new(ptr::with_exposed_provenance_mut(address)).ok_or(Failure(libc::ENOMEM))
    }

    /// Whether another piece would get past this failure to append.
    pub(super) fn is_cured_by_next_piece(&self, failure: Failure) -> bool {
        self.limit.is_set() && matches!(failure, FULL | Failure(libc::ENOENT | libc::EACCES))
    }

    /// Goes on in a new file that starts with `header`, and maps its first page.
    ///
    /// # Safety
    /// No other thread appends or calls this meanwhile.
    pub(super) unsafe fn begin_piece(&self, header: &FileHeader) -> Result<NonNull<u8>, Failure> {
        self.take_ahead(usize::MAX);
        // SAFETY: nothing else uses the pieces, and the caller is alone here.
        let pieces = unsafe { &mut *self.pieces.get() };
        let full = (&self.path, self.identity.get());
        let (page, identity) = pieces.begin_next(full, header, self.limit)?;
        self.identity.set(identity);
        Ok(page)
    }

    /// The address and length of what is mapped ahead, which is unmapped if it has less than `needed`.
    fn take_ahead(&self, needed: usize) -> Option<(usize, usize)> {
        let (address, length) = unpack(self.ahead.swap(0, SeqCst))?;
        if length < needed {
            // SAFETY: these pages came from `raw::map`, and were never handed out.
            unsafe { raw::unmap(address, length) };
        }
        (length >= needed).then_some((address, length))
    }

    fn extend(&self, end: u64, length: usize) -> Result<NonNull<u8>, Failure> {
        let attempt = |keep: Option<i32>| {
            isolated::run(keep, |table| {
                let has_spare = keep.is_some() || table != Table::Private;
                if let Some(spare) = self.spare().filter(|_| has_spare) {
                    return Ok(grow(spare, end, length));
                }
                let file = self.reopen()?;
                let start = grow(file, end, length);
                self.put_away(file, table);
                Ok(start)
            })
        };
        // To bring the spare into a private table, the kernel copies all descriptors below it.
        attempt(None).or_else(|failure| match self.spare.load(Relaxed) {
            NO_SPARE => Err(failure),
            spare => attempt(Some(spare)),
        })?
    }

    /// For a fork, which has a trace of its own.
    pub(super) fn close(&self) {
        self.take_ahead(usize::MAX);
        if self.spare.load(Relaxed) != NO_SPARE {
            isolated::run(None, |table| {
                self.spare()
                    .filter(|_| table == Table::Exclusive)
                    .map(File::close)
            });
            self.spare.store(NO_SPARE, Relaxed);
        }
    }

    /// The spare, unless the program has closed it or put something else in its place.
    fn spare(&self) -> Option<File> {
        Some(File(self.spare.load(Relaxed)))
            .filter(|file| file.identity() == Some(self.identity.get()))
    }

    fn reopen(&self) -> Result<File, Failure> {
        // Merely opening some files has an effect.
        if file::identity_at(self.path.as_c_str())? == self.identity.get() {
            let file = File::open(self.path.as_c_str(), libc::O_RDWR)?;
            if file.identity() == Some(self.identity.get()) {
                return Ok(file);
            }
            file.close();
        }
        Err(Failure(libc::ESTALE))
    }

    /// Closes `file`, and keeps a copy as the spare if the table lasts.
    fn put_away(&self, file: File, table: Table) {
        if table != Table::Private && !self.limit.is_set() {
            let spare = file.high_copy().map_or(NO_SPARE, |copy| copy.0);
            self.spare.store(spare, Relaxed);
        }
        file.close();
    }
}

fn grow(file: File, end: u64, length: usize) -> Result<NonNull<u8>, Failure> {
    if file.status().is_some_and(|status| status.length < end) {
        return Err(TRUNCATED);
    }
    file.reserve(end, length)?;
    file.map(end, length)
}
