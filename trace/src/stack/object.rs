//! Reads a loaded ELF object through its program headers.
//!
//! An [`Object`] borrows the object's memory, which stays mapped while the calling thread has a
//! frame in it.

use core::ffi::{CStr, c_char};
use core::{ptr, slice};

use libc::{Elf64_Ehdr, Elf64_Phdr, PF_X, PT_GNU_EH_FRAME, PT_LOAD, PT_NOTE};

use crate::bytes::Reader;

const NOTE_BUILD_ID: u32 = 3;

/// Where a module's code lies.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct CodeRange {
    /// The first address.
    pub start: u64,
    /// The address after the last.
    pub end: u64,
    /// The place of `start` in the file.
    pub offset: u64,
}

/// A loaded executable or shared object.
#[derive(Clone, Copy)]
pub(super) struct Object {
    pub bias: u64,
    pub name: *const c_char,
    pub segments: &'static [Elf64_Phdr],
}

impl Object {
    /// # Safety
    ///
    /// The arguments describe a loaded object; `name` is a C string or null.
    pub unsafe fn new(bias: u64, name: *const c_char, headers: u64, count: u64) -> Self {
        let headers = ptr::with_exposed_provenance(headers as usize);
        // SAFETY: a loaded object has that many program headers there, which never change.
        let segments = unsafe { slice::from_raw_parts(headers, count as usize) };
        Self {
            bias,
            name,
            segments,
        }
    }

    /// # Safety
    ///
    /// `start` begins a readable page. If that holds an ELF header, it is that of a loaded object
    /// with this bias and name.
    pub unsafe fn from_header(start: u64, bias: u64, name: *const c_char) -> Option<Self> {
        // SAFETY: the page is readable, and a loaded object's header leads to its program headers.
        unsafe {
            let header = &*ptr::with_exposed_provenance::<Elf64_Ehdr>(start as usize);
            let headers = start.wrapping_add(header.e_phoff);
            (header.e_ident.starts_with(b"\x7fELF"))
                .then(|| Self::new(bias, name, headers, header.e_phnum.into()))
        }
    }

    /// The name that it was loaded by, which is empty for the program.
    pub fn name(&self) -> &[u8] {
        if self.name.is_null() {
            return &[];
        }
        // SAFETY: `new` was promised a C string or null.
        unsafe { CStr::from_ptr(self.name) }.to_bytes()
    }

    /// Whether it is `libtapmalloc.so`, whose frames tell the user nothing.
    pub fn is_our_library(&self) -> bool {
        let file_name = self.name().rsplit(|&byte| byte == b'/').next();
        file_name.is_some_and(|name| name.starts_with(b"libtapmalloc.so"))
    }

    /// The bytes from `address` to the end of the loaded segment that holds it.
    pub fn rest_of_segment(&self, address: u64) -> Option<&[u8]> {
        let length = self.segments_of(PT_LOAD).find_map(|segment| {
            let offset = address
                .wrapping_sub(self.bias)
                .checked_sub(segment.p_vaddr)?;
            segment
                .p_memsz
                .checked_sub(offset)
                .filter(|&length| length > 0)
        })?;
        let start = ptr::with_exposed_provenance(address as usize);
        // SAFETY: the range lies in a loaded segment. Callers read only its constant tables.
        Some(unsafe { slice::from_raw_parts(start, length as usize) })
    }

    /// From its first executable segment to its last, as if it had been loaded with `bias`.
    pub fn code(&self, bias: u64) -> CodeRange {
        let mut code = (self.segments_of(PT_LOAD)).filter(|segment| segment.p_flags & PF_X != 0);
        code.next().map_or_else(CodeRange::default, |first| {
            let last = code.last().unwrap_or(first);
            // Readers of profiles expect what the kernel maps: whole pages.
            let slack = first.p_vaddr % 4096;
            CodeRange {
                start: bias.wrapping_add(first.p_vaddr - slack),
                end: bias.wrapping_add((last.p_vaddr + last.p_memsz).next_multiple_of(4096)),
                offset: first.p_offset.wrapping_sub(slack),
            }
        })
    }

    /// The `.eh_frame_hdr` section.
    pub fn unwind_index(&self) -> Option<&[u8]> {
        self.segments_of(PT_GNU_EH_FRAME)
            .find_map(|segment| self.contents(segment))
    }

    pub fn build_id(&self) -> &[u8] {
        let mut notes = self.segments_of(PT_NOTE);
        let found = notes.find_map(|notes| find_build_id(self.contents(notes)?, notes.p_align));
        found.unwrap_or_default()
    }

    pub fn segments_of(&self, kind: u32) -> impl Iterator<Item = &Elf64_Phdr> {
        self.segments
            .iter()
            .filter(move |segment| segment.p_type == kind)
    }

    pub fn contents(&self, segment: &Elf64_Phdr) -> Option<&[u8]> {
        let rest = self.rest_of_segment(self.bias.wrapping_add(segment.p_vaddr))?;
        rest.get(..segment.p_memsz as usize)
    }
}

fn find_build_id(mut notes: &[u8], alignment: u64) -> Option<&[u8]> {
    const NAME: usize = 12;
    let alignment = if alignment == 8 { 8 } else { 4 };
    loop {
        let mut reader = Reader(notes);
        let mut word = || reader.array().ok().map(u32::from_ne_bytes);
        let (name_length, length, kind) = (word()? as usize, word()? as usize, word()?);
        let start = (NAME + name_length).next_multiple_of(alignment);
        if kind == NOTE_BUILD_ID && notes.get(NAME..NAME + name_length)? == b"GNU\0" {
            return notes.get(start..start + length);
        }
        notes = notes.get((start + length).next_multiple_of(alignment)..)?;
    }
}
