//! What the planners read and what they produce.
#![allow(unsafe_code)]

use crate::Object;

/// A function's code, for as long as its object is lent.
pub struct Function<'a> {
    pub entry: usize,
    /// Zero if unknown.
    pub size: usize,
    segment_start: usize,
    segment: &'a [u8],
}

impl<'a> Function<'a> {
    pub fn new(object: &'a Object, entry: usize, size: usize) -> Option<Self> {
        let access = libc::PROT_READ | libc::PROT_EXEC;
        let segment = object.segment_at(entry);
        let range = segment.filter(|it| it.protection & access == access)?.range;
        // SAFETY: the segment is readable, and code changes only under the lock that lends `object`.
        let segment = unsafe { core::slice::from_raw_parts(range.start as *const u8, range.len()) };
        Some(Self {
            entry,
            size,
            segment_start: range.start,
            segment,
        })
    }

    /// The code from `address` on; empty outside the function's segment.
    pub fn at(&self, address: usize) -> &'a [u8] {
        let offset = address.wrapping_sub(self.segment_start);
        self.segment.get(offset..).unwrap_or_default()
    }

    /// An edit that puts `new`, of at most eight bytes, at `address`.
    pub fn edit(&self, address: usize, new: &[u8]) -> Option<Edit> {
        let old = self.at(address).get(..new.len())?;
        Some(Edit {
            address,
            length: new.len(),
            old: pack(old),
            new: pack(new),
        })
    }
}

fn pack(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rfold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// A change to a few bytes of code, which are packed lowest first.
#[derive(Clone, Copy)]
pub struct Edit {
    pub address: usize,
    pub length: usize,
    pub old: u64,
    pub new: u64,
}

impl Edit {
    pub fn reversed(self) -> Self {
        Self {
            old: self.new,
            new: self.old,
            ..self
        }
    }

    /// Whether `bytes` are those from before the edit or after it.
    pub fn knows(self, bytes: u64) -> bool {
        bytes == self.old || bytes == self.new
    }

    /// # Safety
    /// The bytes are mapped.
    pub unsafe fn read(self) -> u64 {
        // SAFETY: the edit's bytes are mapped.
        pack(unsafe { core::slice::from_raw_parts(self.address as *const u8, self.length) })
    }
}

/// One function's patch. It lives beside the trampoline.
#[derive(Clone, Copy)]
pub struct Record {
    pub function: usize,
    pub trampoline: usize,
    /// A jump to the stub, placed in padding, for a site that has room for a short jump only.
    pub relay: Option<Edit>,
    pub site: Edit,
    /// Whether the site spans several instructions, between which another thread could be.
    pub needs_one_thread: bool,
}

impl Record {
    /// In the order in which they must be made.
    pub fn edits(&self) -> impl Iterator<Item = Edit> {
        self.relay.into_iter().chain([self.site])
    }
}
