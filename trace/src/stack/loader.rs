//! Finds the loaded ELF object that holds an address.
//!
//! An [`Object`] borrows the object's memory, which stays mapped while the calling thread has a
//! frame in it. A look-up takes no lock, since a fork or a signal handler may find the loader's
//! held for good. It asks `_dl_find_object`, or on musl and before glibc 2.35 follows the debugger's list.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::{iter, mem, ptr, slice};

use libc::{Elf64_Ehdr, Elf64_Phdr, PT_GNU_EH_FRAME, PT_LOAD, PT_NOTE, dl_phdr_info};

use super::memory::is_readable;
use crate::bytes::Reader;

const NOTE_BUILD_ID: u32 = 3;
/// A list that seems longer has been changed under the search.
const LONGEST_LIST: usize = 1 << 16;
/// Objects past this many count as ones that may be closed, which is only slower.
const PERMANENT_OBJECTS: usize = 512;

/// The public head of glibc's `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: u64,
    name: *const c_char,
    dynamic: u64,
    next: *const LinkMap,
}

/// The head of `struct r_debug`.
#[repr(C)]
struct Debug {
    version: c_int,
    first: *const LinkMap,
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
    program: Option<Object>,
    /// The address of the program's link map, or 0.
    first_link: usize,
    /// The program headers' addresses of the objects that were loaded from the start.
    permanent: [usize; PERMANENT_OBJECTS],
}

// SAFETY: `program` borrows only the program's name and headers, which never change or go.
unsafe impl Sync for Loader {}
// SAFETY: no thread owns the program's name and headers.
unsafe impl Send for Loader {}

impl Loader {
    /// Looks at the process. It takes the loader's locks, and may allocate. The objects that are
    /// loaded now are taken to stay, so call it early.
    pub fn inspect() -> Self {
        let look_up = |name: &CStr| {
            // SAFETY: the name is a C string.
            unsafe {
                let symbol = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
                if symbol.is_null() {
                    libc::dlerror();
                }
                symbol
            }
        };
        // SAFETY: libc's symbols of these names have these types.
        let (find_object, debug) = unsafe {
            (
                mem::transmute::<*mut c_void, Option<FindObject>>(look_up(c"_dl_find_object")),
                match cfg!(target_env = "musl") {
                    true => (look_up(c"_dl_debug_addr").cast::<&Debug>().as_ref()).copied(),
                    false => look_up(c"_r_debug").cast::<Debug>().as_ref(),
                },
            )
        };
        let mut permanent = [0; PERMANENT_OBJECTS];
        let (mut slots, mut program) = (permanent.iter_mut(), None);
        each_object(&mut |object| {
            // musl gives the program a name.
            let name = ptr::null();
            program.get_or_insert(Object { name, ..*object });
            if let Some(slot) = slots.next() {
                *slot = object.segments.as_ptr().addr();
            }
        });
        Self {
            find_object,
            program,
            first_link: debug.map_or(0, |debug| debug.first.expose_provenance()),
            permanent,
        }
    }

