//! musl, from 1.2.2 on.

mod fork;

use core::ffi::{c_int, c_ulong, c_void};
use core::{mem, ptr};

pub(crate) use self::fork::lock_around_fork;
use crate::os::futex::is_readable;
use crate::os::signals;

unsafe extern "C" {
    pub(crate) safe fn getauxval(key: c_ulong) -> c_ulong;
}

pub(crate) const NAME: &str = "musl";
pub(crate) const CONSTRUCTORS_HAVE_ARGUMENTS: bool = false;
pub(crate) const UNLOADS_LIBRARIES: bool = false;
/// `dlopen` gives every thread its storage at once.
pub(crate) const ALLOCATES_TLS_LAZILY: bool = false;
/// It calls whichever `aligned_alloc` the process has.
pub(crate) const MEMALIGN_IS_SELF_CONTAINED: bool = false;
pub(crate) const HAS_SYSV_SIGNAL: bool = false;
pub(crate) const RESERVED_SIGNALS: u64 = signals::only(32) | signals::only(33) | signals::only(34);

/// glibc's `struct mallinfo`. musl has none, but a program may declare it and ask us.
pub type Mallinfo = Figures<c_int>;
/// glibc's `struct mallinfo2`.
pub type Mallinfo2 = Figures<usize>;

/// The fields of both.
#[allow(missing_docs)]
#[repr(C)]
pub struct Figures<T> {
    pub arena: T,
    pub ordblks: T,
    pub smblks: T,
    pub hblks: T,
    pub hblkhd: T,
    pub usmblks: T,
    pub fsmblks: T,
    pub uordblks: T,
    pub fordblks: T,
    pub keepcost: T,
}

/// The locks are taken after all handlers, so their order does not matter.
pub(crate) fn must_register_early() -> bool {
    false
}

/// musl is ready before it runs anyone's code.
pub(crate) fn has_started() -> bool {
    true
}

/// `sbrk` asks the kernel each time, and never moves the break.
pub(crate) fn remembered_break() -> Option<usize> {
    None
}

/// The program's will do, since there is one namespace.
pub(crate) fn own_link() -> usize {
    // SAFETY: without a file, the call returns the head of the list, which is a `link_map`.
    unsafe { libc::dlopen(ptr::null(), libc::RTLD_LAZY) }.expose_provenance()
}

/// Joining a thread unmaps its stack.
pub(crate) fn release_internally<T>(listen: impl FnOnce(&mut dyn FnMut()) -> T) -> Option<T> {
    extern "C" fn end(_: *mut c_void) -> *mut c_void {
        ptr::null_mut()
    }
    // SAFETY: the thread's id is written to a local, and the thread is joined once.
    unsafe {
        let mut thread = mem::zeroed();
        (libc::pthread_create(&raw mut thread, ptr::null(), end, ptr::null_mut()) == 0)
            .then(|| listen(&mut || _ = libc::pthread_join(thread, ptr::null_mut())))
    }
}

pub(crate) fn reallocate_internally() -> *mut c_void {
    let (mut text, mut line, mut size) = (*b".", ptr::null_mut(), 0);
    // SAFETY: the stream reads `text`, and is closed here.
    unsafe {
        let stream = libc::fmemopen(text.as_mut_ptr().cast(), text.len(), c"r".as_ptr());
        if !stream.is_null() {
            libc::getline(&raw mut line, &raw mut size, stream);
            libc::fclose(stream);
        }
    }
    line.cast()
}

/// musl does not say which it is.
pub(crate) fn is_known_version() -> bool {
    false
}

/// A block's header holds its distance from the head of its group. That points to a record, whose
/// third word points back.
pub(crate) fn has_sound_header(block: *mut c_void) -> bool {
    const UNIT: usize = 16;
    let read = |address: usize| {
        let is_there = address.is_multiple_of(size_of::<usize>()) && is_readable(address);
        // SAFETY: the word is aligned, so on one page, which is readable.
        is_there.then(|| unsafe { ptr::with_exposed_provenance::<usize>(address).read_volatile() })
    };
    let check = || {
        let header = read(block.addr().wrapping_sub(size_of::<usize>()))?;
        let [.., is_far, _slot, _, _] = header.to_le_bytes();
        let units = match is_far {
            0 => header >> 48,
            _ => header & u32::MAX as usize,
        };
        let group = block.addr().checked_sub((units + 1) * UNIT)?;
        Some(read(read(group)?.wrapping_add(2 * size_of::<usize>()))? == group)
    };
    block.addr().is_multiple_of(UNIT) && check() == Some(true)
}
