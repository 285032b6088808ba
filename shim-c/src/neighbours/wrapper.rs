//! Where a program wraps `malloc`, its `new` and `delete` must call the wrapper, as on glibc.
//!
//! Ours go straight to the heap, and a test in them would slow every program. So at load they are
//! redirected to the C++ library's, which call `malloc` and `free` by name.

use core::ffi::{CStr, c_void};

use tapmalloc::internal::c_heap;
use tapmalloc::internal::reloc::{Object, find_object};

use super::hooks::Hooks;
use crate::{operators, wrapped};

/// Every other form calls one of the first four. The `nothrow` ones would reach the C++ library's
/// too, but by a look-up in each call.
const NAMES: &str = "_Znwm\0_ZnwmSt11align_val_t\0_ZdlPv\0_ZdlPvSt11align_val_t\0\
    _ZnwmRKSt9nothrow_t\0_ZnwmSt11align_val_tRKSt9nothrow_t\0\
    _ZnamRKSt9nothrow_t\0_ZnamSt11align_val_tRKSt9nothrow_t\0";
const COUNT: usize = 8;

fn names() -> impl Iterator<Item = &'static CStr> {
    let names = NAMES.as_bytes().split_inclusive(|&byte| byte == 0);
    names.filter_map(|name| CStr::from_bytes_until_nul(name).ok())
}

/// Our operators, and for each name the definition that would have been used without them.
pub(super) struct Operators {
    hooks: Hooks,
    next: [Option<*const ()>; COUNT],
}

impl Operators {
    /// `None` if `object`, which holds this code, has none to redirect, or if it is too late for that.
    pub(super) fn of(object: &Object) -> Option<Self> {
        // If another constructor has run first, the wrapper's `free` may choke on what it got from `new`.
        let is_in_time = !tapmalloc::internal::is_heap_used();
        (object.is_named(c"libtapmalloc.so.0") && is_in_time).then_some(())?;
        Some(Self {
            hooks: Hooks::on(object, COUNT)?,
            next: [None; COUNT],
        })
    }

    /// `object` came with the program, after this library.
    pub(super) fn look_in(&mut self, object: &Object) {
        for (name, next) in names().zip(&mut self.next) {
            *next = next.or_else(|| object.function(name));
        }
    }

    pub(super) fn route(mut self) {
        let Some(aligned_alloc) = find_object(|object| object.function(c"aligned_alloc")) else {
            return;
        };
        // SAFETY: that is the first definition, of an object that came with the program.
        unsafe { wrapped::set_aligned_alloc(aligned_alloc) };
        // A C program may load C++ code later. Until memory runs out, that needs no C++ library.
        let [first, second, third, fourth, ..] = &mut self.next;
        first.get_or_insert(new as _);
        second.get_or_insert(new_aligned as _);
        third.get_or_insert(delete as _);
        fourth.get_or_insert(delete as _);
        for (name, next) in names().zip(self.next) {
            // SAFETY: it is that operator, and what came with the program stays loaded.
            next.inspect(|&next| unsafe { self.hooks.add(name, next) });
        }
        let is_in = self
            .hooks
            .install("new and delete go past the program's malloc");
        if is_in {
            wrapped::note_routed();
        }
    }
}

unsafe extern "C" fn new(size: usize) -> *mut c_void {
    // SAFETY: the name is that of `new` with a size alone.
    unsafe { operators::or_next(wrapped::allocate(1, size), c"_Znwm", size, 0) }
}

unsafe extern "C" fn new_aligned(size: usize, align: usize) -> *mut c_void {
    // SAFETY: the name is that of `new` with a size and an alignment.
    unsafe {
        operators::or_next(
            wrapped::allocate(align, size),
            c"_ZnwmSt11align_val_t",
            size,
            align,
        )
    }
}

unsafe extern "C" fn delete(block: *mut c_void) {
    // SAFETY: the block is null or came from `new`, and so from the process's `malloc`.
    unsafe { c_heap::free(block) }
}
