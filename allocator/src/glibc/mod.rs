//! glibc's malloc as a neighbour: telling its blocks, and giving them back.
//!
//! It is reached by its `__libc_` names, which are never redirected. The layout of its chunks is
//! relied on only as far as it has stood since 2.3: two words before each block, of which the second
//! is the size with three flags. It may call `os` and `hub`.

#![allow(unsafe_code)]

mod release;

use core::ffi::{CStr, c_void};
use core::mem;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr};

use tapmalloc_reloc::{LIBC, find_object};

pub(crate) use self::release::{announced, free, has_waiting};
use crate::hub;
use crate::os::futex::is_readable;
use crate::os::memory::page_size;

pub(crate) type Block = *mut c_void;
pub(crate) type Free = unsafe extern "C" fn(Block);
pub(crate) type Realloc = unsafe extern "C" fn(Block, usize) -> Block;

const WORD: usize = size_of::<usize>();
const HEADER: usize = 2 * WORD;
const SMALLEST_CHUNK: usize = 4 * WORD;
const PREVIOUS_IN_USE: usize = 1;
const MAPPED: usize = 2;
const FLAGS: usize = 7;

/// One of libc's functions, looked up when first needed.
struct Lazy(&'static CStr, AtomicPtr<()>);

static FREE: Lazy = Lazy::new(c"__libc_free");
static REALLOC: Lazy = Lazy::new(c"__libc_realloc");
static MALLINFO: Lazy = Lazy::new(c"__libc_mallinfo");

impl Lazy {
    const fn new(name: &'static CStr) -> Self {
        Self(name, AtomicPtr::new(core::ptr::null_mut()))
    }

    fn get(&self) -> Option<*mut ()> {
        if self.1.load(Relaxed).is_null() {
            let found = find_object(|it| it.is_named(LIBC).then(|| it.symbol(self.0))?);
            self.1.store(found?.cast_mut(), Relaxed);
        }
        Some(self.1.load(Relaxed))
    }
}

/// glibc's own functions for a block that is its.
pub(crate) struct Owner {
    pub(crate) free: Free,
    pub(crate) realloc: Realloc,
}

/// glibc's functions, if `block` has the look of a live block of its. Any address will do.
pub(crate) fn owner_of(block: Block) -> Option<Owner> {
    if !block.addr().is_multiple_of(HEADER) || !has_allocated() || !has_sound_header(block) {
        return None;
    }
    // SAFETY: those are the functions' types.
    unsafe {
        Some(Owner {
            free: mem::transmute::<*mut (), Free>(FREE.get()?),
            realloc: mem::transmute::<*mut (), Realloc>(REALLOC.get()?),
        })
    }
}

/// In most processes it never has, and then no pointer is taken for its.
fn has_allocated() -> bool {
    static KNOWN: AtomicBool = AtomicBool::new(false);
    // Asking takes glibc's locks, which a handler may be running under.
    if KNOWN.load(Relaxed) || (hub::get().in_handler)() {
        return true;
    }
    type Ask = extern "C" fn() -> libc::mallinfo;
    // SAFETY: that is the function's type.
    let ask = |function| unsafe { mem::transmute::<*mut (), Ask>(function)() };
    let has = MALLINFO
        .get()
        .map(ask)
        .is_some_and(|it| it.arena != 0 || it.hblks != 0);
    KNOWN.fetch_or(has, Relaxed) || has
}

fn has_sound_header(block: Block) -> bool {
    let read = |chunk: Block| {
        // SAFETY: the two words are aligned, so on one page, which is readable.
        is_readable(chunk.addr()).then(|| unsafe { chunk.cast::<[usize; 2]>().read_volatile() })
    };
    let chunk = block.wrapping_byte_sub(HEADER);
    let Some([offset, head]) = read(chunk) else {
        return false;
    };
    let size = head & !FLAGS;
    if size < SMALLEST_CHUNK || !size.is_multiple_of(HEADER) || size >> 48 != 0 {
        return false;
    }
    let end = chunk.wrapping_byte_add(size);
    if head & MAPPED != 0 {
        let bounds = chunk.addr().wrapping_sub(offset) | end.addr();
        return bounds.is_multiple_of(page_size()) && is_readable(end.addr() - HEADER);
    }
    read(end).is_some_and(|[_, next]| next & PREVIOUS_IN_USE != 0 && next >> 48 == 0)
}

/// # Safety
/// `block` is a live block of glibc's.
pub(crate) unsafe fn usable_size(block: Block) -> usize {
    // SAFETY: the caller's promise. Only a flag in the word can change meanwhile.
    let head = unsafe { block.cast::<usize>().sub(1).read_volatile() };
    // A chunk in an arena also has the use of its successor's first word.
    (head & !FLAGS) - if head & MAPPED != 0 { HEADER } else { WORD }
}
