//! The places in an object where the loader stores the address of a symbol.
#![allow(unsafe_code)]

use core::ffi::CStr;
use core::{fmt, slice};

use crate::symbol::Symbol;
use crate::{Object, arch, elf};

/// How a [`Relocation`]'s slot is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RelocationKind {
    /// The PLT jumps through it. Under lazy binding it is filled at the first call.
    JumpSlot,
    /// A GOT entry: `-fno-plt` calls and code that takes the address read it.
    GotEntry,
    /// A pointer in initialised data, such as a table of functions.
    Data,
}

/// A word in an [`Object`] that the loader fills with the address of a symbol.
#[derive(Clone, Copy)]
pub struct Relocation<'a> {
    pub(crate) symbol: Symbol<'a>,
    pub(crate) entry: &'a elf::Rela,
    kind: RelocationKind,
    address: usize,
}

impl<'a> Relocation<'a> {
    /// The symbol's name.
    pub fn name(&self) -> &'a CStr {
        self.symbol.name()
    }

    /// The version that the object asks for, such as `GLIBC_2.2.5`.
    pub fn version(&self) -> Option<&'a CStr> {
        self.symbol.version()
    }

    /// How the slot is used.
    pub fn kind(&self) -> RelocationKind {
        self.kind
    }

    /// Where the slot is. In a packed structure it may be misaligned.
    pub fn address(&self) -> usize {
        self.address
    }
}

impl fmt::Debug for Relocation<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name, address) = (self.kind, self.name(), self.address);
        write!(out, "{kind:?} for {name:?} at {address:#x}")
    }
}

impl Object {
    /// Every slot that gets the plain address of a named symbol.
    pub fn relocations(&self) -> impl Iterator<Item = Relocation<'_>> {
        self.symbol_references().filter_map(|entry| {
            let kind = match entry.kind {
                arch::JUMP_SLOT => RelocationKind::JumpSlot,
                arch::GLOBAL_DATA => RelocationKind::GotEntry,
                arch::ABSOLUTE => RelocationKind::Data,
                _ => return None,
            };
            let ignores_addend = arch::SLOTS_IGNORE_ADDEND && kind != RelocationKind::Data;
            (entry.addend == 0 || ignores_addend).then(|| Relocation {
                symbol: self.symbol_at(entry.symbol),
                kind,
                address: self.base().wrapping_add(entry.offset),
                entry,
            })
        })
    }

    /// Every relocation that names a symbol, of whatever type.
    pub(crate) fn symbol_references(&self) -> impl Iterator<Item = &elf::Rela> {
        let tables = &self.tables;
        let data = self.table(tables.data_relocations, tables.data_relocations_size);
        let calls = self.table(tables.call_relocations, tables.call_relocations_size);
        let data = data.get(tables.relative_count..).unwrap_or_default();
        data.iter().chain(calls).filter(|entry| entry.symbol != 0)
    }

    fn table(&self, start: usize, size: usize) -> &[elf::Rela] {
        if start == 0 {
            return &[];
        }
        // SAFETY: the dynamic section gave the table's place and size.
        unsafe { slice::from_raw_parts(start as *const elf::Rela, size / size_of::<elf::Rela>()) }
    }
}
