//! What every part of the profiler needs: memory of its own, and a subscription.

use core::ffi::c_void;
use core::ptr::NonNull;

use crate::event::{Event, Flags, Handler, Kind, Request};
use crate::hub;
use crate::os::file::{self, Failure};
use crate::os::memory::{self, PageRange};

/// Zeroed memory for a `T`, for good, that raises no event.
pub(super) fn reserve<T>() -> Result<NonNull<T>, Failure> {
    debug_assert!(align_of::<T>() <= memory::page_size());
    let length = size_of::<T>().next_multiple_of(memory::page_size());
    let start = hub::quietly(Kind::MMAP, 0, length, || file::map_sparse(length))?;
    // Huge pages would make the sparse tables resident, and show in the program's RSS.
    let range = PageRange { start, length };
    hub::quietly(Kind::MADVISE, range.address(), length, || {
        memory::set_huge_pages(range, false)
    });
    Ok(start.cast())
}

/// Subscribes for good.
///
/// # Safety
/// `handler` may be called with `argument` at any time.
pub(super) unsafe fn subscribe(
    kinds: Kind,
    priority: i32,
    handler: Handler,
    argument: *mut c_void,
) -> Result<(), Failure> {
    let request = Request {
        kinds,
        priority,
        existing: false,
        handler,
        argument,
        destructor: None,
    };
    // SAFETY: the handler accepts its argument for as long as the process lives.
    match unsafe { (hub::get().subscribe)(&request) } {
        0 => Err(Failure(libc::EUSERS)),
        _ => Ok(()),
    }
}

/// Before a `dlclose` every library is announced as unmapped, and nothing says which stayed.
pub(super) fn is_of_dlclose(event: &Event) -> bool {
    event.flags.contains(Flags::TENTATIVE) && event.cause == Kind::NONE
}

/// A fork handler for the parent's side, where the profiler has nothing to do.
pub(super) extern "C" fn nothing() {}
