//! C++'s `new` and `delete`, in the shared library only.
//!
//! In the static library they would collide with a program's own, yet both libraries come from one
//! compilation. So `_Zname` is defined here as `_[Z]name`, which nothing refers to. For the shared
//! library `build.rs` has the linker add the true name, and the list of exports, in which the odd
//! name is a pattern, then matches the true one alone.
//!
//! They go straight to the heap, unless the program wraps `malloc`: see `neighbours/wrapper.rs`.
//! A program may replace the base forms, so the others reach those through the dynamic linker.
//! When memory runs out, the call is passed to the C++ library's own definition, which runs the
//! new-handler and throws. Each such call is the last thing its function does, so the compiler
//! makes it a jump and the exception meets no frame of ours.

use core::ffi::{CStr, c_void};
use core::mem;

use tapmalloc::internal::c;

use crate::{cpp_runtime, wrapped};

type Block = *mut c_void;
/// Any form of `new`: the size, then an alignment and a `nothrow` tag as the form has them.
type New = unsafe extern "C" fn(usize, usize, usize) -> Block;

// Weak, so that a C program can link the static library.
core::arch::global_asm!(
    ".weak _Znwm, _ZnwmSt11align_val_t, _Znam, _ZnamSt11align_val_t",
    ".weak _ZdlPv, _ZdlPvSt11align_val_t, _ZdaPv, _ZdaPvSt11align_val_t",
);

// The definitions that the process uses: ours, or the program's.
unsafe extern "C" {
    fn _Znwm(size: usize) -> Block;
    fn _ZnwmSt11align_val_t(size: usize, align: usize) -> Block;
    fn _Znam(size: usize) -> Block;
    fn _ZnamSt11align_val_t(size: usize, align: usize) -> Block;
    fn _ZdlPv(block: Block);
    fn _ZdlPvSt11align_val_t(block: Block, align: usize);
    fn _ZdaPv(block: Block);
    fn _ZdaPvSt11align_val_t(block: Block, align: usize);
}

macro_rules! operators {
    ($($name:literal fn $function:ident $arguments:tt $(-> $result:ty)? { $($body:tt)* })*) => {$(
        #[unsafe(export_name = concat!("_[Z]", $name))]
        #[allow(unused_unsafe)]
        unsafe extern "C" fn $function $arguments $(-> $result)? {
            // SAFETY: the C++ caller keeps the contract of the operator with this name.
            unsafe { $($body)* }
        }
    )*};
}

operators! {
    "nwm" fn new(size: usize) -> Block {
        let block = c::try_malloc(size);
        if block.is_null() { new_slowly(size) } else { block }
    }
    "nwmSt11align_val_t" fn new_aligned(size: usize, align: usize) -> Block {
        or_next(c::memalign(align, size), c"_ZnwmSt11align_val_t", size, align)
    }
    "nam" fn new_array(size: usize) -> Block { _Znwm(size) }
    "namSt11align_val_t" fn new_array_aligned(size: usize, align: usize) -> Block {
        _ZnwmSt11align_val_t(size, align)
    }

    "nwmRKSt9nothrow_t" fn try_new(size: usize, tag: usize) -> Block {
        or_next(unless_replaced(1, size), c"_ZnwmRKSt9nothrow_t", size, tag)
    }
    "namRKSt9nothrow_t" fn try_new_array(size: usize, tag: usize) -> Block {
        or_next(unless_replaced(1, size), c"_ZnamRKSt9nothrow_t", size, tag)
    }
    "nwmSt11align_val_tRKSt9nothrow_t" fn try_new_aligned(size: usize, align: usize) -> Block {
        or_next(unless_replaced(align, size), c"_ZnwmSt11align_val_tRKSt9nothrow_t", size, align)
    }
    "namSt11align_val_tRKSt9nothrow_t" fn try_new_array_aligned(size: usize, align: usize) -> Block {
        or_next(unless_replaced(align, size), c"_ZnamSt11align_val_tRKSt9nothrow_t", size, align)
    }

    "dlPv" fn delete(block: Block) { c::free(block) }
    "dlPvm" fn delete_sized(block: Block) { _ZdlPv(block) }
    "dlPvRKSt9nothrow_t" fn delete_tagged(block: Block) { _ZdlPv(block) }
    "daPv" fn delete_array(block: Block) { _ZdlPv(block) }
    "daPvm" fn delete_array_sized(block: Block) { _ZdaPv(block) }
    "daPvRKSt9nothrow_t" fn delete_array_tagged(block: Block) { _ZdaPv(block) }

    "dlPvSt11align_val_t" fn delete_aligned(block: Block) { c::free(block) }
    "dlPvmSt11align_val_t" fn delete_aligned_sized(block: Block, _size: usize, align: usize) {
        _ZdlPvSt11align_val_t(block, align)
    }
    "dlPvSt11align_val_tRKSt9nothrow_t" fn delete_aligned_tagged(block: Block, align: usize) {
        _ZdlPvSt11align_val_t(block, align)
    }
    "daPvSt11align_val_t" fn delete_array_aligned(block: Block, align: usize) {
        _ZdlPvSt11align_val_t(block, align)
    }
    "daPvmSt11align_val_t" fn delete_array_aligned_sized(block: Block, _size: usize, align: usize) {
        _ZdaPvSt11align_val_t(block, align)
    }
    "daPvSt11align_val_tRKSt9nothrow_t" fn delete_array_aligned_tagged(block: Block, align: usize) {
        _ZdaPvSt11align_val_t(block, align)
    }
}

#[cold]
#[inline(never)]
unsafe extern "C" fn new_slowly(size: usize) -> Block {
    // SAFETY: the name is that of `new` with a size alone.
    unsafe { or_next(c::malloc(size), c"_Znwm", size, 0) }
}

/// Allocates, unless the program has a `new` of its own that must be the one to do it.
fn unless_replaced(align: usize, size: usize) -> Block {
    let forms = [
        _Znwm as Block,
        _Znam as Block,
        _ZnwmSt11align_val_t as Block,
        _ZnamSt11align_val_t as Block,
    ];
    if !forms.into_iter().all(cpp_runtime::is_ours) {
        core::ptr::null_mut()
    } else if wrapped::is_routed() {
        wrapped::allocate(align, size)
    } else {
        c::memalign(align, size)
    }
}

/// `block`, or if that is null, whatever the C++ library's `name` makes of the arguments.
///
/// # Safety
/// `name` is a form of `new`, whose second argument is `second` if it has one. A third can only
/// be the `nothrow` tag, which is never read.
#[inline(always)]
pub(crate) unsafe fn or_next(block: Block, name: &CStr, size: usize, second: usize) -> Block {
    if !block.is_null() {
        return block;
    }
    // SAFETY: `name` is a form of `new` that takes these arguments, or only the first of them.
    unsafe { next(name)(size, second, 1) }
}

/// The C++ library's definition of `name`, or what is left to do without one.
#[cold]
#[inline(never)]
fn next(name: &CStr) -> New {
    unsafe extern "C" fn stop(size: usize, _second: usize, _third: usize) -> Block {
        c::stop_without_memory(size)
    }
    unsafe extern "C" fn refuse(_size: usize, _second: usize, _third: usize) -> Block {
        core::ptr::null_mut()
    }
    match cpp_runtime::find(name) {
        // SAFETY: each name that comes here is a form of `new`.
        Some(function) => unsafe { mem::transmute::<Block, New>(function.as_ptr()) },
        None if name.to_bytes().ends_with(b"nothrow_t") => refuse,
        None => stop,
    }
}
