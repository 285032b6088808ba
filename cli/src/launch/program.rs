//! Looks at a program before it runs, for what would keep the library out of it.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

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

/// `None` for what is not a 64-bit ELF file, such as a script.
fn has_interpreter(file: &File) -> Option<bool> {
    let number = |offset: usize, length: usize| {
        let mut bytes = [0; 8];
        file.read_exact_at(&mut bytes[..length], offset as u64)
            .ok()?;
        Some(usize::from_le_bytes(bytes))
    };
    if number(0, 5)?.to_le_bytes() != *b"\x7fELF\x02\0\0\0" {
        return None;
    }
    let table = number(std::mem::offset_of!(libc::Elf64_Ehdr, e_phoff), 8)?;
    let count = number(std::mem::offset_of!(libc::Elf64_Ehdr, e_phnum), 2)?;
    let kind = |index: usize| number(table.checked_add(index * size_of::<libc::Elf64_Phdr>())?, 4);
    Some((0..count).any(|index| kind(index) == Some(libc::PT_INTERP as usize)))
}
