//! glibc, from 2.17 on.

use core::ffi::{CStr, c_int, c_ulong, c_void};
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use core::{mem, ptr};

pub use libc::{mallinfo as Mallinfo, mallinfo2 as Mallinfo2};

use crate::os::futex::is_readable;
use crate::os::signals;

unsafe extern "C" {
    /// `getauxval`, under a name that nobody wraps: `malloc` needs it to map its first page.
    #[link_name = "__getauxval"]
    pub(crate) safe fn getauxval(key: c_ulong) -> c_ulong;
    /// Where `sbrk` believes the break to be, or 0 before its first call.
    safe static __curbrk: AtomicUsize;
    fn _IO_list_lock();
    fn _IO_list_unlock();
    fn _IO_list_resetlock();
    /// What `pthread_atfork` calls, through a PLT that may not be filled in yet.
    fn __register_atfork(prepare: Handler, parent: Handler, child: Handler, owner: usize) -> c_int;
}

type Handler = unsafe extern "C" fn();

pub(crate) const NAME: &str = "glibc";

/// Whether constructors are passed the program's arguments and environment.
pub(crate) const CONSTRUCTORS_HAVE_ARGUMENTS: bool = true;

/// Whether `dlclose` ever unmaps a library.
pub(crate) const UNLOADS_LIBRARIES: bool = true;

/// Whether the loader calls `malloc` when a thread first uses TLS that is not static.
pub(crate) const ALLOCATES_TLS_LAZILY: bool = true;

/// Whether libc's `memalign` takes from libc's own heap even where `malloc` has been replaced.
pub(crate) const MEMALIGN_IS_SELF_CONTAINED: bool = true;

/// Whether `__sysv_signal` differs from `signal`.
pub(crate) const HAS_SYSV_SIGNAL: bool = true;

/// The signals that libc keeps for itself. `setuid` waits for every thread to take one of them.
pub(crate) const RESERVED_SIGNALS: u64 = signals::only(32) | signals::only(33);

/// Whether libc can read a clock and start a thread yet.
///
/// Before 2.34 that takes the constructors of libc and libpthread. `.preinit_array` comes earlier,
/// and so does our own constructor if libpthread was loaded before us.
pub(crate) fn has_started() -> bool {
    unsafe extern "C" {
        static program_invocation_name: *const u8;
    }
    if !tapmalloc_reloc::c_library::has_libpthread() {
        return true;
    }
    // libc's constructor sets the name, which is empty until then. `environ` would not tell, since
    // RHEL 7's libpthread sets it earlier. The kernel puts an empty `argv[0]` between these two.
    let arguments = getauxval(libc::AT_RANDOM) as usize..getauxval(libc::AT_EXECFN) as usize;
    // SAFETY: the name is a C string.
    unsafe {
        program_invocation_name.read() != 0 || arguments.contains(&program_invocation_name.addr())
    }
}

/// The break that `sbrk` counts from, if it keeps one apart from the kernel's.
pub(crate) fn remembered_break() -> Option<usize> {
    Some(__curbrk.load(Relaxed)).filter(|&known| known != 0)
}

/// The address of the loader's `link_map` for this object, or 0. It takes only locks that `fork`
/// resets.
pub(crate) fn own_link() -> usize {
    const RTLD_DL_LINKMAP: c_int = 2;
    let (mut facts, mut own) = (mem::MaybeUninit::uninit(), ptr::null_mut());
    let address = own_link as *const c_void;
    // SAFETY: the call writes a `Dl_info` and one pointer.
    unsafe { libc::dladdr1(address, facts.as_mut_ptr(), &raw mut own, RTLD_DL_LINKMAP) };
    own.expose_provenance()
}

/// Makes libc give some memory back by a call of its own, inside the closure that `listen` gets.
pub(crate) fn release_internally<T>(listen: impl FnOnce(&mut dyn FnMut()) -> T) -> Option<T> {
    // SAFETY: the strings are C strings, and the stream is closed once.
    unsafe {
        // With the `m` mode, stdio maps a file at the first read and unmaps it on closing.
        let file = libc::fopen(c"/proc/self/exe".as_ptr(), c"rme".as_ptr());
        (!file.is_null()).then(|| {
            libc::fgetc(file);
            listen(&mut || _ = libc::fclose(file))
        })
    }
}

/// A small block or null, for which libc makes a call of its own to `realloc`, with null.
pub(crate) fn reallocate_internally() -> *mut c_void {
    // `reallocarray` came in 2.26.
    unsafe extern "C" {
        fn argz_append(list: &mut *mut c_void, size: &mut usize, more: &u8, count: usize) -> c_int;
    }
    let mut list = ptr::null_mut();
    // SAFETY: the list is empty, and one byte is added.
    unsafe { argz_append(&mut list, &mut 0, &0, 1) };
    list
}

