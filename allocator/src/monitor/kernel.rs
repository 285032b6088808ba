//! The `userfaultfd` calls. They go through `syscall`, so that the library imports nothing more for
//! them at load, and none is a cancellation point. `errno` is left as it was.
//!
//! A range is registered for write protection, which is never switched on. So no page fault comes
//! here, and only releases do.

use core::ffi::{c_int, c_long};
use core::ops::Range;
use core::{mem, ptr};

use linux_raw_sys::general::{
    UFFD_API, UFFD_EVENT_REMAP, UFFD_EVENT_REMOVE, UFFD_EVENT_UNMAP, UFFD_FEATURE_EVENT_REMAP,
    UFFD_FEATURE_EVENT_REMOVE, UFFD_FEATURE_EVENT_UNMAP, UFFD_FEATURE_PAGEFAULT_FLAG_WP,
    UFFD_FEATURE_WP_ASYNC, UFFD_USER_MODE_ONLY, UFFDIO_REGISTER_MODE_WP, uffd_msg, uffdio_api,
    uffdio_range, uffdio_register, uffdio_writeprotect,
};
use linux_raw_sys::ioctl::{UFFDIO_API, UFFDIO_REGISTER, UFFDIO_WRITEPROTECT};

use crate::event::Kind;
use crate::os::errno;

const EVENTS: u32 = UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_UNMAP;
/// With this, mappings of any file can be watched. It is there from Linux 6.7.
const ANY_MAPPING: u32 = UFFD_FEATURE_WP_ASYNC;

const UNSHARE: usize = libc::CLOSE_RANGE_UNSHARE as usize;

/// # Safety
/// The system call may be made with these arguments.
unsafe fn call(number: c_long, [a, b, c, d]: [usize; 4]) -> Result<usize, c_int> {
    // SAFETY: the arguments are valid for this system call, which reads no more than five.
    let call = || unsafe { libc::syscall(number, a, b, c, d, 0_usize) };
    errno::preserve(|| usize::try_from(call()).map_err(|_| errno::get()))
}

#[derive(Clone, Copy)]
pub(super) struct Descriptor(pub(super) c_int);

#[derive(PartialEq, Eq)]
pub(super) enum Activity {
    Quiet,
    /// A release has begun whose message has not been read.
    Releasing,
    Closed,
}

impl Descriptor {
    /// Fails with `EOPNOTSUPP` if the kernel has no write protection, as on aarch64 before 6.10.
    pub(super) fn open() -> Result<Self, c_int> {
        let open = |features| {
            let flags = libc::O_CLOEXEC | libc::O_NONBLOCK | UFFD_USER_MODE_ONLY.cast_signed();
            // SAFETY: it takes no pointer.
            let number = unsafe { call(libc::SYS_userfaultfd, [flags as usize, 0, 0, 0]) }?;
            let opened = Self(number as c_int);
            let agreed = opened.handshake(features);
            agreed.map(|()| opened).inspect_err(|_| opened.close())
        };
        open(EVENTS | ANY_MAPPING).or_else(|_| open(EVENTS))
    }

    fn handshake(self, features: u32) -> Result<(), c_int> {
        let mut api = uffdio_api {
            api: UFFD_API.into(),
            features: features.into(),
            ioctls: 0,
        };
        // SAFETY: that is the request's structure.
        unsafe { self.control(UFFDIO_API, &raw mut api) }?;
        // The answer lists all that the kernel has.
        match api.features & u64::from(UFFD_FEATURE_PAGEFAULT_FLAG_WP) {
            0 => Err(libc::EOPNOTSUPP),
            _ => Ok(()),
        }
    }

    pub(super) fn close(self) {
        // SAFETY: the descriptor is ours.
        _ = unsafe { call(libc::SYS_close, [self.0 as usize, 0, 0, 0]) };
    }

