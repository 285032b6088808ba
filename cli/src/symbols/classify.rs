//! Tells the frames of the allocator and of standard libraries from the program's own.

use super::symbol::Symbol;

const ALLOCATOR_PREFIXES: [&str; 5] = [
    "tapmalloc::",
    "tapmalloc_trace::",
    "tapmalloc_shim::",
    "operator new(",
    "operator new[](",
];
const ALLOCATOR_FUNCTIONS: [&str; 3] = ["__rust_alloc", "__rust_alloc_zeroed", "__rust_realloc"];
/// It runs the program's own code.
const CALLS_BACK: &str = "::count_allocations";
/// In a static program, no module tells these from the program's own code.
const C_FUNCTIONS: &str =
    "malloc calloc realloc aligned_alloc memalign posix_memalign valloc pvalloc";
const RUNTIME_PREFIXES: [&str; 5] = ["std::", "__gnu_cxx::", "alloc::", "core::", "hashbrown::"];
const RUNTIME_FOLDERS: [&str; 4] = ["/include/c++/", "/rustc/", "/rust/deps/", "/rustlib/src/"];
const SYSTEM_LIBRARIES: [&str; 9] = [
    "libc.so",
    "libc-2.",
    "libpthread",
    "libdl.so",
    "ld-musl-",
    "libc.musl-",
    "libstdc++.so",
    "libc++.so",
    "libgcc_s.so",
];

impl Symbol {
    /// It and all that it calls are left out of stacks.
    pub(super) fn is_allocator(&self) -> bool {
        let name = self.function.trim_start_matches('<');
        let is_ours = (ALLOCATOR_PREFIXES.iter()).any(|prefix| name.starts_with(prefix));
        is_ours && !name.contains(CALLS_BACK)
            || ALLOCATOR_FUNCTIONS.contains(&name.trim_start_matches("__rustc::"))
    }

    /// It allocates on its caller's behalf, as `strdup` and `Vec::push` do.
    pub(super) fn is_runtime(&self) -> bool {
        let name = self.function.trim_start_matches('<');
        let file = self.file.as_deref().unwrap_or_default();
        self.is_in_system_library()
            || C_FUNCTIONS.split(' ').any(|function| function == name)
            || RUNTIME_PREFIXES
                .iter()
                .any(|prefix| name.starts_with(prefix))
            || RUNTIME_FOLDERS.iter().any(|folder| file.contains(folder))
    }

    /// It is in the C or C++ library, or in the dynamic loader.
    pub fn is_in_system_library(&self) -> bool {
        let module = self.module_name().unwrap_or_default();
        self.is_in_loader() || SYSTEM_LIBRARIES.iter().any(|name| module.starts_with(name))
    }

    pub fn is_in_loader(&self) -> bool {
        self.module_name()
            .is_some_and(|name| name.starts_with("ld-linux") || name.starts_with("ld-2."))
    }
}
