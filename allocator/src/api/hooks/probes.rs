//! The calls that the health check makes. Each goes to libc as any other code's would, and works
//! on memory of its own.

#![allow(unsafe_code)]

use core::alloc::{GlobalAlloc, Layout};
use core::ffi::{CStr, c_char, c_int, c_void};
use core::{mem, ptr};

use tapmalloc_reloc::find_object;

use super::orig;
use super::witness::{ANY, Witness};
use crate::api::events::Kind;
use crate::global::Tapmalloc;
use crate::hub::{self, Mode};
use crate::os::memory::page_size;
use crate::os::{bypass, c_heap, c_library};

/// What it takes to see a route.
#[derive(Clone, Copy)]
pub(super) enum Needs {
    Nothing,
    Hooks,
    LaterLoads,
    Patch,
    Backstop,
}

pub(super) struct Probe {
    pub(super) name: &'static CStr,
    pub(super) needs: Needs,
    /// Whether the event came; `None` if the call could not be made.
    pub(super) run: fn(&Witness) -> Option<bool>,
}

macro_rules! probes {
    ($($name:literal needs $needs:ident: $run:expr,)*) => {
        pub(super) static PROBES: [Probe; [$($name),*].len()] =
            [$(Probe { name: $name, needs: Needs::$needs, run: $run }),*];
    };
}

probes! {
    c"heap" needs Nothing: heap,
    c"free" needs Patch: free,
    c"mmap" needs Hooks: |witness| map_over(witness, libc::mmap),
    c"mmap64" needs Hooks: |witness| map_over(witness, libc::mmap64),
    c"munmap" needs Hooks: |witness| unmap(witness, libc::munmap),
    c"mremap" needs Hooks: mremap,
    c"madvise" needs Hooks: madvise,
    c"process_madvise" needs LaterLoads: process_madvise,
    c"shmat" needs Hooks: |witness| Some(shared_segment(witness)?.0),
    c"shmdt" needs Hooks: |witness| Some(shared_segment(witness)?.1),
    c"sbrk" needs Hooks: sbrk,
    c"brk" needs Hooks: brk,
    c"syscall" needs Hooks: syscall,
    c"dlclose" needs Hooks: dlclose,
    c"later_loads" needs LaterLoads: later_loads,
    c"libc_internal" needs Patch: libc_internal,
    c"inline_syscall" needs Backstop: |witness| unmap(witness, bypass::unmap),
}

const ANONYMOUS: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
/// More than an allocator usually keeps for itself when it is freed.
const LARGE: usize = 40 << 20;

type Map = unsafe extern "C" fn(*mut c_void, usize, c_int, c_int, c_int, i64) -> *mut c_void;
type Unmap = unsafe extern "C" fn(*mut c_void, usize) -> c_int;

/// Maps `count` pages, which the caller is to unmap.
fn pages(count: usize) -> Option<*mut c_void> {
    let size = count * page_size();
    // SAFETY: without `MAP_FIXED` nothing is replaced.
    let start = unsafe { libc::mmap(ptr::null_mut(), size, libc::PROT_READ, ANONYMOUS, -1, 0) };
    (start != libc::MAP_FAILED).then_some(start)
}

/// Lends `probe` a page, which it leaves mapped.
fn with_page(witness: &Witness, probe: impl FnOnce(*mut c_void) -> i64) -> Option<bool> {
    let page = pages(1)?;
    let heard = witness.hears(page.addr(), || probe(page));
    // SAFETY: the page is ours.
    unsafe { libc::munmap(page, page_size()) };
    Some(heard)
}

fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the name is a C string, and so is what `dlerror` clears.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        if address.is_null() {
            libc::dlerror();
        }
        (!address.is_null()).then_some(address)
    }
}

fn heap(witness: &Witness) -> Option<bool> {
    let layout = Layout::from_size_align(LARGE, 1).ok()?;
    // SAFETY: the size is not 0.
    let block = unsafe { Tapmalloc.alloc(layout) };
    // SAFETY: the block is ours.
    let free = || unsafe { Tapmalloc.dealloc(block, layout) };
    gives_back(witness, block.addr(), free, || _ = crate::global::trim())
}

fn free(witness: &Witness) -> Option<bool> {
    let block = c_heap::allocate(LARGE);
    // SAFETY: the block is ours.
    let free = || unsafe { c_heap::free(block) };
    gives_back(witness, block.addr(), free, c_heap::trim)
}

/// An allocator may keep even a large block's pages, until it is trimmed.
fn gives_back(
    witness: &Witness,
    block: usize,
    free: impl FnOnce(),
    trim: impl FnOnce(),
) -> Option<bool> {
    let middle = block + LARGE / 2;
    (block != 0).then(|| witness.hears(middle, free) || witness.hears(middle, trim))
}

fn map_over(witness: &Witness, map: Map) -> Option<bool> {
    let flags = ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: the page is ours to replace.
    with_page(witness, |page| unsafe {
        map(page, page_size(), 0, flags, -1, 0) as i64
    })
}

