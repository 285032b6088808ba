//! A page of new code within a jump's reach of a function. It is writable first and executable
//! afterwards, never both.
#![allow(unsafe_code)]

use core::ops::Range;

use super::record::Record;
use crate::arch::REACH;
use crate::{Error, sys};

/// More than one stub, trampoline and record need.
const ROOM_FOR_ONE: usize = 320;

/// How many places are tried on each side of the function.
const PROBES: usize = 2048;

pub struct Draft {
    page: Range<usize>,
    cursor: usize,
    sealed: bool,
}

impl Draft {
    /// A draft with room near `function`: `current`, or a new one after `current` is sealed.
    pub fn reaching(
        current: &mut Option<Self>,
        function: usize,
    ) -> Result<Option<&mut Self>, Error> {
        let serves = |draft: &Self| {
            draft.page.start.abs_diff(function) < REACH
                && draft.cursor + ROOM_FOR_ONE <= draft.page.end
        };
        if !current.as_ref().is_some_and(serves) {
            current.as_mut().map_or(Ok(()), Self::seal)?;
            // Below comes first: above a program lies its break, and above the libraries the stack.
            let steps = (1..PROBES).map(|step| step * (REACH / PROBES));
            let below = steps
                .clone()
                .map_while(|distance| function.checked_sub(distance));
            let above = steps.map(|distance| function + distance);
            let wishes = [0].into_iter().chain(below).chain(above);
            *current = wishes.filter_map(Self::map).find(serves);
        }
        Ok(current.as_mut())
    }

    fn map(wish: usize) -> Option<Self> {
        let page = sys::map_page(wish)?;
        Some(Self {
            cursor: page.start,
            page,
            sealed: false,
        })
    }

    /// Where the next byte goes.
    pub fn here(&self) -> usize {
        self.cursor
    }

    pub fn push(&mut self, bytes: &[u8]) -> Option<()> {
        (!self.sealed && self.cursor + bytes.len() <= self.page.end).then(|| {
            // SAFETY: the rest of the page is writable and ours alone.
            unsafe { (self.cursor as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
            self.cursor += bytes.len();
        })
    }

    /// Stores `record`. The reference must not be used if the draft is dropped unsealed.
    pub fn keep(&mut self, record: Record) -> Option<&'static Record> {
        self.cursor = self.cursor.next_multiple_of(align_of::<Record>());
        let place = self.cursor as *mut Record;
        self.push(&[0; size_of::<Record>()])?;
        self.cursor = self.cursor.next_multiple_of(16);
        // SAFETY: the place is aligned, and was just reserved.
        unsafe {
            place.write(record);
            place.as_ref()
        }
    }

    /// Makes the page executable, and keeps it for good.
    pub fn seal(&mut self) -> Result<(), Error> {
        // SAFETY: nothing writes the page from now on. The kernel makes the caches agree.
        unsafe { sys::protect(&self.page, libc::PROT_READ | libc::PROT_EXEC) }?;
        self.sealed = true;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.sealed {
            // SAFETY: no jump leads into a page before it is sealed.
            unsafe { sys::unmap(&self.page) };
        }
    }
}
