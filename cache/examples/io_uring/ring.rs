//! io_uring's registered buffers as a [`Registrar`]. They pin pages as an RDMA card does.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::Mutex;
use std::{io, ptr};

use io_uring::{IoUring, opcode, squeue, types};
use tapmalloc_cache::Registrar;

/// A ring, and the unused slots in its table of buffers.
pub struct Ring(Mutex<(IoUring, Vec<u16>)>);

impl Ring {
    pub fn new(slots: u16) -> io::Result<Self> {
        let ring = IoUring::new(2)?;
        ring.submitter().register_buffers_sparse(slots.into())?;
        Ok(Self(Mutex::new((ring, (0..slots).collect()))))
    }

    /// Writes `bytes`, which lie in the buffer at `slot`, to the start of `file`.
    pub fn write(&self, file: &File, bytes: &[u8], slot: u16) -> io::Result<usize> {
        let (file, size) = (types::Fd(file.as_raw_fd()), bytes.len() as u32);
        let write = opcode::WriteFixed::new(file, bytes.as_ptr(), size, slot);
        // SAFETY: the file and the bytes outlive the operation.
        unsafe { self.run(&write.build()) }
    }

    /// # Safety
    /// The operation's buffers and descriptors stay valid during the call.
    pub unsafe fn run(&self, operation: &squeue::Entry) -> io::Result<usize> {
        let ring = &mut self.0.lock().unwrap().0;
        // SAFETY: what the operation refers to is valid until this returns, when it is over.
        unsafe { ring.submission().push(operation) }.expect("an empty queue");
        ring.submit_and_wait(1)?;
        let result = ring.completion().next().expect("a completion").result();
        usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result))
    }
}

fn put(ring: &IoUring, slot: u16, pages: Range<usize>) -> io::Result<()> {
    let buffer = libc::iovec {
        iov_base: ptr::with_exposed_provenance_mut(pages.start),
        iov_len: pages.len(),
    };
    // SAFETY: registering only pins the pages.
    unsafe { (ring.submitter()).register_buffers_update(slot.into(), &[buffer], None) }
}

impl Registrar for Ring {
    type Key = u16;
    type Error = io::Error;

    fn register(&self, pages: Range<usize>) -> io::Result<u16> {
        let (ring, unused) = &mut *self.0.lock().unwrap();
        let slot = unused.pop().ok_or(io::ErrorKind::QuotaExceeded)?;
        put(ring, slot, pages).inspect_err(|_| unused.push(slot))?;
        Ok(slot)
    }

    fn deregister(&self, slot: u16, _pages: Range<usize>) {
        let (ring, unused) = &mut *self.0.lock().unwrap();
        put(ring, slot, 0..0).expect("an empty buffer is always accepted");
        unused.push(slot);
    }
}