    /// Gives the calling thread a table of descriptors of its own, with this one alone in it.
    /// False if the kernel refuses.
    pub(super) fn keep_apart(self) -> bool {
        let number = self.0 as usize;
        let above = [number + 1, u32::MAX as usize, UNSHARE, 0];
        // SAFETY: both calls close only this thread's copies, which the first makes.
        unsafe {
            let is_apart = call(libc::SYS_close_range, above).is_ok();
            if is_apart && number != 0 {
                _ = call(libc::SYS_close_range, [0, number - 1, 0, 0]);
            }
            is_apart
        }
    }

    /// # Safety
    /// `argument` is null, or points to the structure that `request` takes.
    unsafe fn control<T>(self, request: u32, argument: *mut T) -> Result<(), c_int> {
        let arguments = [self.0 as usize, request as usize, argument as usize, 0];
        // SAFETY: the kernel touches only that structure, and answers a null with `EFAULT`.
        unsafe { call(libc::SYS_ioctl, arguments) }.map(drop)
    }

    pub(super) fn watch(self, pages: Range<usize>) -> Result<(), c_int> {
        let (start, len) = (pages.start as u64, pages.len() as u64);
        let mut register = uffdio_register {
            range: uffdio_range { start, len },
            mode: UFFDIO_REGISTER_MODE_WP.into(),
            ioctls: 0,
        };
        // SAFETY: that is the request's structure.
        unsafe { self.control(UFFDIO_REGISTER, &raw mut register) }
    }

    /// The kernel refuses this request with `EAGAIN` during a release, before it looks at the
    /// range, which is invalid. Some other files, such as epoll's, pass for a quiet one.
    pub(super) fn activity(self) -> Activity {
        let mut nothing = uffdio_writeprotect {
            range: uffdio_range { start: 0, len: 0 },
            mode: 0,
        };
        // SAFETY: that is the request's structure.
        match unsafe { self.control(UFFDIO_WRITEPROTECT, &raw mut nothing) } {
            Err(libc::EAGAIN) => Activity::Releasing,
            Err(libc::EINVAL) => Activity::Quiet,
            _ => Activity::Closed,
        }
    }

    /// Surer than [`Self::activity`] and ten times slower: only a file that knows the request tries
    /// to read its argument.
    pub(super) fn is_userfaultfd(self) -> bool {
        // SAFETY: the argument is null.
        let answer = unsafe { self.control(UFFDIO_WRITEPROTECT, ptr::null_mut::<()>()) };
        matches!(answer, Err(libc::EFAULT | libc::EAGAIN))
    }

    /// Sleeps until there may be a message.
    pub(super) fn wait(self) {
        let mut poll = libc::pollfd {
            fd: self.0,
            events: libc::POLLIN,
            revents: 0,
        };
        // SAFETY: `poll` outlives the call, and there is no time limit or mask.
        _ = unsafe { call(libc::SYS_ppoll, [&raw mut poll as usize, 1, 0, 0]) };
    }

    /// Reports the ranges of the waiting messages, each with its cause. False if it was closed.
    pub(super) fn read(self, mut report: impl FnMut(Range<usize>, Kind)) -> bool {
        // SAFETY: a message holds only integers.
        let mut messages: [uffd_msg; 16] = unsafe { mem::zeroed() };
        let (buffer, size) = (&raw mut messages as usize, size_of_val(&messages));
        // SAFETY: the buffer has that size.
        let bytes = match unsafe { call(libc::SYS_read, [self.0 as usize, buffer, size, 0]) } {
            Ok(bytes) => bytes,
            Err(error) => return error == libc::EAGAIN || error == libc::EINTR,
        };
        let pages = |start: u64, end: u64| start as usize..end as usize;
        for message in messages.iter().take(bytes / size_of::<uffd_msg>()) {
            // SAFETY: the union's members are all integers, so any of them may be read.
            let (gone, moved) = unsafe { (message.arg.remove, message.arg.remap) };
            match message.event.into() {
                UFFD_EVENT_UNMAP => report(pages(gone.start, gone.end), Kind::MUNMAP),
                UFFD_EVENT_REMOVE => report(pages(gone.start, gone.end), Kind::MADVISE),
                UFFD_EVENT_REMAP => report(pages(moved.from, moved.from + moved.len), Kind::MREMAP),
                _ => {}
            }
        }
        true
    }
}
