//! Finds the C++ library's own `new`, which runs the new-handler and throws.
//!
//! The library need not be in the global scope, nor have its usual name: a plugin may be opened
//! with `RTLD_LOCAL`, and may bundle a renamed copy or have one linked in.

use core::ffi::{CStr, c_void};
use core::ptr::NonNull;

/// The names that are tried before all other objects, one of which might have a `new` of its own.
const USUAL_NAMES: [&CStr; 3] = [c"libstdc++.so.6", c"libc++.so.1", c"libc++abi.so.1"];

/// A definition of `name` that is not ours.
pub(crate) fn find(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the name is a C string.
    let next = NonNull::new(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) });
    next.or_else(|| {
        USUAL_NAMES
            .into_iter()
            .find_map(|library| find_in(library, name))
    })
    .or_else(|| {
        // The program comes first, and its `new` may well call ours.
        let mut paths = (1..).map_while(path_of_object);
        paths.find_map(|path| find_in(CStr::from_bytes_until_nul(&path).ok()?, name))
    })
}

/// True if `function` is in this library.
pub(crate) fn is_ours(function: *mut c_void) -> bool {
    unsafe extern "C" {
        safe static __ehdr_start: u8;
        safe static _etext: u8;
    }
    ((&raw const __ehdr_start).addr()..(&raw const _etext).addr()).contains(&function.addr())
}

/// A library that has the definition is left open, since its code is about to run.
fn find_in(library: &CStr, name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the name is a C string, and the handle is open.
    unsafe {
        let handle = tapmalloc::internal::reopen(library, 0)?;
        let found = NonNull::new(libc::dlsym(handle.as_ptr(), name.as_ptr()));
        let found = found.filter(|function| !is_ours(function.as_ptr()));
        if found.is_none() {
            libc::dlclose(handle.as_ptr());
        }
        found
    }
}

type Path = [u8; libc::PATH_MAX as usize];

/// The path of the loaded object at `index`. It is copied out, because calling `dlopen` during the
/// walk would take the loader's two locks in the wrong order.
fn path_of_object(index: usize) -> Option<Path> {
    let (mut indices, mut path): (_, Path) = (0.., [0; _]);
    tapmalloc::internal::reloc::find_object(|object| {
        (indices.next() == Some(index)).then(|| {
            let bytes = object.path().to_bytes();
            path.iter_mut()
                .zip(bytes)
                .for_each(|(to, from)| *to = *from);
        })
    })?;
    Some(path)
}
