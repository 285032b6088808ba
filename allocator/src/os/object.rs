//! The ELF object that holds this copy of the allocator.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::NonNull;
use core::{mem, slice};

use super::{errno, process};

const DT_FLAGS_1: u64 = 0x6fff_fffb;
const DF_1_NODELETE: u64 = 8;

unsafe extern "C" {
    /// The linker puts this at the object's own ELF header.
    safe static __ehdr_start: libc::Elf64_Ehdr;
}

fn program_headers() -> &'static [libc::Elf64_Phdr] {
    let header = &raw const __ehdr_start;
    let first = header.wrapping_byte_add(__ehdr_start.e_phoff as usize);
    // SAFETY: the program headers are mapped with the ELF header, at the offset that it gives.
    unsafe { slice::from_raw_parts(first.cast(), usize::from(__ehdr_start.e_phnum)) }
}

/// True if this code is part of the program, not of a shared library.
pub(crate) fn is_executable() -> bool {
    program_headers().as_ptr().addr() == process::auxiliary(libc::AT_PHDR)
}

/// True if the object was linked with `-z nodelete`.
fn is_linked_to_stay() -> bool {
    let find = |kind| program_headers().iter().find(|entry| entry.p_type == kind);
    let (Some(first), Some(dynamic)) = (find(libc::PT_LOAD), find(libc::PT_DYNAMIC)) else {
        return false;
    };
    let offset = dynamic.p_vaddr.wrapping_sub(first.p_vaddr) as usize;
    let start = (&raw const __ehdr_start).wrapping_byte_add(offset);
    // SAFETY: the first segment starts at the ELF header, so this is the mapped dynamic section.
    let entries: &[[u64; 2]] =
        unsafe { slice::from_raw_parts(start.cast(), dynamic.p_memsz as usize / 16) };
    let stays = |&[tag, value]: &[u64; 2]| tag == DT_FLAGS_1 && value & DF_1_NODELETE != 0;
    entries.iter().any(stays)
}

/// Keeps `dlclose` from unmapping this object, whose code runs whenever a thread exits.
/// This may call `malloc`.
pub(crate) fn pin() {
    if is_executable() || is_linked_to_stay() {
        return;
    }
    // SAFETY: `dladdr` fills in `found`, whose file name is then a C string.
    errno::preserve(|| unsafe {
        let mut found: libc::Dl_info = mem::zeroed();
        if libc::dladdr((&raw const __ehdr_start).cast(), &raw mut found) != 0 {
            reopen(CStr::from_ptr(found.dli_fname), libc::RTLD_NODELETE);
        }
    });
}

/// Opens `library` with `flags`, if it is loaded already. This may call `malloc`.
pub fn reopen(library: &CStr, flags: c_int) -> Option<NonNull<c_void>> {
    open(library, flags | libc::RTLD_NOLOAD)
}

/// Opens `library` lazily with `flags`. This may call `malloc`, and the library's constructors.
pub(crate) fn open(library: &CStr, flags: c_int) -> Option<NonNull<c_void>> {
    type Open = unsafe extern "C" fn(*const c_char, c_int) -> Option<NonNull<c_void>>;
    // SAFETY: the symbol named `dlopen` has the type `Open`. It is looked up because a reference to
    // it draws a warning from every static link.
    unsafe {
        let open = libc::dlsym(libc::RTLD_DEFAULT, c"dlopen".as_ptr());
        let open = mem::transmute::<*mut c_void, Option<Open>>(open)?;
        open(library.as_ptr(), flags | libc::RTLD_LAZY)
    }
}
