//! Finds the loaded ELF object that holds an address.
//!
//! An [`Object`] borrows the object's memory, which stays mapped while the calling thread has a
//! frame in it. `_dl_find_object` takes no lock; `dl_iterate_phdr` stands in where libc lacks it.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::{mem, ptr, slice};

use libc::{Elf64_Ehdr, Elf64_Phdr, PT_GNU_EH_FRAME, PT_LOAD, PT_NOTE, dl_phdr_info};

use crate::bytes::Reader;

const NOTE_BUILD_ID: u32 = 3;
/// Objects past this many count as ones that may be closed, which is only slower.
const PERMANENT_OBJECTS: usize = 512;

/// The public head of glibc's `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: u64,
    name: *const c_char,
}

/// glibc's `struct dl_find_object`.
#[repr(C)]
struct Found {
    flags: u64,
    start: u64,
    end: u64,
    link_map: *const LinkMap,
    reserved: [u64; 8],
}

type FindObject = unsafe extern "C" fn(*const c_void, *mut Found) -> c_int;

/// What all of a process's [`Unwinder`](super::Unwinder)s need to know of the dynamic loader.
pub struct Loader {
    find_object: Option<FindObject>,
    /// The program headers' addresses of the objects that were loaded from the start.
    permanent: [usize; PERMANENT_OBJECTS],
}

impl Loader {
    /// Looks at the process. It takes the loader's locks, and may allocate. The objects that are
    /// loaded now are taken to stay, so call it early.
    pub fn inspect() -> Self {
        // SAFETY: the name is a C string, and glibc's function of that name has this signature.
        let find_object = unsafe {
            let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr());
            if symbol.is_null() {
                libc::dlerror();
            }
            mem::transmute::<*mut c_void, Option<FindObject>>(symbol)
        };
        let mut permanent = [0; PERMANENT_OBJECTS];
        let mut slots = permanent.iter_mut();
        first_object(&mut |object| {
            if let Some(slot) = slots.next() {
                *slot = object.segments.as_ptr().addr();
            }
            false
        });
        Self {
            find_object,
            permanent,
        }
    }

    pub(super) fn is_permanent(&self, object: &Object) -> bool {
        self.permanent.contains(&object.segments.as_ptr().addr())
    }

    /// What `_dl_find_object` says of `address`.
    #[inline(always)]
    fn find(&self, address: u64) -> Option<Found> {
        let mut found = mem::MaybeUninit::<Found>::zeroed();
        let address = ptr::without_provenance(address as usize);
        // SAFETY: it only writes `found`, for which zeros are valid too.
        unsafe {
            (self.find_object?(address, found.as_mut_ptr()) == 0).then(|| found.assume_init())
        }
    }

    /// The word at `place`, if that is in the first page of the object that holds `address`. It is
    /// a quick way to see a build id again.
    #[inline(always)]
    pub(super) fn word_in_first_page(&self, address: u64, place: u64) -> Option<u64> {
        let is_within = place.wrapping_sub(self.find(address)?.start) <= 4096 - 8;
        let place = ptr::with_exposed_provenance::<u64>(place as usize);
        // SAFETY: that page holds the object's ELF header, which `object_at` reads too.
        is_within.then(|| unsafe { place.read_unaligned() })
    }

    pub(super) fn object_at(&self, address: u64) -> Option<Object> {
        if self.find_object.is_none() {
            return first_object(&mut |object| object.rest_of_segment(address).is_some());
        }
        let found = self.find(address)?;
        // SAFETY: the link map lives as long as the object. A shared object's first mapping starts
        // with its ELF header, which is checked. Only the program's name is empty, and the
        // auxiliary vector has its headers.
        unsafe {
            let LinkMap { bias, name } = *found.link_map.as_ref()?;
            if name.is_null() || *name == 0 {
                let count = libc::getauxval(libc::AT_PHNUM);
                return Some(Object::new(
                    bias,
                    name,
                    libc::getauxval(libc::AT_PHDR),
                    count,
                ));
            }
            // An object that the kernel mapped with holes is found segment by segment.
            let start = [found.start, bias].into_iter().find(|&start| {
                start != 0
                    && *ptr::with_exposed_provenance::<[u8; 4]>(start as usize) == *b"\x7fELF"
            })?;
            let header = &*ptr::with_exposed_provenance::<Elf64_Ehdr>(start as usize);
            Some(Object::new(
                bias,
                name,
                start + header.e_phoff,
                header.e_phnum.into(),
            ))
        }
    }
}

/// The first loaded object that `wanted` accepts.
fn first_object(wanted: &mut dyn FnMut(&Object) -> bool) -> Option<Object> {
    type Search<'a> = (&'a mut dyn FnMut(&Object) -> bool, Option<Object>);

    unsafe extern "C" fn visit(info: *mut dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: libc describes a loaded object, and passes on the `Search` that it was given.
        let (object, (wanted, result)) = unsafe {
            let info = &*info;
            let (headers, count) = (info.dlpi_phdr as u64, info.dlpi_phnum.into());
            let object = Object::new(info.dlpi_addr, info.dlpi_name, headers, count);
            (object, &mut *search.cast::<Search<'_>>())
        };
        *result = Some(object).filter(wanted);
        result.is_some().into()
    }

    let mut search: Search<'_> = (wanted, None);
    // SAFETY: `visit` gets the type that it expects, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}

/// A loaded executable or shared object.
pub(super) struct Object {
    pub bias: u64,
    name: *const c_char,
    segments: &'static [Elf64_Phdr],
}

impl Object {
    /// # Safety
    ///
    /// The arguments describe a loaded object; `name` is a C string or null.
    unsafe fn new(bias: u64, name: *const c_char, headers: u64, count: u64) -> Self {
        let headers = ptr::with_exposed_provenance(headers as usize);
        // SAFETY: the caller's promise.
        let segments = unsafe { slice::from_raw_parts(headers, count as usize) };
        Self {
            bias,
            name,
            segments,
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

    fn segments_of(&self, kind: u32) -> impl Iterator<Item = &Elf64_Phdr> {
        self.segments
            .iter()
            .filter(move |segment| segment.p_type == kind)
    }

    fn contents(&self, segment: &Elf64_Phdr) -> Option<&[u8]> {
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