/// Whether [`lock_around_fork`] should be called now, while the loader relocates this object.
///
/// That is so at the start of a program where libpthread will run first, and other libraries after
/// it, whose fork handlers would then run under our locks. libc must have been relocated already.
/// A wrapper of `__register_atfork` has not been, so the function must lie in libc: between a
/// function of stdio's, which comes earlier in all those versions, and libc's data.
#[inline(always)]
pub(crate) fn must_register_early() -> bool {
    unsafe extern "C" {
        static environ: usize;
        static _IO_list_all: usize;
        static _IO_2_1_stderr_: u8;
        static _IO_file_jumps: [usize; 3];
    }
    let (function, data) = (__register_atfork as *const (), &raw const _IO_2_1_stderr_);
    // SAFETY: the words are only read, under the loader's lock or before there is a thread.
    tapmalloc_reloc::c_library::has_libpthread()
        && unsafe { environ == 0 && _IO_list_all == data.addr() }
        // SAFETY: the table is constant once libc is relocated. Its first function is at that index.
        && (unsafe { _IO_file_jumps[2] }..data.addr()).contains(&function.addr())
}

/// Has `fork` call the handlers of `H`, unless it does already. This may call `malloc`, and set `errno`.
pub(crate) fn lock_around_fork<H: super::HeapLocks>() {
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);

    unsafe extern "C" fn prepare<H: super::HeapLocks>() {
        if !super::is_single_threaded() {
            // SAFETY: stdio allocates while it holds this lock, and `fork` is about to take it, so
            // it comes before the heap's. It is recursive. The other two handlers let go.
            unsafe {
                _IO_list_lock();
                H::hold();
            }
        }
    }
    unsafe extern "C" fn parent<H: super::HeapLocks>() {
        if H::are_held() {
            // SAFETY: this thread took these locks in `prepare`.
            unsafe {
                H::release_in_parent();
                _IO_list_unlock();
            }
        }
    }
    unsafe extern "C" fn child<H: super::HeapLocks>() {
        if H::are_held() {
            // SAFETY: this thread took these locks in `prepare`, before the fork.
            unsafe {
                H::release_in_child();
                _IO_list_resetlock();
            }
            H::resume_in_child();
        }
    }
    if !IS_REGISTERED.swap(true, Relaxed) {
        // SAFETY: the handlers may run at any `fork`, and their object is never unloaded.
        unsafe { __register_atfork(prepare::<H>, parent::<H>, child::<H>, 0) };
    }
}

/// Whether this is a version whose blocks [`has_sound_header`] is known to understand.
pub(crate) fn is_known_version() -> bool {
    const NEWEST_KNOWN: [u32; 2] = [2, 43];
    // SAFETY: the call returns a static string, such as `2.43`, or `2.43.9000` on the way to 2.44.
    let version = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) };
    let numbers = version.to_str().unwrap_or("?").split('.');
    (numbers.map(|it| it.parse().unwrap_or(u32::MAX))).le(NEWEST_KNOWN)
}

/// Whether `block`, which may be any address, looks like a live block of libc's own malloc.
///
/// Two words stand before a block: the offset into its mapping if it has one, and its size.
pub(crate) fn has_sound_header(block: *mut c_void) -> bool {
    const HEADER: usize = 2 * size_of::<usize>();
    const SMALLEST_CHUNK: usize = 2 * HEADER;
    const PREVIOUS_IN_USE: usize = 1;
    const MAPPED: usize = 2;
    const FLAGS: usize = 7;
    /// In the offset of a mapped chunk, from glibc 2.43 on.
    const ON_HUGE_PAGES: usize = 1;

    let read = |chunk: *mut c_void| {
        let is_there = chunk.addr().is_multiple_of(HEADER) && is_readable(chunk.addr());
        // SAFETY: the two words are aligned, so on one page, which is readable.
        is_there.then(|| unsafe { chunk.cast::<[usize; 2]>().read_volatile() })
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
        let page_size = getauxval(libc::AT_PAGESZ) as usize;
        let is_boundary = |address: usize| address.is_multiple_of(page_size);
        // From glibc 2.43 on, the size leaves out the mapping's last two words.
        return is_boundary(chunk.addr().wrapping_sub(offset & !ON_HUGE_PAGES))
            && (is_boundary(end.addr()) || is_boundary(end.addr() + HEADER))
            && is_readable(end.addr() - HEADER);
    }
    read(end).is_some_and(|[_, next]| next & PREVIOUS_IN_USE != 0 && next >> 48 == 0)
}
