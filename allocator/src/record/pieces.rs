//! The files of a trace that has a size limit.
//!
//! The piece that is being written always has the trace's own name. The next is created under the name
//! that the full one is to get, and the two are exchanged. So no file is overwritten, and whoever opens
//! the trace finds one. Only files that this process wrote are deleted.

use core::ptr::NonNull;

use tapmalloc_trace::FileHeader;

use super::name::Path;
use crate::config::Key;
use crate::os::file::{self, Failure, File, Identity};
use crate::os::{isolated, memory, names, raw};

const USUALLY_KEPT: usize = 4;
const MOST_KEPT: usize = 1000;
/// Room for the header, and for an event with the deepest stack and its modules.
const LEAST_PAGES: usize = 16;

/// How much disk a process's trace may take.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    /// The bytes of one piece, in whole pages.
    pub(super) size: u64,
    keep: usize,
}

impl Limit {
    pub(super) fn configured() -> Self {
        let page = memory::page_size();
        let size = Key::RecordMaxSize.get().filter(|&size| size != 0);
        Self {
            size: size.map_or(u64::MAX, |size| {
                ((size / page).max(LEAST_PAGES) * page) as u64
            }),
            keep: Key::RecordKeep
                .get()
                .unwrap_or(USUALLY_KEPT)
                .clamp(1, MOST_KEPT),
        }
    }

    pub(super) fn is_set(self) -> bool {
        self.size != u64::MAX
    }
}

/// A new piece: its first page, mapped, and its file.
pub(super) type Piece = (NonNull<u8>, Identity);

/// Zeros are a trace with no finished piece.
pub(super) struct Pieces {
    /// The number in the last name that was tried. It passes over the files of an earlier run.
    number: u32,
    finished: usize,
    /// A ring of the latest finished pieces, each with the number in its name.
    kept: [(u32, Identity); MOST_KEPT],
    /// Room for two paths, since the stack may be small.
    names: [Path; 2],
}

impl Pieces {
    /// Puts a file that starts with `header` in the place of `full`, which was at `trace`.
    pub(super) fn begin_next(
        &mut self,
        (trace, full): (&Path, Identity),
        header: &FileHeader,
        limit: Limit,
    ) -> Result<Piece, Failure> {
        isolated::run(None, |_| match file::identity_at(trace.as_c_str()) {
            Ok(found) if found == full => {
                let piece = self.exchange(trace, header)?;
                self.retire(trace, full, limit.keep);
                Ok(piece)
            }
            Ok(_) => Err(Failure(libc::ESTALE)),
            // Someone has moved or deleted the full piece.
            Err(Failure(libc::ENOENT)) => create(trace, header),
            Err(failure) => Err(failure),
        })
    }

    fn exchange(&mut self, trace: &Path, header: &FileHeader) -> Result<Piece, Failure> {
        let [name, spare] = &mut self.names;
        spare.beside(trace, format_args!("{}.moving", header.process))?;
        let piece = loop {
            self.number = self.number.wrapping_add(1);
            name.of_piece(trace, self.number)?;
            match create(name, header) {
                Err(Failure(libc::EEXIST)) => {}
                result => break result?,
            }
        };
        names::exchange(trace.as_c_str(), name.as_c_str(), spare.as_c_str()).inspect_err(|_| {
            remove_if_ours(name, piece.1);
            // SAFETY: the page came from `raw::map`, and was never handed out.
            unsafe { raw::unmap(piece.0.addr().get(), header.first_chunk as usize) };
        })?;
        Ok(piece)
    }

    /// Counts the piece that has just got its name, and deletes the one that is then too many.
    fn retire(&mut self, trace: &Path, full: Identity, keep: usize) {
        self.kept[self.finished % MOST_KEPT] = (self.number, full);
        self.finished += 1;
        if let Some(oldest) = self.finished.checked_sub(keep) {
            let ((number, identity), name) = (self.kept[oldest % MOST_KEPT], &mut self.names[0]);
            if name.of_piece(trace, number).is_ok() {
                remove_if_ours(name, identity);
            }
        }
    }
}

fn remove_if_ours(path: &Path, identity: Identity) {
    if file::identity_at(path.as_c_str()) == Ok(identity) {
        names::remove(path.as_c_str());
    }
}

/// A trace with no chunks. It leaves no file behind if it fails.
fn create(path: &Path, header: &FileHeader) -> Result<Piece, Failure> {
    let fill = |file: File| {
        let length = header.first_chunk as usize;
        file.reserve(0, length)?;
        file.write_start(&header.to_bytes())?;
        Ok((file.map(0, length)?, file.identity().unwrap_or_default()))
    };
    let file = names::create(path.as_c_str())?;
    let piece = fill(file);
    file.close();
    piece.inspect_err(|_| names::remove(path.as_c_str()))
}
