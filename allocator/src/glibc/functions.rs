//! libc's own malloc family, wherever the usual names have been made to lead.

use core::ffi::{CStr, c_void};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};
use core::{mem, ptr};

use tapmalloc_reloc::{LIBC, Object, find_object};

use crate::os::c_library::{MEMALIGN_IS_SELF_CONTAINED, Mallinfo};

pub(crate) type Block = *mut c_void;
pub(crate) type Free = unsafe extern "C" fn(Block);
pub(crate) type Realloc = unsafe extern "C" fn(Block, usize) -> Block;

/// One of libc's functions.
struct Function {
    name: &'static CStr,
    /// A second name that nobody redirects, or the first again.
    alias: &'static CStr,
    address: AtomicPtr<()>,
}

static FREE: Function = Function::new(c"free", c"__libc_free");
static REALLOC: Function = Function::new(c"realloc", c"__libc_realloc");
static USABLE_SIZE: Function = Function::new(c"malloc_usable_size", c"malloc_usable_size");
static ALLOCATE: Function = match MEMALIGN_IS_SELF_CONTAINED {
    true => Function::new(c"memalign", c"__libc_memalign"),
    false => Function::new(c"malloc", c"malloc"),
};
static MALLINFO: Function = Function::new(c"mallinfo", c"__libc_mallinfo");

impl Function {
    const fn new(name: &'static CStr, alias: &'static CStr) -> Self {
        let address = AtomicPtr::new(ptr::null_mut());
        Self {
            name,
            alias,
            address,
        }
    }

    /// The first answer stands, since a later one could be a hook of ours.
    fn bind(&self, libc: &Object) {
        let named = libc.function(self.name);
        let own = named.filter(|it| libc.contains(it.addr()));
        if let Some(found) = own.or_else(|| libc.function(self.alias)).or(named) {
            let unbound = ptr::null_mut();
            let _ = (self.address).compare_exchange(unbound, found.cast_mut(), Relaxed, Relaxed);
        }
    }

    fn get(&self) -> Option<*mut ()> {
        bind();
        Some(self.address.load(Relaxed)).filter(|it| !it.is_null())
    }
}

/// Finds the functions, the first time. It must run before this copy of the crate redirects any of
/// them. It takes the loader's lock, which `free` must not need: a forked child may find it held.
pub(crate) fn bind() {
    if !IS_BOUND.load(Acquire) {
        find_object(|it| it.is_named(LIBC).then(|| bind_to(it)));
    }
}

/// As [`bind`], for a caller that has found libc already.
pub(crate) fn bind_to(libc: &Object) {
    let all = [&FREE, &REALLOC, &USABLE_SIZE, &ALLOCATE, &MALLINFO];
    all.iter().for_each(|function| function.bind(libc));
    IS_BOUND.store(true, Release);
}

static IS_BOUND: AtomicBool = AtomicBool::new(false);

/// glibc's own functions for a block that is its.
pub(crate) struct Owner {
    pub(crate) free: Free,
    pub(crate) realloc: Realloc,
}

/// `None` if the process has no shared glibc.
pub(super) fn owner() -> Option<Owner> {
    USABLE_SIZE.get()?;
    // SAFETY: those are the functions' types.
    unsafe {
        Some(Owner {
            free: mem::transmute::<*mut (), Free>(FREE.get()?),
            realloc: mem::transmute::<*mut (), Realloc>(REALLOC.get()?),
        })
    }
}

/// Asks glibc, which takes no lock for this.
///
/// # Safety
/// `block` is a live block of glibc's.
pub(crate) unsafe fn usable_size(block: Block) -> usize {
    type UsableSize = unsafe extern "C" fn(Block) -> usize;
    // SAFETY: that is the function's type, and the block is a live one of glibc's.
    let ask = |function| unsafe { mem::transmute::<*mut (), UsableSize>(function)(block) };
    USABLE_SIZE.get().map_or(0, ask)
}

/// A new block of glibc's, unless it has no memory. `align` is a power of two, and only a wish.
pub(super) fn allocate(align: usize, size: usize) -> Option<Block> {
    type Memalign = extern "C" fn(usize, usize) -> Block;
    type Malloc = extern "C" fn(usize) -> Block;
    let function = ALLOCATE.get()?;
    // SAFETY: the same constant chose the function, and so its type.
    let block = unsafe {
        match MEMALIGN_IS_SELF_CONTAINED {
            true => mem::transmute::<*mut (), Memalign>(function)(align, size),
            false => mem::transmute::<*mut (), Malloc>(function)(size),
        }
    };
    Some(block).filter(|it| !it.is_null())
}

/// glibc's statistics. It takes its locks for these.
pub(super) fn statistics() -> Option<Mallinfo> {
    type Ask = extern "C" fn() -> Mallinfo;
    // SAFETY: that is the function's type.
    Some(unsafe { mem::transmute::<*mut (), Ask>(MALLINFO.get()?) }())
}
