//! What every part of the profiler needs: memory of its own, and a subscription.

use core::ffi::c_void;
use core::ops::Range;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

use crate::event::{Event, Flags, Handler, Kind, Request};
use crate::hub;
use crate::os::file::{self, Failure};
use crate::os::memory::{self, PageRange};

/// The end of each reserved mapping.
struct Link {
    earlier: *mut Link,
    length: usize,
}

/// The program has added a seccomp filter, so the leak check makes no system call unless it is asked to.
pub(super) static IS_SANDBOXED: AtomicBool = AtomicBool::new(false);

/// Such a filter may kill the process for reading a file.
pub(super) static MUST_NOT_OPEN: AtomicBool = AtomicBool::new(false);

static LAST: AtomicPtr<Link> = AtomicPtr::new(ptr::null_mut());

/// Zeroed memory for a `T`, for good, that raises no event. It is not [listed](each_reserved), so a fork may wipe it.
pub(super) fn reserve_unlisted<T>() -> Result<NonNull<T>, Failure> {
    debug_assert!(align_of::<T>() <= memory::page_size());
    map(size_of::<T>().next_multiple_of(memory::page_size())).map(NonNull::cast)
}

/// Zeroed memory for a `T`, for good, that raises no event.
pub(super) fn reserve<T>() -> Result<NonNull<T>, Failure> {
    debug_assert!(align_of::<T>() <= memory::page_size());
    map_listed((size_of::<T>() + size_of::<Link>()).next_multiple_of(memory::page_size()))
        .map(NonNull::cast)
}

fn map(length: usize) -> Result<NonNull<u8>, Failure> {
    let start = hub::quietly(Kind::MMAP, 0, length, || file::map_sparse(length))?;
    // Huge pages would make the sparse tables resident, and show in the program's RSS.
    let range = PageRange { start, length };
    hub::quietly(Kind::MADVISE, range.address(), length, || {
        memory::set_huge_pages(range, false)
    });
    Ok(start)
}

fn map_listed(length: usize) -> Result<NonNull<u8>, Failure> {
    let start = map(length)?;
    // SAFETY: the link lies in the new mapping, past what the caller uses.
    let link = unsafe { start.add(length).cast::<Link>().sub(1) };
    _ = LAST.fetch_update(Release, Relaxed, |earlier| {
        // SAFETY: nobody else knows of the link until this succeeds.
        unsafe { link.write(Link { earlier, length }) };
        Some(link.as_ptr())
    });
    Ok(start)
}

/// Visits all that has been reserved. It holds addresses of blocks, and so is no root for a leak check.
pub(super) fn each_reserved(visit: &mut dyn FnMut(Range<usize>)) {
    let mut next = LAST.load(Acquire);
    // SAFETY: each link was written before it was added, and its mapping lasts for good.
    while let Some(link) = unsafe { next.as_ref() } {
        let end = next.addr() + size_of::<Link>();
        visit(end - link.length..end);
        next = link.earlier;
    }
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
