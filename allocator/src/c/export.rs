//! The list of C symbols.

/// Defines the malloc family under its C names in the calling crate. At load, it calls `meet` if
/// another object defines `malloc` or `free` too, ahead of libc.
#[doc(hidden)]
#[macro_export]
macro_rules! export_malloc {
    (with_neighbours: $meet:expr) => {
        const _: () = {
            use ::core::ffi::{c_int, c_void};
            use $crate::internal::libc;
            type Block = *mut c_void;

            #[allow(unsafe_code)]
            #[used]
            #[unsafe(link_section = ".init_array.00002")]
            static AT_LOAD: extern "C" fn() = at_load;
            extern "C" fn at_load() {
                $crate::internal::at_load().then($meet);
            }

            $crate::export_malloc! {
                malloc(size: usize) -> Block [malloc, __libc_malloc];
                free(block: Block) -> () [free, cfree, __libc_free];
                calloc(count: usize, size: usize) -> Block [calloc, __libc_calloc];
                realloc(block: Block, size: usize) -> Block [realloc, __libc_realloc];
                aligned_alloc(align: usize, size: usize) -> Block [aligned_alloc];
                memalign(align: usize, size: usize) -> Block [memalign, __libc_memalign];
                posix_memalign(output: *mut Block, align: usize, size: usize) -> c_int [posix_memalign];
                valloc(size: usize) -> Block [valloc, __libc_valloc];
                pvalloc(size: usize) -> Block [pvalloc, __libc_pvalloc];
                malloc_usable_size(block: Block) -> usize [malloc_usable_size];
                free_sized(block: Block, size: usize) -> () [free_sized];
                free_aligned_sized(block: Block, align: usize, size: usize) -> () [free_aligned_sized];
                mallopt(parameter: c_int, value: c_int) -> c_int [mallopt, __libc_mallopt];
                malloc_trim(pad: usize) -> c_int [malloc_trim];
                mallinfo() -> $crate::internal::Mallinfo [mallinfo, __libc_mallinfo];
                mallinfo2() -> $crate::internal::Mallinfo2 [mallinfo2];
                malloc_stats() -> () [malloc_stats];
                malloc_info(options: c_int, stream: *mut libc::FILE) -> c_int [malloc_info];
            }
        };
    };
    (@one $function:ident($($argument:ident: $type:ty),*) -> $result:ty, $symbol:ident) => {
        #[allow(unsafe_code, unused_unsafe)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $symbol($($argument: $type),*) -> $result {
            // SAFETY: the C caller keeps the contract of the function with this name.
            unsafe { $crate::internal::c::$function($($argument),*) }
        }
    };
    ($($function:ident $arguments:tt -> $result:ty [$($symbol:ident),+];)+) => {
        $($($crate::export_malloc!(@one $function $arguments -> $result, $symbol);)+)+
    };
}
