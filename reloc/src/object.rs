//! One loaded object: its segments, and where its dynamic tables are.
//!
//! An `Object` exists only while the loader's list is locked, which keeps it mapped. It may not be
//! relocated yet, but its tables are complete before it joins the list.
#![allow(unsafe_code)]

use core::ffi::{CStr, c_char, c_void};
use core::ops::Range;
use core::{fmt, slice};

use libc::Elf64_Phdr;

use crate::c_library::{LIBC, address_in_libc};
use crate::elf;

/// The program or a shared object, lent by [`for_each_object`](crate::for_each_object).
pub struct Object {
    base: usize,
    path: *const c_char,
    headers: *const [Elf64_Phdr],
    is_program: bool,
    pub(crate) tables: Tables,
}

/// What the dynamic section says. Addresses are absolute, and zero where a table is absent.
#[derive(Default)]
pub(crate) struct Tables {
    pub strings: usize,
    pub symbols: usize,
    pub gnu_hash: usize,
    pub sysv_hash: usize,
    pub version_indices: usize,
    pub defined_versions: usize,
    pub needed_versions: usize,
    pub data_relocations: usize,
    pub data_relocations_size: usize,
    /// How many of the data relocations, from the first on, name no symbol.
    pub relative_count: usize,
    pub call_relocations: usize,
    pub call_relocations_size: usize,
    /// Whether it also has relocations in a format that this crate cannot read.
    pub has_unknown_relocations: bool,
    soname: Option<u32>,
    flags: u64,
}

/// A loaded segment of an [`Object`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segment {
    /// Its addresses, not rounded to pages.
    pub range: Range<usize>,
    /// The `PROT_*` bits that its header asks for. RELRO later takes writing away from a part.
    pub protection: i32,
}

/// Looks `name` up in the object that has these headers, without the loader's lock.
///
/// # Safety
/// They are those of a library that is loaded with `bias`, and stays so.
pub unsafe fn symbol_in(bias: u64, headers: &[Elf64_Phdr], name: &CStr) -> Option<*mut c_void> {
    let mut object = Object {
        base: bias as usize,
        path: core::ptr::null(),
        headers,
        is_program: false,
        tables: Tables::default(),
    };
    object.tables = object.read_tables();
    object.symbol(name).map(|address| address.cast_mut().cast())
}

impl Object {
    /// # Safety
    /// `info` comes from `dl_iterate_phdr`, and the result does not outlive the callback.
    pub(crate) unsafe fn new(info: &libc::dl_phdr_info, is_program: bool) -> Self {
        let mut object = Self {
            base: info.dlpi_addr as usize,
            path: if is_program {
                core::ptr::null()
            } else {
                info.dlpi_name
            },
            headers: core::ptr::slice_from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            is_program,
            tables: Tables::default(),
        };
        object.tables = object.read_tables();
        object
    }

    fn dynamic_entries(&self) -> impl Iterator<Item = &elf::Dynamic> {
        let entries = self.header(libc::PT_DYNAMIC).map(|dynamic| {
            let count = dynamic.len() / size_of::<elf::Dynamic>();
            // SAFETY: the dynamic section lies in a loaded segment.
            unsafe { slice::from_raw_parts(dynamic.start as *const elf::Dynamic, count) }
        });
        entries
            .unwrap_or_default()
            .iter()
            .take_while(|entry| entry.tag != elf::DT_NULL)
    }

    fn read_tables(&self) -> Tables {
        let mut tables = Tables::default();
        // glibc adds the base to some entries in place, and to none if the section is read-only.
        let span = self.span();
        let address = |value: usize| match span.contains(&value) {
            true => value,
            false => self.base.wrapping_add(value),
        };
        let mut calls_are_readable = true;
        for entry in self.dynamic_entries() {
            let value = entry.value as usize;
            match entry.tag {
                elf::DT_STRTAB => tables.strings = address(value),
                elf::DT_SYMTAB => tables.symbols = address(value),
                elf::DT_GNU_HASH => tables.gnu_hash = address(value),
                elf::DT_HASH => tables.sysv_hash = address(value),
                elf::DT_VERSYM => tables.version_indices = address(value),
                elf::DT_VERDEF => tables.defined_versions = address(value),
                elf::DT_VERNEED => tables.needed_versions = address(value),
                elf::DT_RELA => tables.data_relocations = address(value),
                elf::DT_RELASZ => tables.data_relocations_size = value,
                elf::DT_RELACOUNT => tables.relative_count = value,
                elf::DT_JMPREL => tables.call_relocations = address(value),
                elf::DT_PLTRELSZ => tables.call_relocations_size = value,
                elf::DT_PLTREL => calls_are_readable = entry.value == elf::DT_RELA,
                elf::DT_REL | elf::DT_CREL => tables.has_unknown_relocations = true,
                elf::DT_SONAME => tables.soname = Some(value as u32),
                elf::DT_FLAGS_1 => tables.flags = entry.value,
                _ => {}
            }
        }
        if !calls_are_readable {
            tables.call_relocations = 0;
            tables.has_unknown_relocations = true;
        }
        tables
    }

