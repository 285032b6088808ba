//! Wrappers for glibc's malloc while it stays in charge.
//!
//! In `reloc` mode its system calls are not seen, so each block's pages are reported as it is freed.
//! In `patch` mode they are seen under its lock, where calling it again would hang; so what a
//! handler allocates there comes from this heap. In both, what a handler frees waits.

use core::ffi::c_int;
use core::mem::transmute;
use core::ptr;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tapmalloc_reloc::{Hook, LIBC, redirect};

use crate::c;
use crate::event::{self, Flags, Kind};
use crate::glibc::{self, Block, Free, Realloc};
use crate::hook::host::Malloc;
use crate::hook::{Failure, confirm};
use crate::hub::Mode;

static FREE: Hook = Hook::new(c"free", free as *const ()).defined_in(LIBC);
static REALLOC: Hook = Hook::new(c"realloc", realloc as *const ()).defined_in(LIBC);
static USABLE_SIZE: Hook =
    Hook::new(c"malloc_usable_size", usable_size as *const ()).defined_in(LIBC);

/// Hooks that serve a handler under glibc's lock from this heap, and pass all other calls on.
macro_rules! givers {
    ($($name:literal $function:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {
        [$({
            #[allow(unused_unsafe)]
            unsafe extern "C" fn replacement($($argument: $type),*) -> $result {
                type Previous = unsafe extern "C" fn($($type),*) -> $result;
                // Out of line, so that the usual call needs no frame.
                #[cold]
                #[inline(never)]
                unsafe extern "C" fn divert($($argument: $type),*) -> $result {
                    // SAFETY: the C caller keeps this function's contract.
                    unsafe { c::$function($($argument),*) }
                }
                // SAFETY: both are this function, whose contract the C caller keeps.
                unsafe {
                    match is_locked() {
                        true => divert($($argument),*),
                        false => transmute::<*const (), Previous>(HOOK.previous())($($argument),*),
                    }
                }
            }
            static HOOK: Hook = Hook::new($name, replacement as *const ()).defined_in(LIBC);
            &HOOK
        }),+]
    };
}

static GIVERS: [&Hook; 5] = givers! {
    c"malloc" malloc(size: usize) -> Block;
    c"calloc" calloc(count: usize, size: usize) -> Block;
    c"posix_memalign" posix_memalign(output: *mut Block, align: usize, size: usize) -> c_int;
    c"aligned_alloc" aligned_alloc(align: usize, size: usize) -> Block;
    c"memalign" memalign(align: usize, size: usize) -> Block;
};

static IS_PATCHED: AtomicBool = AtomicBool::new(false);

/// Puts in the wrappers that `mode` needs. This object is pinned.
pub(crate) fn wrap(in_charge: Malloc, mode: Mode) -> Result<(), Failure> {
    if in_charge != Malloc::Glibc {
        return Ok(());
    }
    IS_PATCHED.fetch_or(mode == Mode::Patch, Relaxed);
    glibc::bind();
    let takers = [&FREE, &REALLOC, &USABLE_SIZE];
    // SAFETY: each replacement keeps its function's contract, for blocks of either heap.
    unsafe {
        let report = redirect(&takers)?;
        confirm(&takers)?;
        if mode == Mode::Patch && report.later_loads {
            redirect(&GIVERS)?;
        }
    }
    Ok(())
}

#[inline(always)]
fn is_locked() -> bool {
    event::thread_flags().contains(Flags::MALLOC_LOCKED)
}

/// Whether a block can go straight to glibc.
#[inline(always)]
fn is_plain() -> bool {
    let is_heard = !IS_PATCHED.load(Relaxed) && event::wanted(Kind::VM_UNMAPPED);
    !is_heard && !event::in_handler() && !glibc::has_waiting()
}

unsafe extern "C" fn free(block: Block) {
    // Before 2.32 the loader calls this, with null, while it finds a thread's storage for us.
    if block.is_null() {
        return;
    }
    // SAFETY: that is the function's type, and the caller gives up a block of one of the two heaps.
    unsafe {
        let previous = transmute::<*const (), Free>(FREE.previous());
        match is_plain() && !c::owns(block) {
            true => previous(block),
            false => free_slowly(block, previous),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn free_slowly(block: Block, previous: Free) {
    // SAFETY: the caller gives up a block of one of the two heaps.
    unsafe {
        if c::owns(block) {
            c::free(block);
        } else {
            glibc::free(block, previous);
        }
    }
}

unsafe extern "C" fn realloc(block: Block, size: usize) -> Block {
    // SAFETY: that is the function's type; the caller passes null or a block of one of the two
    // heaps; and both blocks hold the bytes that are copied.
    unsafe {
        let previous = transmute::<*const (), Realloc>(REALLOC.previous());
        let allocate = || {
            if is_locked() {
                c::malloc(size)
            } else {
                previous(ptr::null_mut(), size)
            }
        };
        if block.is_null() {
            allocate()
        } else if c::owns(block) {
            c::realloc(block, size)
        } else if is_plain() {
            previous(block, size)
        } else if !event::in_handler() {
            glibc::announced(block, || previous(block, size))
        } else if size == 0 {
            free(block);
            ptr::null_mut()
        } else {
            let moved = allocate();
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, glibc::usable_size(block).min(size));
                free(block);
            }
            moved
        }
    }
}

unsafe extern "C" fn usable_size(block: Block) -> usize {
    type UsableSize = unsafe extern "C" fn(Block) -> usize;
    // SAFETY: that is the function's type, and the caller passes null or a live block.
    unsafe {
        match c::owns(block) {
            true => c::malloc_usable_size(block),
            false => transmute::<*const (), UsableSize>(USABLE_SIZE.previous())(block),
        }
    }
}
