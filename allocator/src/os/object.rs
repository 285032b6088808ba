//! The ELF object that holds this copy of the allocator, and the program.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::{self, NonNull};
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

/// Visits each segment of notes with its alignment, 4 or 8: the program's, and then this object's if
/// that is another. It takes no lock.
pub(crate) fn each_note_segment(visit: &mut dyn FnMut(&'static [u8], usize)) {
    let (own, program) = (program_headers(), process::auxiliary(libc::AT_PHDR));
    if program != 0 && program != own.as_ptr().addr() {
        let first = ptr::with_exposed_provenance(program);
        // SAFETY: the auxiliary vector gives the place and number of the program's mapped headers.
        let headers = unsafe { slice::from_raw_parts(first, process::auxiliary(libc::AT_PHNUM)) };
        // A program that can load libraries has a `PT_PHDR`.
        // SAFETY: that segment is the headers themselves.
        unsafe { notes_of(headers, libc::PT_PHDR, program, visit) };
    }
    let start = (&raw const __ehdr_start).expose_provenance();
    // SAFETY: the first loaded segment starts at the ELF header.
    unsafe { notes_of(own, libc::PT_LOAD, start, visit) };
}

/// # Safety
/// `headers` are those of an object that stays loaded, whose first segment of `kind` is at `place`.
#[inline(never)]
unsafe fn notes_of(
    headers: &[libc::Elf64_Phdr],
    kind: u32,
    place: usize,
    visit: &mut dyn FnMut(&'static [u8], usize),
) {
    let of_kind = |kind| headers.iter().filter(move |entry| entry.p_type == kind);
    let Some(known) = of_kind(kind).next() else {
        return;
    };
    for notes in of_kind(libc::PT_NOTE) {
        let holds = |load: &libc::Elf64_Phdr| {
            let end = notes
                .p_vaddr
                .wrapping_sub(load.p_vaddr)
                .saturating_add(notes.p_memsz);
            end <= load.p_memsz && load.p_flags & libc::PF_R != 0
        };
        // A tool that edits programs may leave notes that are not loaded.
        if notes.p_memsz != 0 && of_kind(libc::PT_LOAD).any(holds) {
            let start = place.wrapping_add(notes.p_vaddr.wrapping_sub(known.p_vaddr) as usize);
            let start = ptr::with_exposed_provenance(start);
            // SAFETY: the bytes lie in a readable segment of the object, and nothing writes notes.
            let bytes = unsafe { slice::from_raw_parts(start, notes.p_memsz as usize) };
            visit(bytes, if notes.p_align == 8 { 8 } else { 4 });
        }
    }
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
