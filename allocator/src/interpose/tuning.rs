//! Lets a Rust program's `mallopt` and `malloc_trim` reach this heap, while `malloc` is another's.
//!
//! Each call goes on to that `malloc` too. Nothing is redirected unless the object that holds this
//! copy imports one of the two.

use core::ffi::c_int;
use core::mem::transmute;

use tapmalloc_reloc::{Hook, find_object, redirect};

use crate::os::{errno, line};
use crate::{c, heap};

static MALLOPT: Hook = Hook::new(c"mallopt", mallopt as *const ()).optional();
static MALLOC_TRIM: Hook = Hook::new(c"malloc_trim", malloc_trim as *const ()).optional();

/// For the constructor of a copy that does not export the malloc family. The heap's has pinned it.
#[inline(never)]
pub(super) fn forward() {
    let is_imported = find_object(|object| {
        let mut names = object.relocations().map(|slot| slot.name());
        (object.contains((forward as *const ()).addr()))
            .then(|| names.any(|name| name == c"mallopt" || name == c"malloc_trim"))
    });
    if is_imported == Some(true)
        // SAFETY: each replacement has its function's type, and passes the call on.
        && let Err(error) = errno::preserve(|| unsafe { redirect(&[&MALLOPT, &MALLOC_TRIM]) })
    {
        line::report(format_args!(
            "mallopt and malloc_trim will not reach Rust's heap: {error}. Call \
             tapmalloc::settings::set and tapmalloc::trim"
        ));
    }
}

unsafe extern "C" fn mallopt(parameter: c_int, value: c_int) -> c_int {
    type Previous = unsafe extern "C" fn(c_int, c_int) -> c_int;
    let is_ours = heap::set_parameter(parameter, value);
    // SAFETY: that is the function's type, and it takes any numbers.
    let theirs = unsafe { transmute::<*const (), Previous>(MALLOPT.previous())(parameter, value) };
    theirs | c_int::from(is_ours)
}

unsafe extern "C" fn malloc_trim(pad: usize) -> c_int {
    type Previous = unsafe extern "C" fn(usize) -> c_int;
    // SAFETY: that is the function's type, and it takes any number.
    c::malloc_trim(pad) | unsafe { transmute::<*const (), Previous>(MALLOC_TRIM.previous())(pad) }
}
