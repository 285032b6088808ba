//! Makes libc's malloc family lead to this heap.

use core::ffi::c_int;

use tapmalloc_reloc::{Hook, LIBC, Object, find_object, redirect, redirect_symbols, restore};

use crate::c;
use crate::glibc::{self, Block};
use crate::hook::asked_mode;
use crate::hook::host::{self, Malloc};
use crate::hook::{Failure, confirm};
use crate::hub::Mode;
use crate::os::c_library::{self, Mallinfo, Mallinfo2};
use crate::os::{errno, line};

/// Hooks that send each of libc's functions to its namesake in [`c`].
macro_rules! hooks {
    ($($name:literal $function:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {
        [$({
            #[allow(unused_unsafe)]
            unsafe extern "C" fn replacement($($argument: $type),*) -> $result {
                // SAFETY: the assembly is a comment, and the C caller keeps the contract of the
                // function with this name.
                unsafe {
                    // Were it the same as the exported function, the compiler would put that one's
                    // name in its place, which behind libc means glibc's.
                    core::arch::asm!("/* not exported */", options(nomem, nostack, preserves_flags));
                    c::$function($($argument),*)
                }
            }
            static HOOK: Hook = Hook::new($name, replacement as *const ()).defined_in(LIBC).optional();
            &HOOK
        }),+]
    };
}

/// What runs at every start. Each name costs a page of libc's symbol table, so rare ones wait for a
/// takeover: their blocks stay glibc's, and find their way back.
static COMMON: [&Hook; 10] = hooks! {
    c"free" free(block: Block) -> ();
    c"realloc" realloc(block: Block, size: usize) -> Block;
    c"malloc_usable_size" malloc_usable_size(block: Block) -> usize;
    c"free_sized" free_sized(block: Block, size: usize) -> ();
    c"free_aligned_sized" free_aligned_sized(block: Block, align: usize, size: usize) -> ();
    c"malloc" malloc(size: usize) -> Block;
    c"calloc" calloc(count: usize, size: usize) -> Block;
    c"posix_memalign" posix_memalign(output: *mut Block, align: usize, size: usize) -> c_int;
    c"aligned_alloc" aligned_alloc(align: usize, size: usize) -> Block;
    c"memalign" memalign(align: usize, size: usize) -> Block;
};

/// How many of those, from the first on, take a block.
const TAKERS: usize = 5;

static RARE: [&Hook; 8] = hooks! {
    c"valloc" valloc(size: usize) -> Block;
    c"pvalloc" pvalloc(size: usize) -> Block;
    c"mallopt" mallopt(parameter: c_int, value: c_int) -> c_int;
    c"malloc_trim" malloc_trim(pad: usize) -> c_int;
    c"mallinfo" mallinfo() -> Mallinfo;
    c"mallinfo2" mallinfo2() -> Mallinfo2;
    c"malloc_stats" malloc_stats() -> ();
    c"malloc_info" malloc_info(options: c_int, stream: *mut libc::FILE) -> c_int;
};

/// See [`super::at_load`].
pub(super) fn at_load() -> bool {
    let mode = asked_mode();
    let definers = host::Definers::find(glibc::bind_to);
    if definers.begin_with_us() {
        host::note_ours();
        if mode != Some(Mode::None) {
            // SAFETY: the replacements are the process's malloc, which is never unloaded. If the
            // kernel refuses, glibc's blocks still find their way back.
            let _ = unsafe { redirect_symbols(&COMMON) };
        }
    } else if mode == Some(Mode::Reloc)
        && host::malloc() == Malloc::Glibc
        && came_with_the_program()
        && let Err(error) = take_over()
    {
        let libc = c_library::NAME;
        line::report(format_args!("{libc}'s malloc stays in charge: {error}"));
    }
    definers.are_us_and_others()
}

fn take_over() -> Result<(), Failure> {
    let (takers, givers) = COMMON.split_at(TAKERS);
    // SAFETY: the replacements keep their functions' contracts for blocks of either heap, and the
    // heap's constructor has pinned them.
    unsafe {
        // This fails where a library loaded later would hand our blocks to glibc's `free`.
        redirect_symbols(takers)?;
        let taken = redirect(takers).map_err(Failure::from);
        let taken = taken
            .and_then(|_| confirm(takers))
            .and_then(|()| try_libc());
        // `realloc` hands out blocks as well, which a `free` that was missed would get.
        taken.inspect_err(|_| _ = restore(takers))?;
        redirect(givers)?;
        host::note_ours();
        if let Err(error) = redirect(&RARE) {
            line::report(format_args!(
                "valloc, mallopt and the statistics stay glibc's: {error}"
            ));
        }
    }
    Ok(())
}

/// Has libc make a call of its own, in case it reaches `realloc` in a way that no table shows.
fn try_libc() -> Result<(), Failure> {
    let block = errno::preserve(c_library::reallocate_internally);
    // SAFETY: the block is new, and this heap's `free` takes one of either heap.
    let arrived = unsafe {
        let arrived = c::owns(block);
        c::free(block);
        arrived
    };
    arrived.then_some(()).ok_or(Failure::Bypassed(c"realloc"))
}

/// Whether this object was loaded at start, when no code can have kept a pointer to glibc's `free`.
///
/// Objects are listed in load order, and libc is there from the start. After it come the loader and
/// those that an earlier one needs; the first that none needs was opened by `dlopen`.
fn came_with_the_program() -> bool {
    let is_needed = |object: &Object| {
        let needer = find_object(|other| match other.span() == object.span() {
            true => Some(false),
            false => other
                .needed()
                .any(|name| object.is_named(name))
                .then_some(true),
        });
        needer == Some(true)
    };
    let mut past_libc = false;
    let verdict = find_object(|object| {
        if past_libc && !is_needed(object) {
            return Some(false);
        }
        past_libc |= object.is_named(LIBC);
        object
            .contains((at_load as *const ()).addr())
            .then_some(true)
    });
    verdict == Some(true)
}
