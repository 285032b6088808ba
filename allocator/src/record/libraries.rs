//! Keeps the libraries that a program loads while it runs, so that a report can name their functions
//! even if it deletes them. Loaders of JNI libraries do: they unpack one, load it and remove it.
//!
//! A library is kept when it is first on a stack, and so cannot be unloaded meanwhile. A hard link
//! costs nothing. A copy is made only of one that is gone already or was written lately: any other
//! has outlived earlier runs. A failure is silent, since a report says which files it lacks.

use core::ffi::CStr;
use core::fmt::Write;
use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

use tapmalloc_trace::{Loader, Module};

use super::name::Path;
use super::support::reserve;
use crate::os::file::{self, Failure, File};
use crate::os::isolated::{self, Table};
use crate::os::mapped_file::MappedFile;
use crate::os::{clock, errno, names, raw, task};

/// A file was written lately if that was at most this many seconds before the recording began.
const LATELY: u64 = 600;
const LARGEST_COPY: usize = 512 << 20;
/// This much of a file's start holds its program headers and its build id, and so identifies it.
const HEAD: usize = 1024;

struct Store {
    folder: Path,
    /// In seconds since 1970.
    lately: u64,
}

/// What is too large for the stack. Zeros are valid.
struct Scratch {
    original: Path,
    kept: Path,
    partial: Path,
    head: [u8; HEAD],
}

static STORE: AtomicPtr<Store> = AtomicPtr::new(ptr::null_mut());

pub(super) fn keep_in(folder: &CStr) -> Result<(), Failure> {
    let now = clock::nanoseconds(libc::CLOCK_REALTIME) / 1_000_000_000;
    let (folder, lately) = (Path::absolute(folder)?, now.saturating_sub(LATELY));
    let place = reserve::<Store>()?;
    // SAFETY: the mapping is new, and lasts for good.
    unsafe { place.write(Store { folder, lately }) };
    STORE.store(place.as_ptr(), Release);
    Ok(())
}

/// # Safety
/// The calling thread has a frame in `module`.
#[cold]
#[inline(never)]
pub(super) unsafe fn keep(module: &Module<'_>, loader: &Loader) {
    // SAFETY: it is null, or a store that was filled in and lasts for good.
    let Some(store) = (unsafe { STORE.load(Acquire).as_ref() }) else {
        return;
    };
    // The ELF header of a library lies at its bias.
    if module.bias == 0 || !loader.was_loaded_later(module.bias) {
        return;
    }
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    let Ok(scratch) = raw::map(size_of::<Scratch>(), flags, -1, 0) else {
        return;
    };
    // SAFETY: the first page of the library is mapped while a frame is in it. The scratch mapping
    // is new, and is not used after it is unmapped.
    errno::preserve(|| unsafe {
        let head = &*ptr::with_exposed_provenance(module.bias as usize);
        _ = store.add(module, head, scratch.cast().as_mut());
        raw::unmap(scratch.addr().get(), size_of::<Scratch>());
    });
}

impl Store {
    /// # Safety
    /// `head` is the start of the loaded `module`, which stays loaded.
    unsafe fn add(
        &self,
        module: &Module<'_>,
        head: &[u8; HEAD],
        scratch: &mut Scratch,
    ) -> Option<()> {
        scratch.original.push(module.path).ok()?;
        let changed = file::change_time(scratch.original.as_c_str());
        let is_lasting = changed.is_ok_and(|time| time < self.lately);
        let is_of_system = [&b"/usr/"[..], b"/lib"]
            .iter()
            .any(|it| module.path.starts_with(it));
        if is_lasting && is_of_system || !head.starts_with(b"\x7fELF") {
            return None;
        }
        for path in [&mut scratch.kept, &mut scratch.partial] {
            path.push(self.folder.as_c_str().to_bytes()).ok()?;
            write!(path, "/{:016x}", module.key()).ok()?;
        }
        write!(scratch.partial, ".{}", task::thread_id()).ok()?;
        isolated::run(None, |table| {
            // SAFETY: `head` is the start of a library that stays loaded.
            (table != Table::Shared).then(|| unsafe { scratch.put(head, !is_lasting) }.ok())?
        })
    }
}

impl Scratch {
    /// Gives the library that begins with `head` the name `kept`.
    ///
    /// # Safety
    /// `head` is the start of a loaded library, which stays loaded.
    unsafe fn put(&mut self, head: &[u8; HEAD], may_copy: bool) -> Result<(), Failure> {
        let [original, kept, partial] =
            [&self.original, &self.kept, &self.partial].map(Path::as_c_str);
        let mut open_same = |path| {
            let file = File::open(path, libc::O_RDONLY).ok()?;
            if file.read_at(0, &mut self.head) == head {
                return Some(file);
            }
            file.close();
            None
        };
        if open_same(kept).map(File::close).is_some() {
            return Ok(());
        }
        let mapped = open_same(original).map(|file| {
            let mapped = MappedFile::of(file);
            file.close();
            mapped
        });
        let made = match mapped {
            Some(_) if names::link(original, partial).is_ok() => Ok(()),
            Some(_) if !may_copy => return Ok(()),
            Some(mapped) => copy(mapped?, partial),
            // SAFETY: the library stays loaded, and only a debugger writes to its first page.
            None => copy(
                unsafe { MappedFile::behind(head.as_ptr().addr()) }?,
                partial,
            ),
        };
        let result = made.and_then(|()| names::rename(partial, kept));
        // Renaming does nothing if another process has linked the same file meanwhile.
        names::remove(partial);
        result
    }
}

fn copy(source: MappedFile, path: &CStr) -> Result<(), Failure> {
    let target = names::create(path)?;
    let result = source.copy_to(target, LARGEST_COPY);
    target.close();
    result
}
