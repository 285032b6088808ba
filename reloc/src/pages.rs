//! Makes an object's pages writable for a moment.
//!
//! Rights are only ever added, so other threads can go on reading and running the pages. The
//! caller holds the loader's list, which keeps two windows (of any copy of this crate) apart.
#![allow(unsafe_code)]

use core::ops::Range;

use crate::{Error, Object, arch, sys};

/// Pages that can be written until this is dropped.
pub struct Window {
    pages: Range<usize>,
    /// The protection to go back to, unless the pages were writable anyway.
    former: Option<i32>,
}

impl Window {
    /// Opens `range`, which lies within one segment, and within one page if that is a data segment.
    pub fn open(object: &Object, range: Range<usize>) -> Result<Self, Error> {
        let address = range.start;
        let segment = object.segment_at(address);
        let protection = segment.ok_or(Error::NoObject { address })?.protection;
        let pages = sys::pages_of(range);
        // Headers do not tell about data: another hooker may have left RELRO open, and a program
        // may have closed its own tables.
        if protection & libc::PROT_WRITE != 0
            && sys::is_writable(address).unwrap_or_else(|| !is_relro(object, address))
        {
            return Ok(Self {
                pages,
                former: None,
            });
        }
        let mut former = protection & !libc::PROT_WRITE;
        if former & libc::PROT_EXEC != 0 {
            former |= arch::extra_code_protection(object.base(), object.headers());
        }
        // SAFETY: a right is added, and none taken away.
        unsafe { sys::protect(&pages, former | libc::PROT_WRITE) }?;
        let former = Some(former);
        Ok(Self { pages, former })
    }

    pub fn covers(&self, address: usize) -> bool {
        self.pages.contains(&address)
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        if let Some(former) = self.former {
            // SAFETY: the pages had this protection before. Were the kernel to refuse, they would
            // merely stay writable.
            let _ = unsafe { sys::protect(&self.pages, former) };
        }
    }
}

/// The loader rounds both ends of RELRO down.
fn is_relro(object: &Object, address: usize) -> bool {
    let page = |address| address & !(sys::page_size() - 1);
    let relro = object.header(libc::PT_GNU_RELRO).unwrap_or(0..0);
    (page(relro.start)..page(relro.end)).contains(&address)
}