    /// The path that the loader opened; empty for the program.
    pub fn path(&self) -> &CStr {
        if self.path.is_null() {
            return c"";
        }
        // SAFETY: the loader keeps the name as long as the object.
        unsafe { CStr::from_ptr(self.path) }
    }

    /// The name that the object gives itself (`DT_SONAME`).
    pub fn soname(&self) -> Option<&CStr> {
        self.tables.soname.map(|offset| self.string(offset))
    }

    /// The names of the libraries that it depends on (`DT_NEEDED`).
    #[doc(hidden)]
    pub fn needed(&self) -> impl Iterator<Item = &CStr> {
        let entries = self.dynamic_entries().filter(|it| it.tag == elf::DT_NEEDED);
        entries.map(|entry| self.string(entry.value as u32))
    }

    /// Whether `name` is the object's soname, its path, or the last part of its path.
    #[doc(hidden)]
    pub fn is_named(&self, name: &CStr) -> bool {
        if let Some(inside) = address_in_libc().filter(|_| name == LIBC) {
            return self.contains(inside);
        }
        self.soname() == Some(name)
            || matches!(
                self.path().to_bytes().strip_suffix(name.to_bytes()),
                Some([] | [.., b'/'])
            )
    }

    /// Whether this is the program itself.
    #[doc(hidden)]
    pub fn is_program(&self) -> bool {
        self.is_program
    }

    /// Whether the object was linked with `-z nodelete`. `RTLD_NODELETE` does not show here.
    #[doc(hidden)]
    pub fn is_nodelete(&self) -> bool {
        self.tables.flags & elf::DF_1_NODELETE != 0
    }

    /// What the loader added to the addresses in the file; zero for a program that is not PIE.
    pub fn base(&self) -> usize {
        self.base
    }

    /// The loaded segments, lowest first.
    pub fn segments(&self) -> impl Iterator<Item = Segment> {
        let loaded = |header: &&Elf64_Phdr| header.p_type == libc::PT_LOAD;
        self.headers().iter().filter(loaded).map(|header| {
            let bit = |flag, bit| if header.p_flags & flag == 0 { 0 } else { bit };
            Segment {
                range: self.range_of(header),
                protection: bit(libc::PF_R, libc::PROT_READ)
                    | bit(libc::PF_W, libc::PROT_WRITE)
                    | bit(libc::PF_X, libc::PROT_EXEC),
            }
        })
    }

    /// From the start of the first segment to the end of the last, not rounded to pages.
    #[doc(hidden)]
    pub fn span(&self) -> Range<usize> {
        self.segments()
            .map(|segment| segment.range)
            .reduce(|first, next| first.start..next.end)
            .unwrap_or(0..0)
    }

    /// Whether `address` lies in one of the segments.
    pub fn contains(&self, address: usize) -> bool {
        self.segment_at(address).is_some()
    }

    pub(crate) fn segment_at(&self, address: usize) -> Option<Segment> {
        self.segments().find(|it| it.range.contains(&address))
    }

    /// The kernel's own object is in the list, but no symbol is ever looked up in it.
    pub(crate) fn is_vdso(&self) -> bool {
        // SAFETY: the call reads a table that the loader filled at start. Where the key is absent
        // it sets this thread's errno, which is put back.
        unsafe {
            let errno = *libc::__errno_location();
            let header = libc::getauxval(libc::AT_SYSINFO_EHDR);
            *libc::__errno_location() = errno;
            self.contains(header as usize)
        }
    }

    pub(crate) fn headers(&self) -> &[Elf64_Phdr] {
        // SAFETY: the loader keeps the headers as long as the object.
        unsafe { &*self.headers }
    }

    /// The addresses of the first program header of a kind.
    pub(crate) fn header(&self, kind: u32) -> Option<Range<usize>> {
        let header = self.headers().iter().find(|it| it.p_type == kind)?;
        Some(self.range_of(header))
    }

    fn range_of(&self, header: &Elf64_Phdr) -> Range<usize> {
        let start = self.base.wrapping_add(header.p_vaddr as usize);
        start..start + header.p_memsz as usize
    }

    /// The string at an `offset` taken from one of the object's own tables.
    pub(crate) fn string(&self, offset: u32) -> &CStr {
        // SAFETY: such offsets lie in the string table, which ends in a zero.
        unsafe { CStr::from_ptr((self.tables.strings + offset as usize) as *const c_char) }
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?} at {:#x?}", self.path(), self.span())
    }
}