    /// Whether the program has the index by which its unwind tables are found.
    pub fn can_unwind_program(&self) -> bool {
        (self.program).is_some_and(|program| program.unwind_index().is_some())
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

    /// The word at `place`, if that is in the first page of the object that holds `address`, or where
    /// libc cannot tell, if it is readable. It is a quick way to see a build id again.
    #[inline(always)]
    pub(super) fn word_in_first_page(&self, address: u64, place: u64) -> Option<u64> {
        let is_within = match self.find_object {
            Some(_) => place.wrapping_sub(self.find(address)?.start) <= 4096 - 8,
            None => is_readable(place),
        };
        let place = ptr::with_exposed_provenance::<u64>(place as usize);
        // SAFETY: that page holds the object's ELF header, or the kernel has just read the word.
        is_within.then(|| unsafe { place.read_unaligned() })
    }

    pub(super) fn object_at(&self, address: u64) -> Option<Object> {
        if self.find_object.is_none() {
            return self.search_list(address);
        }
        let found = self.find(address)?;
        // SAFETY: the link map lives as long as the object, whose first page is mapped.
        unsafe {
            let LinkMap { bias, name, .. } = *found.link_map.as_ref()?;
            if name.is_null() || *name == 0 {
                return self.program;
            }
            // An object that the kernel mapped with holes is found segment by segment.
            let mut starts = [found.start, bias].into_iter().filter(|&start| start != 0);
            starts.find_map(|start| Object::from_header(start, bias, name))
        }
    }

    /// Another thread may be unlinking and freeing any entry but the one that we want. So the kernel
    /// vouches for each before it is read, and an answer counts only if its ELF headers agree.
    #[cold]
    fn search_list(&self, address: u64) -> Option<Object> {
        let holds = |object: &Object| object.rest_of_segment(address).is_some();
        // Neighbours in the list mostly share a page.
        let mut known_page = None;
        let mut can_read = |place: u64| {
            known_page.replace(place / 4096) == Some(place / 4096) || is_readable(place)
        };
        let mut read = |link: *const LinkMap| {
            let place = link.addr() as u64;
            let last_word = place.wrapping_add(size_of::<LinkMap>() as u64 - 8);
            let is_there =
                link.is_aligned() && place != 0 && can_read(place) && can_read(last_word);
            // SAFETY: it is aligned and readable, and any bytes are a `LinkMap`.
            is_there.then(|| unsafe { link.read_volatile() })
        };
        self.program.filter(holds).or_else(|| {
            let first = read(ptr::with_exposed_provenance(self.first_link));
            let links = iter::successors(first, |link| read(link.next)).take(LONGEST_LIST);
            let below = links.filter(|link| link.bias <= address);
            let link = below.max_by_key(|link| link.bias)?;
            let is_there = link.bias.is_multiple_of(4096) && is_readable(link.bias);
            // SAFETY: the page is readable, and the name lives as long as an object that is there.
            let object = || unsafe { Object::from_header(link.bias, link.bias, link.name) };
            is_there.then(object)?.filter(holds)
        })
    }
}

/// Visits each loaded object, under the loader's lock.
fn each_object(mut work: &mut dyn FnMut(&Object)) {
    unsafe extern "C" fn visit(info: *mut dl_phdr_info, _: usize, work: *mut c_void) -> c_int {
        // SAFETY: libc describes a loaded object, and passes on the closure that it was given.
        unsafe {
            let info = &*info;
            let (headers, count) = (info.dlpi_phdr as u64, info.dlpi_phnum.into());
            let object = Object::new(info.dlpi_addr, info.dlpi_name, headers, count);
            (*work.cast::<&mut dyn FnMut(&Object)>())(&object);
        }
        0
    }
    // SAFETY: `visit` gets the type that it expects, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut work).cast()) };
}

/// A loaded executable or shared object.
#[derive(Clone, Copy)]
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
        // SAFETY: a loaded object has that many program headers there, which never change.
        let segments = unsafe { slice::from_raw_parts(headers, count as usize) };
        Self {
            bias,
            name,
            segments,
        }
    }

    /// # Safety
    ///
    /// `start` begins a readable page. If that holds an ELF header, it is that of a loaded object
    /// with this bias and name.
    unsafe fn from_header(start: u64, bias: u64, name: *const c_char) -> Option<Self> {
        // SAFETY: the page is readable, and a loaded object's header leads to its program headers.
        unsafe {
            let header = &*ptr::with_exposed_provenance::<Elf64_Ehdr>(start as usize);
            let headers = start.wrapping_add(header.e_phoff);
            (header.e_ident.starts_with(b"\x7fELF"))
                .then(|| Self::new(bias, name, headers, header.e_phnum.into()))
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

#[cfg(test)]
mod tests {
    extern crate std;

    use std::sync::mpsc;
    use std::time::Duration;
    use std::{thread, vec::Vec};

    use super::*;

    #[test]
    fn an_old_glibc_s_objects_are_found_while_the_loader_s_lock_is_held() {
        let loader = Loader {
            find_object: None,
            ..Loader::inspect()
        };
        let mut expected = Vec::new();
        each_object(&mut |object| {
            for segment in object.segments_of(PT_LOAD) {
                let found = Some((object.bias, Vec::from(object.name())));
                expected.push((object.bias + segment.p_vaddr, found));
            }
        });
        assert!(expected.len() > 6);
        expected.push(((&raw const loader).addr() as u64, None));
        let describe = |object: Object| (object.bias, Vec::from(object.name()));
        let search = |&(address, _): &(u64, _)| (address, loader.object_at(address).map(describe));
        let (sender, receiver) = mpsc::channel();
        let mut found = None;
        thread::scope(|scope| {
            let mut sender = Some(sender);
            let expected = &expected;
            each_object(&mut |_| {
                if let Some(sender) = sender.take() {
                    scope.spawn(move || sender.send(Vec::from_iter(expected.iter().map(search))));
                    // The limit only turns a hang into a failure.
                    found = receiver.recv_timeout(Duration::from_secs(60)).ok();
                }
            });
        });
        assert_eq!(found, Some(expected));
    }
}
