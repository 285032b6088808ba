//! Finds an allocator that a program links under names of its own, and so calls past `malloc`.

use std::fs::File;
use std::path::Path;

use object::read::elf::NativeElfFile;
use object::{Object, ObjectSymbol, ReadCache};

/// A function that shows each, and whether it does so only in a Rust program. Others, such as Python,
/// have mimalloc inside and leave it unused.
const SIGNS: [(&str, &str, bool); 4] = [
    ("jemalloc", "je_malloc", false),
    ("jemalloc", "_rjem_malloc", false),
    ("mimalloc", "mi_free", true),
    ("snmalloc", "sn_rust_alloc", false),
];

/// The allocator's name, if the symbol table of the file at `path` shows one.
pub fn linked_into(path: &Path) -> Option<&'static str> {
    let file = ReadCache::new(path.is_file().then(|| File::open(path).ok())??);
    let elf = NativeElfFile::parse(&file).ok()?;
    // In one piece, since the cache would keep each name by itself.
    let table = elf.section_by_name(".strtab")?;
    let names = object::ObjectSection::data(&table).ok()?;
    let is_rust = memchr::memmem::find(names, b"rust_begin_unwind").is_some();
    let defines = |function: &str| {
        memchr::memmem::find(names, format!("{function}\0").as_bytes()).is_some()
            && elf
                .symbols()
                .any(|it| it.is_definition() && it.name() == Ok(function))
    };
    let mut signs = SIGNS.iter().filter(|(.., only_rust)| is_rust || !only_rust);
    signs
        .find(|(_, function, _)| defines(function))
        .map(|sign| sign.0)
}