fn unmap(witness: &Witness, unmap: Unmap) -> Option<bool> {
    let page = pages(1)?;
    // SAFETY: the page is ours.
    Some(witness.hears(page.addr(), || unsafe { unmap(page, page_size()) }))
}

fn mremap(witness: &Witness) -> Option<bool> {
    let (start, page) = (pages(2)?, page_size());
    // SAFETY: both pages are ours, and the first still is after the call.
    unsafe {
        let heard = witness.hears(start.addr() + page, || {
            libc::mremap(start, 2 * page, page, 0)
        });
        libc::munmap(start, page);
        Some(heard)
    }
}

fn madvise(witness: &Witness) -> Option<bool> {
    // SAFETY: the page is ours to empty.
    with_page(witness, |page| unsafe {
        libc::madvise(page, 1, libc::MADV_DONTNEED).into()
    })
}

/// The event comes before the call, which can therefore be one that the kernel refuses.
fn process_madvise(witness: &Witness) -> Option<bool> {
    type Advise = unsafe extern "C" fn(c_int, *const libc::iovec, usize, c_int, u32) -> i64;
    let advise = symbol(c"process_madvise")?;
    // SAFETY: that is the function's type, and -1 names no process.
    with_page(witness, |iov_base| unsafe {
        let range = libc::iovec {
            iov_base,
            iov_len: 1,
        };
        mem::transmute::<*mut c_void, Advise>(advise)(-1, &range, 1, libc::MADV_DONTNEED, 0)
    })
}

/// Attaches a segment over a page and detaches it. Returns whether each was heard.
fn shared_segment(witness: &Witness) -> Option<(bool, bool)> {
    let page = pages(1)?;
    // SAFETY: the page and the segment are ours, and one of the last two calls releases the page.
    unsafe {
        let segment = libc::shmget(libc::IPC_PRIVATE, page_size(), 0o600);
        let mut attached = ptr::null_mut();
        let attach = || attached = libc::shmat(segment, page, libc::SHM_REMAP);
        let first = witness.hears(page.addr(), attach);
        libc::shmctl(segment, libc::IPC_RMID, ptr::null_mut());
        if attached != page {
            orig::munmap(page, page_size());
            return None;
        }
        Some((first, witness.hears(page.addr(), || libc::shmdt(page))))
    }
}

/// The break is shared with glibc's malloc, so these two listen for a call that does not move it.
fn break_call(witness: &Witness, kind: Kind, address: usize, call: impl FnOnce()) -> Option<bool> {
    if (hub::get().status)().mode == Mode::None {
        return Some(false);
    }
    witness.listen(kind, || witness.hears(address, call)).ok()
}

fn sbrk(witness: &Witness) -> Option<bool> {
    // SAFETY: this only asks.
    break_call(witness, Kind::SBRK, 0, || _ = unsafe { libc::sbrk(0) })
}

fn brk(witness: &Witness) -> Option<bool> {
    let impossible = ptr::without_provenance_mut::<c_void>(usize::MAX / 2);
    // SAFETY: the break cannot move there.
    let call = || _ = unsafe { libc::brk(impossible) };
    break_call(witness, Kind::BRK, impossible.addr(), call)
}

fn syscall(witness: &Witness) -> Option<bool> {
    let page = pages(1)?;
    // SAFETY: the page is ours.
    let unmap = || unsafe { libc::syscall(libc::SYS_munmap, page, page_size()) };
    Some(witness.hears(page.addr(), unmap))
}

/// Opens and closes one of glibc's smallest libraries that is not in use.
fn dlclose(witness: &Witness) -> Option<bool> {
    type Open = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
    // SAFETY: that is the function's type. It is looked up, as a reference to it draws a warning
    // from every static link.
    unsafe {
        let open = mem::transmute::<*mut c_void, Open>(symbol(c"dlopen")?);
        for name in [c"libanl.so.1", c"libutil.so.1", c"libBrokenLocale.so.1"] {
            let in_use = open(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if !in_use.is_null() {
                libc::dlclose(in_use);
                continue;
            }
            let handle = open(name.as_ptr(), libc::RTLD_LAZY);
            if !handle.is_null() {
                let inside = find_object(|it| it.is_named(name).then(|| it.span().start));
                let heard = witness.hears(inside.unwrap_or(ANY), || libc::dlclose(handle));
                return inside.map(|_| heard);
            }
            libc::dlerror();
        }
        None
    }
}

/// `dlsym` finds what a library loaded now would be bound to.
fn later_loads(witness: &Witness) -> Option<bool> {
    // SAFETY: that is the function's type.
    unmap(witness, unsafe {
        mem::transmute::<*mut c_void, Unmap>(symbol(c"munmap")?)
    })
}

fn libc_internal(witness: &Witness) -> Option<bool> {
    c_library::release_internally(|release| witness.hears(ANY, release))
}
