//! The few ELF records and numbers that the `libc` crate lacks.

pub const DT_NULL: u64 = 0;
pub const DT_NEEDED: u64 = 1;
pub const DT_PLTRELSZ: u64 = 2;
pub const DT_HASH: u64 = 4;
pub const DT_STRTAB: u64 = 5;
pub const DT_SYMTAB: u64 = 6;
pub const DT_RELA: u64 = 7;
pub const DT_RELASZ: u64 = 8;
pub const DT_SONAME: u64 = 14;
pub const DT_REL: u64 = 17;
pub const DT_PLTREL: u64 = 20;
pub const DT_JMPREL: u64 = 23;
/// Compact relocations, which LLVM writes under this number and no glibc reads yet.
pub const DT_CREL: u64 = 0x4000_0026;
pub const DT_GNU_HASH: u64 = 0x6fff_fef5;
pub const DT_VERSYM: u64 = 0x6fff_fff0;
pub const DT_RELACOUNT: u64 = 0x6fff_fff9;
pub const DT_FLAGS_1: u64 = 0x6fff_fffb;
pub const DT_VERDEF: u64 = 0x6fff_fffc;
pub const DT_VERNEED: u64 = 0x6fff_fffe;

pub const DF_1_NODELETE: u64 = 8;

pub const STT_NOTYPE: u8 = 0;
pub const STT_FUNC: u8 = 2;
pub const STT_TLS: u8 = 6;
pub const STT_GNU_IFUNC: u8 = 10;
pub const STB_LOCAL: u8 = 0;
pub const SHN_UNDEF: u16 = 0;
pub const SHN_ABS: u16 = 0xfff1;

/// Set in a version index unless the version is the name's default.
pub const VERSION_HIDDEN: u16 = 0x8000;
/// Lower indices mean "no version".
pub const FIRST_VERSION: u16 = 2;

#[repr(C)]
pub struct Dynamic {
    pub tag: u64,
    pub value: u64,
}

#[repr(C)]
pub struct Rela {
    pub offset: usize,
    pub kind: u32,
    pub symbol: u32,
    pub addend: isize,
}

#[repr(C)]
pub struct VersionDefinition {
    _revision_and_flags: [u16; 2],
    pub index: u16,
    _count: u16,
    _hash: u32,
    /// From here to a record whose first word is the name.
    pub names: u32,
    pub next: u32,
}

#[repr(C)]
pub struct NeededFile {
    _revision_and_count: [u16; 2],
    _file: u32,
    pub versions: u32,
    pub next: u32,
}

#[repr(C)]
pub struct NeededVersion {
    _hash: u32,
    _flags: u16,
    pub index: u16,
    pub name: u32,
    pub next: u32,
}
