//! Finds the loaded ELF object that holds an address.
//!
//! A look-up takes no lock, since a fork or a signal handler may find the loader's
//! held for good. It asks `_dl_find_object`, or on musl and before glibc 2.35 follows the debugger's list.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::{iter, mem, ptr};

use libc::{PT_DYNAMIC, PT_LOAD, PT_PHDR, dl_phdr_info};
use tapmalloc_reloc::symbol_in;

use super::memory::is_readable;
use super::object::Object;

const DT_DEBUG: u64 = 21;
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
            program.get_or_insert_with(|| Object {
                name: program_name(object),
                ..*object
            });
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

    /// Looks at the process at any moment, even inside `malloc`: this takes no lock and allocates
    /// nothing. It writes in place, since a loader is too large for a small stack.
    ///
    /// # Safety
    ///
    /// `place` is zeroed memory for a loader.
    pub unsafe fn inspect_in_place<'a>(place: *mut Self) -> &'a Self {
        // SAFETY: zeros are a loader that knows nothing, once it has a program or none.
        let this = unsafe {
            (&raw mut (*place).program).write(the_program());
            &mut *place
        };
        let debug = this.program.as_ref().and_then(debug_record);
        this.first_link = debug.map_or(0, |debug| debug.first.expose_provenance());
        this.permanent[0] = this.program.map_or(0, |it| it.segments.as_ptr().addr());
        // libc was loaded with the program, so it and all before it in the list stay for good.
        // SAFETY: this follows no link but theirs. musl's libc is its loader.
        let next = |link: &&LinkMap| unsafe { link.next.as_ref() };
        // SAFETY: the first link is the program's.
        let first = debug.and_then(|debug| next(&unsafe { debug.first.as_ref() }?));
        for (slot, link) in (this.permanent.iter_mut().skip(1)).zip(iter::successors(first, next)) {
            let is_there = link.bias.is_multiple_of(4096) && is_readable(link.bias);
            // SAFETY: the page is readable, and the object stays.
            let object = || unsafe { Object::from_header(link.bias, link.bias, link.name) };
            let Some(object) = is_there.then(object).flatten() else {
                continue;
            };
            *slot = object.segments.as_ptr().addr();
            // SAFETY: the headers are those of a loaded object, which stays.
            let symbol = |name| unsafe { symbol_in(link.bias, object.segments, name) };
            if symbol(c"__libc_start_main").is_some() && symbol(c"qsort").is_some() {
                let found = symbol(c"_dl_find_object").unwrap_or(ptr::null_mut());
                // SAFETY: libc's symbol of that name has this type.
                this.find_object =
                    unsafe { mem::transmute::<*mut c_void, Option<FindObject>>(found) };
                break;
            }
        }
        this
    }

    /// An address in the program's code.
    pub(super) fn program_code(&self) -> Option<u64> {
        let program = self.program?;
        let code = (program.segments_of(PT_LOAD)).find(|it| it.p_flags & libc::PF_X != 0)?;
        Some(program.bias.wrapping_add(code.p_vaddr))
    }

    /// Whether the program has the index by which its unwind tables are found.
    pub fn can_unwind_program(&self) -> bool {
        (self.program).is_some_and(|program| program.unwind_index().is_some())
    }

    /// Whether an object that was not there from the start has this bias, and its first page there.
    #[doc(hidden)]
    pub fn was_loaded_later(&self, bias: u64) -> bool {
        (self.object_at(bias)).is_some_and(|it| it.bias == bias && !self.is_permanent(&it))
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

/// The program, as the kernel or the loader has described it.
fn the_program() -> Option<Object> {
    // SAFETY: these entries give the program's headers.
    let mut program = unsafe {
        let headers = Some(libc::getauxval(libc::AT_PHDR)).filter(|&headers| headers != 0)?;
        Object::new(0, ptr::null(), headers, libc::getauxval(libc::AT_PHNUM))
    };
    let headers = program.segments.as_ptr().addr() as u64;
    // A static program may not list its headers, which then lie in its first page.
    let listed = program.segments_of(PT_PHDR).next().map(|it| it.p_vaddr);
    let in_first_page = || Some(program.segments_of(PT_LOAD).next()?.p_vaddr + headers % 4096);
    program.bias = headers.wrapping_sub(listed.or_else(in_first_page)?);
    program.name = program_name(&program);
    Some(program)
}

/// Null, which stands for the file that the kernel ran, unless that was the loader with the program as its
/// argument.
fn program_name(program: &Object) -> *const c_char {
    // SAFETY: any key may be asked for. The loader points the second at the program's name.
    unsafe {
        let has_loader = program.segments_of(libc::PT_INTERP).next().is_some();
        match has_loader && libc::getauxval(libc::AT_BASE) == 0 {
            true => ptr::with_exposed_provenance(libc::getauxval(libc::AT_EXECFN) as usize),
            false => ptr::null(),
        }
    }
}

/// The head of the list that the loader keeps for debuggers. A static program has none.
fn debug_record(program: &Object) -> Option<&'static Debug> {
    let dynamic = program.contents(program.segments_of(PT_DYNAMIC).next()?)?;
    let (words, _) = dynamic.as_chunks::<8>();
    let [_, value] = (words.as_chunks::<2>().0.iter())
        .map(|entry| entry.map(u64::from_ne_bytes))
        .find(|&[tag, _]| tag == DT_DEBUG)?;
    // SAFETY: the loader has left that entry 0, or pointed it at its record, which lasts for good.
    unsafe { ptr::with_exposed_provenance::<Debug>(value as usize).as_ref() }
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
