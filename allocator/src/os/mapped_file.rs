//! Copies a whole file from a mapping of its first page, which works even if it has been deleted.
//!
//! Call all of it within [`isolated::run`](super::isolated::run).

use super::file::{Failure, File};
use super::memory::page_size;
use super::{raw, signals};

/// This much of the file is mapped at a time, so that the program's RSS hardly shows the copy.
const WINDOW: usize = 256 << 10;

/// Our own private mapping of a part of a file.
pub(crate) struct MappedFile {
    address: usize,
    length: usize,
}

impl MappedFile {
    pub(crate) fn of(file: File) -> Result<Self, Failure> {
        let length = page_size();
        let page = raw::map(length, libc::MAP_PRIVATE, file.0, 0).map_err(Failure)?;
        let address = page.expose_provenance().get();
        Ok(Self { address, length })
    }

    /// The file whose first page is mapped at `page`. It takes Linux 5.13.
    ///
    /// The kernel moves the page's contents to the new mapping, and reads them from the file again
    /// for the old one. So this refuses a page that has been written, as by a debugger.
    ///
    /// # Safety
    /// `page` is the start of a mapped page, which nobody unmaps or writes meanwhile.
    pub(crate) unsafe fn behind(page: usize) -> Result<Self, Failure> {
        if !is_unchanged_from_file(page)? {
            return Err(Failure(libc::EINVAL));
        }
        let length = page_size();
        let flags =
            linux_raw_sys::general::MREMAP_DONTUNMAP as usize | libc::MREMAP_MAYMOVE as usize;
        // SAFETY: the old page stays mapped, and goes on holding the file's bytes.
        let address = unsafe { raw::call(libc::SYS_mremap, [page, length, length, flags]) };
        let address = address.map_err(Failure)?;
        Ok(Self { address, length })
    }

    /// Writes all of the file to `target`, padded to whole pages, unless it has more than `limit` bytes.
    pub(crate) fn copy_to(mut self, target: File, limit: usize) -> Result<(), Failure> {
        for _ in 0..=limit / WINDOW {
            self.grow(WINDOW + page_size())?;
            let mut done = 0;
            while done < WINDOW {
                let arguments = [target.0 as usize, self.address + done, WINDOW - done];
                // SAFETY: the range is our mapping. Past the file's end the kernel refuses to read it.
                match signals::harmlessly(|| unsafe { raw::call(libc::SYS_write, arguments) }) {
                    Ok(0) | Err(libc::EFAULT) => return Ok(()),
                    written => done += written.map_err(Failure)?,
                }
            }
            // SAFETY: the pages are ours, and only the one after them is used again.
            unsafe { raw::unmap(self.address, WINDOW) };
            (self.address, self.length) = (self.address + WINDOW, page_size());
        }
        Err(Failure(libc::EFBIG))
    }

    fn grow(&mut self, length: usize) -> Result<(), Failure> {
        let arguments = [
            self.address,
            self.length,
            length,
            libc::MREMAP_MAYMOVE as usize,
        ];
        // SAFETY: the mapping is ours, and nothing points into it.
        self.address = unsafe { raw::call(libc::SYS_mremap, arguments) }.map_err(Failure)?;
        self.length = length;
        Ok(())
    }
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and this is its last use.
        unsafe { raw::unmap(self.address, self.length) };
    }
}

/// Whether `page` is resident, and is the file's own page rather than a private copy.
fn is_unchanged_from_file(page: usize) -> Result<bool, Failure> {
    const PRESENT_AND_OF_FILE: u64 = 1 << 63 | 1 << 61;
    let pages = File::open(c"/proc/thread-self/pagemap", libc::O_RDONLY)?;
    let mut entry = [0; size_of::<u64>()];
    pages.read_at(page / page_size() * entry.len(), &mut entry);
    pages.close();
    Ok(u64::from_ne_bytes(entry) & PRESENT_AND_OF_FILE == PRESENT_AND_OF_FILE)
}
