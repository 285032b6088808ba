//! Each way to replace the page at an address. A route shows the page to its caller, replaces it,
//! and shows the same address again.

#![allow(clippy::undocumented_unsafe_blocks)] // Each acts on memory that the route has just made.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::{CString, c_int, c_void};
use std::path::PathBuf;
use std::{arch, mem, ptr, thread};

use io_uring::opcode;
use libc::{MAP_FIXED, MAP_FIXED_NOREPLACE, MREMAP_FIXED, MREMAP_MAYMOVE};
use tapmalloc::Tapmalloc;
use tapmalloc_harness::Build;

use crate::ring::Ring;

pub type Page = *mut c_void;
pub type Show<'a> = &'a (dyn Fn(Page) + Sync);

/// The least that hears of a route.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Needs {
    Reloc,
    Patch,
    Backstop,
}

/// Its function returns false if this kernel lacks the call.
pub type Route = (&'static str, Needs, fn(Show) -> bool);

/// At least a page on any machine.
pub const SIZE: usize = 64 << 10;
const HUGE: usize = 128 << 20;
const PRIVATE: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
const SHARED: c_int = libc::MAP_SHARED | libc::MAP_ANONYMOUS;

fn map_with(at: Page, size: usize, flags: c_int) -> Page {
    let page = unsafe { libc::mmap(at, size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
    assert_ne!(
        page,
        libc::MAP_FAILED,
        "{}",
        std::io::Error::last_os_error()
    );
    page
}

pub fn map(size: usize) -> Page {
    map_with(ptr::null_mut(), size, PRIVATE)
}

/// `release` leaves a hole, which is then filled by a call that releases nothing.
fn unmapping(show: Show, page: Page, release: impl FnOnce(Page)) -> bool {
    show(page);
    release(page);
    show(map_with(page, SIZE, PRIVATE | MAP_FIXED_NOREPLACE));
    true
}

/// `replace` leaves the address mapped, and returns -1 if the kernel cannot do it.
fn replacing(show: Show, page: Page, replace: impl FnOnce(Page) -> isize) -> bool {
    show(page);
    let is_replaced = replace(page) != -1;
    show(page);
    is_replaced
}

fn advising(show: Show, flags: c_int, advice: &[c_int]) -> bool {
    replacing(show, map_with(ptr::null_mut(), SIZE, flags), |page| {
        let advise = |&advice| unsafe { libc::madvise(page, SIZE, advice) } as isize;
        advice.iter().map(advise).min().unwrap()
    })
}

/// A page that lies wholly in the block at `block`.
fn inside(block: Page) -> Page {
    block.map_addr(|address| (address + 1).next_multiple_of(SIZE))
}

fn attach(at: Page, flags: c_int) -> Page {
    unsafe {
        let segment = libc::shmget(libc::IPC_PRIVATE, SIZE, 0o600);
        let page = libc::shmat(segment, at, flags);
        assert!(page as isize != -1 && libc::shmctl(segment, libc::IPC_RMID, ptr::null_mut()) == 0);
        page
    }
}

pub unsafe fn inline_munmap(page: Page) {
    #[cfg(target_arch = "x86_64")]
    unsafe {
        arch::asm!("syscall", inout("rax") libc::SYS_munmap => _, in("rdi") page, in("rsi") SIZE,
            out("rcx") _, out("r11") _);
    }
    #[cfg(target_arch = "aarch64")]
    unsafe {
        arch::asm!("svc 0", in("x8") libc::SYS_munmap, inout("x0") page => _, in("x1") SIZE);
    }
}

fn plugin() -> PathBuf {
    Build::shared_object("cache/tests/cache/plugin.c").compile()
}

fn thread_stack(show: Show) -> bool {
    // glibc keeps smaller stacks for reuse.
    let builder = thread::Builder::new().stack_size(HUGE);
    let page = thread::scope(|scope| {
        let thread = builder.spawn_scoped(scope, || {
            let local = 0;
            let deep = (&raw const local).expose_provenance() - HUGE / 2;
            let page = inside(ptr::with_exposed_provenance_mut(deep));
            show(page);
            page.addr()
        });
        thread.unwrap().join().unwrap()
    });
    let page = ptr::with_exposed_provenance_mut(page);
    show(map_with(page, SIZE, PRIVATE | MAP_FIXED_NOREPLACE));
    true
}

fn trimming(show: Show) -> bool {
    const BLOCK: usize = 100 << 10;
    let blocks = [(); 32].map(|()| unsafe { libc::malloc(BLOCK) });
    let page = blocks[16].map_addr(|address| address.next_multiple_of(SIZE / 2));
    show(page);
    // The ends stay, so that the pages between are purged and not unmapped.
    unsafe {
        blocks[1..31].iter().for_each(|&block| libc::free(block));
        libc::malloc_trim(0);
    }
    let holds =
        |block: &Page| block.addr() <= page.addr() && page.addr() + 64 <= block.addr() + BLOCK;
    let again = (0..1000)
        .map(|_| unsafe { libc::malloc(BLOCK) })
        .find(holds);
    assert!(again.is_some(), "the address was never handed out again");
    show(page);
    true
}

#[rustfmt::skip]
pub const ROUTES: &[Route] = &[
    ("munmap", Needs::Reloc, |show| {
        unmapping(show, map(SIZE), |page| _ = unsafe { libc::munmap(page, SIZE) })
    }),
    ("mmap over it", Needs::Reloc, |show| {
        replacing(show, map(SIZE), |page| map_with(page, SIZE, PRIVATE | MAP_FIXED) as isize)
    }),
    ("mremap shrinks", Needs::Reloc, |show| unsafe {
        let first = map(2 * SIZE);
        unmapping(show, first.byte_add(SIZE), |_| _ = libc::mremap(first, 2 * SIZE, SIZE, 0))
    }),
    ("mremap moves", Needs::Reloc, |show| unsafe {
        unmapping(show, map(2 * SIZE), |page| _ = libc::mremap(page, SIZE, HUGE, MREMAP_MAYMOVE))
    }),
    ("mremap lands", Needs::Reloc, |show| unsafe {
        let flags = MREMAP_MAYMOVE | MREMAP_FIXED;
        replacing(show, map(SIZE), |page| libc::mremap(map(SIZE), SIZE, SIZE, flags, page) as isize)
    }),
    ("MADV_DONTNEED", Needs::Reloc, |show| advising(show, PRIVATE, &[libc::MADV_DONTNEED])),
    ("MADV_DONTNEED_LOCKED", Needs::Reloc, |show| advising(show, PRIVATE, &[24])),
    ("MADV_REMOVE", Needs::Reloc, |show| advising(show, SHARED, &[libc::MADV_REMOVE])),
    ("MADV_GUARD_INSTALL", Needs::Reloc, |show| advising(show, PRIVATE, &[102, 103])),
    ("process_madvise", Needs::Reloc, |show| replacing(show, map(SIZE), |page| unsafe {
        let range = libc::iovec { iov_base: page, iov_len: SIZE };
        let own = libc::syscall(libc::SYS_pidfd_open, libc::getpid(), 0);
        let number = libc::SYS_process_madvise;
        libc::syscall(number, own, &raw const range, 1_usize, libc::MADV_DONTNEED, 0) as isize
    })),
    ("shmdt", Needs::Reloc, |show| {
        unmapping(show, attach(ptr::null_mut(), 0), |page| _ = unsafe { libc::shmdt(page) })
    }),
    ("shmat over it", Needs::Reloc, |show| {
        replacing(show, map(SIZE), |page| attach(page, libc::SHM_REMAP) as isize)
    }),
    ("sbrk", Needs::Reloc, |show| unsafe {
        let step = 3 * SIZE as isize;
        replacing(show, inside(libc::sbrk(step)), |_| (libc::sbrk(-step), libc::sbrk(step)).1 as isize)
    }),
    ("brk", Needs::Reloc, |show| unsafe {
        let low = libc::sbrk(3 * SIZE as isize);
        replacing(show, inside(low), |_| (libc::brk(low) | libc::brk(low.byte_add(3 * SIZE))) as isize)
    }),
    ("syscall", Needs::Reloc, |show| {
        unmapping(show, map(SIZE), |page| _ = unsafe { libc::syscall(libc::SYS_munmap, page, SIZE) })
    }),
    ("a pointer from dlsym", Needs::Reloc, |show| unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"munmap".as_ptr());
        let munmap = mem::transmute::<Page, extern "C" fn(Page, usize) -> c_int>(found);
        unmapping(show, map(SIZE), |page| _ = munmap(page, SIZE))
    }),
    ("dlclose", Needs::Reloc, |show| unsafe {
        let path = CString::new(plugin().into_os_string().into_encoded_bytes()).unwrap();
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        unmapping(show, libc::dlsym(library, c"plugin_data".as_ptr()), |_| _ = libc::dlclose(library))
    }),
    ("free", Needs::Reloc, |show| unsafe {
        let block = libc::malloc(HUGE);
        unmapping(show, inside(block), |_| libc::free(block))
    }),
    ("realloc", Needs::Reloc, |show| unsafe {
        let block = libc::malloc(2 * HUGE);
        let shrink = |_| _ = std::hint::black_box(libc::realloc(block, HUGE));
        unmapping(show, inside(block.byte_add(HUGE + HUGE / 2)), shrink)
    }),
    ("malloc_trim", Needs::Reloc, trimming),
    ("the crate's heap", Needs::Reloc, |show| unsafe {
        let layout = Layout::array::<u8>(HUGE).unwrap();
        let block = Tapmalloc.alloc(layout);
        unmapping(show, inside(block.cast()), |_| Tapmalloc.dealloc(block, layout))
    }),
    ("a thread's stack", Needs::Patch, thread_stack),
    ("an inline system call", Needs::Backstop, |show| {
        unmapping(show, map(SIZE), |page| unsafe { inline_munmap(page) })
    }),
    ("io_uring's madvise", Needs::Backstop, |show| replacing(show, map(SIZE), |page| unsafe {
        let advise = opcode::Madvise::new(page, SIZE as _, libc::MADV_DONTNEED).build();
        Ring::new(1).unwrap().run(&advise).map_or(-1, |_| 0)
    })),
];
