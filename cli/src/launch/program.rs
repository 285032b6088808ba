//! Looks at a program before it runs, for what would keep the library out of it.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use libc::{Elf64_Ehdr, Elf64_Phdr};
use memchr::memmem;

/// The file that `name` stands for, as the shell would find it.
pub fn locate(name: &OsStr) -> io::Result<PathBuf> {
    let check = |path: PathBuf| match path.metadata()? {
        file if file.is_file() && file.mode() & 0o111 != 0 => Ok(path),
        _ => Err(io::Error::from_raw_os_error(libc::EACCES)),
    };
    if name.as_bytes().contains(&b'/') {
        return check(name.into());
    }
    let folders = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    let found = env::split_paths(&folders).find_map(|folder| check(folder.join(name)).ok());
    found.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "it is not on PATH"))
}

/// Why the loader will not preload anything into `path`, if that can be told.
pub fn obstacle(path: &Path) -> Option<&'static str> {
    let (file, own) = (
        path.metadata().ok()?,
        Path::new("/proc/self").metadata().ok()?,
    );
    let changes_user = file.mode() & libc::S_ISUID != 0 && file.uid() != own.uid();
    let changes_group = file.mode() & libc::S_ISGID != 0 && file.gid() != own.gid();
    if changes_user || changes_group {
        return Some("is set-user-id or set-group-id");
    }
    (file.is_file() && !has_interpreter(&File::open(path).ok()?)?).then_some("is linked statically")
}

/// What is amiss if `path` was built with a sanitizer that the library cannot tell of by itself: one
/// that is linked in, as by Clang, or ThreadSanitizer, which may crash before the library can.
pub fn sanitizer(path: &Path) -> Option<&'static str> {
    let bytes = read_if_instrumented(path)?;
    let has = |text: &str| memmem::find(&bytes, text.as_bytes()).is_some();
    // A runtime reads such a variable, even where its symbols have been stripped.
    if has("TSAN_OPTIONS") || has("libtsan.so") {
        return Some("is built with ThreadSanitizer, which may crash beside tapmalloc");
    }
    (has("ASAN_OPTIONS") || has("LSAN_OPTIONS") || has("MSAN_OPTIONS"))
        .then_some("has a sanitizer built in, and keeps that one's malloc")
}

/// Whether `path` needs GCC's AddressSanitizer as a library.
pub fn links_asan(path: &Path) -> bool {
    read_if_instrumented(path).is_some_and(|bytes| memmem::find(&bytes, b"libasan.so").is_some())
}

fn read_if_instrumented(path: &Path) -> Option<Vec<u8>> {
    let file = path.is_file().then(|| File::open(path).ok())??;
    // Few programs but those with a sanitizer have such an array, so the others are spared the search.
    has_preinit_array(&file)?.then_some(())?;
    fs::read(path).ok()
}

/// The little-endian number in `length` bytes at `offset`.
fn number(file: &File, offset: usize, length: usize) -> Option<usize> {
    let mut bytes = [0; 8];
    file.read_exact_at(&mut bytes[..length], offset as u64)
        .ok()?;
    Some(usize::from_le_bytes(bytes))
}

/// Where the program header of a `kind` is, if there is one. `None` for what is not a 64-bit ELF
/// file, such as a script.
fn header(file: &File, kind: u32) -> Option<Option<usize>> {
    if number(file, 0, 5)?.to_le_bytes() != *b"\x7fELF\x02\0\0\0" {
        return None;
    }
    let table = number(file, offset_of!(Elf64_Ehdr, e_phoff), 8)?;
    let count = number(file, offset_of!(Elf64_Ehdr, e_phnum), 2)?;
    let mut places =
        (0..count).map_while(|index| table.checked_add(index * size_of::<Elf64_Phdr>()));
    Some(places.find(|&place| number(file, place, 4) == Some(kind as usize)))
}

fn has_interpreter(file: &File) -> Option<bool> {
    Some(header(file, libc::PT_INTERP)?.is_some())
}

fn has_preinit_array(file: &File) -> Option<bool> {
    const DT_PREINIT_ARRAY: usize = 32;
    const ENTRY_SIZE: usize = 16;
    let dynamic = header(file, libc::PT_DYNAMIC)??;
    let start = number(file, dynamic + offset_of!(Elf64_Phdr, p_offset), 8)?;
    let tags = (start..usize::MAX)
        .step_by(ENTRY_SIZE)
        .map_while(|entry| number(file, entry, 8));
    Some(
        tags.take_while(|&tag| tag != 0)
            .any(|tag| tag == DT_PREINIT_ARRAY),
    )
}
