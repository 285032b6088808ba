//! The event as handlers get it. The C header is generated from this file, and two copies of the
//! crate pass the record to each other, so fields are only ever appended.

use core::ffi::c_void;
use core::ptr;

use super::{Flags, Kind};

/// Something that happens to memory. A field that the kind has no use for is zero.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[repr(C)]
pub struct Event {
    /// Exactly one kind.
    pub kind: Kind,
    /// The start of the range or block, or a call's address argument.
    pub address: *mut c_void,
    /// The bytes in the range, the size asked of the heap (for `FREE`, the usable size), or a
    /// call's length argument.
    pub size: usize,
    /// What else there is to know.
    pub flags: Flags,
    /// `VM_MAPPED` and `VM_UNMAPPED`: the kind of call behind it, if there is one.
    pub cause: Kind,
    /// Calls: the return value, be it a pointer or a number; -1 for a failure.
    pub result: isize,
    /// Calls: the `errno` of one that failed.
    pub error: i32,
    /// Blocks: the number of the arena that serves the calling thread.
    pub arena: u32,
    /// `REALLOC`: where the block was.
    pub old_address: *mut c_void,
    /// `MREMAP`: the target, with `MREMAP_FIXED`.
    pub new_address: *mut c_void,
    /// `MREMAP`: the new length.
    pub new_size: usize,
    /// `SBRK`: how far the break moves.
    pub increment: isize,
    /// `MMAP`: the offset in the file.
    pub offset: i64,
    /// `MMAP`: the `PROT_` bits.
    pub protection: i32,
    /// `MMAP`, `MREMAP` and `SHMAT`: the flags argument. `MADVISE`: the advice.
    pub options: i32,
    /// `MMAP`: the file descriptor. `SHMAT`: the segment's id.
    pub descriptor: i32,
    /// `MEM_TYPE_ALLOC` and `MEM_TYPE_FREE`: the number of the memory's type.
    pub memory_type: u32,
    /// `MEM_TYPE_ALLOC` and `MEM_TYPE_FREE`: which device of that type, or -1 if that is not known.
    pub device: i32,
}

impl Event {
    /// An event of `kind` about `size` bytes at `address`.
    #[inline]
    pub const fn new(kind: Kind, address: *mut c_void, size: usize) -> Self {
        Self {
            kind,
            address,
            size,
            flags: Flags::NONE,
            cause: Kind::NONE,
            result: 0,
            error: 0,
            arena: 0,
            old_address: ptr::null_mut(),
            new_address: ptr::null_mut(),
            new_size: 0,
            increment: 0,
            offset: 0,
            protection: 0,
            options: 0,
            descriptor: 0,
            memory_type: 0,
            device: 0,
        }
    }

    /// Gives a call its outcome. Done before the call, it takes the call's place.
    #[inline]
    pub fn supply_result(&mut self, result: isize, error: i32) {
        (self.result, self.error) = (result, error);
        self.flags = self.flags | Flags::DONE;
    }

    #[inline]
    pub(crate) const fn with(mut self, flags: Flags) -> Self {
        self.flags = self.flags.union(flags);
        self
    }
}
