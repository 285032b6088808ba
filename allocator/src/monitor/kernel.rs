//! The `userfaultfd` calls. They go through `syscall`, so that the library imports nothing more for
//! them at load, and none is a cancellation point. `errno` is left as it was.
//!
//! A range is registered for write protection, which is never switched on. So no page fault comes
//! here, and only releases do.

use core::ffi::{c_int, c_long, c_void};
use core::ops::Range;
use core::{mem, ptr};

use crate::event::Kind;
use crate::os::errno;

const USER_MODE_ONLY: c_int = 1;
const API_VERSION: u64 = 0xaa;
const API: usize = 0xc018_aa3f;
const REGISTER: usize = 0xc020_aa00;
const WRITE_PROTECT: usize = 0xc018_aa06;
const MODE_WRITE_PROTECT: u64 = 2;

/// `EVENT_REMAP`, `EVENT_REMOVE` and `EVENT_UNMAP`.
const FEATURES: u64 = 1 << 2 | 1 << 3 | 1 << 6;
/// `WP_ASYNC`, with which mappings of any file can be watched, from Linux 6.7.
const ANY_MAPPING: u64 = 1 << 15;

const UNSHARE: usize = libc::CLOSE_RANGE_UNSHARE as usize;

const REMAP: u8 = 0x14;
const REMOVE: u8 = 0x15;
const UNMAP: u8 = 0x16;

/// # Safety
/// The system call may be made with these arguments.
unsafe fn call(number: c_long, [a, b, c, d]: [usize; 4]) -> Result<usize, c_int> {
    // SAFETY: the caller's promise.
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
    pub(super) fn open() -> Result<Self, c_int> {
        let open = |features| {
            let flags = libc::O_CLOEXEC | libc::O_NONBLOCK | USER_MODE_ONLY;
            // SAFETY: it takes no pointer.
            let number = unsafe { call(libc::SYS_userfaultfd, [flags as usize, 0, 0, 0]) }?;
            let opened = Self(number as c_int);
            let agreed = opened.control(API, [API_VERSION, features, 0, 0]);
            agreed.map(|()| opened).inspect_err(|_| opened.close())
        };
        open(FEATURES | ANY_MAPPING).or_else(|_| open(FEATURES))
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

    fn control(self, request: usize, mut words: [u64; 4]) -> Result<(), c_int> {
        let arguments = [self.0 as usize, request, &raw mut words as usize, 0];
        // SAFETY: none of the requests here has a structure of more than four words.
        unsafe { call(libc::SYS_ioctl, arguments) }.map(drop)
    }

    pub(super) fn watch(self, pages: Range<usize>) -> Result<(), c_int> {
        let (start, length) = (pages.start as u64, pages.len() as u64);
        self.control(REGISTER, [start, length, MODE_WRITE_PROTECT, 0])
    }

    /// The kernel refuses this request with `EAGAIN` during a release, before it looks at the
    /// range, which is invalid.
    pub(super) fn activity(self) -> Activity {
        match self.control(WRITE_PROTECT, [0; 4]) {
            Err(libc::EAGAIN) => Activity::Releasing,
            Err(libc::EINVAL) => Activity::Quiet,
            _ => Activity::Closed,
        }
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
        // The program may have closed it and opened a file of its own, which must not be read.
        if self.activity() == Activity::Closed {
            return false;
        }
        let mut messages = [[0_usize; 4]; 16];
        let (buffer, size) = (&raw mut messages as usize, size_of_val(&messages));
        // SAFETY: the buffer has that size.
        let bytes = match unsafe { call(libc::SYS_read, [self.0 as usize, buffer, size, 0]) } {
            Ok(bytes) => bytes,
            Err(error) => return error == libc::EAGAIN || error == libc::EINTR,
        };
        for &[kind, start, end, length] in messages.iter().take(bytes / size_of::<[usize; 4]>()) {
            match kind as u8 {
                UNMAP => report(start..end, Kind::MUNMAP),
                REMOVE => report(start..end, Kind::MADVISE),
                REMAP => report(start..start + length, Kind::MREMAP),
                _ => {}
            }
        }
        true
    }
}

/// Starts a thread that takes none of the program's signals.
pub(super) fn spawn(
    run: extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> Result<(), c_int> {
    // glibc keeps 32 and 33 for itself, and `setuid` waits for every thread to take the latter.
    const ALL_BUT_GLIBCS: u64 = !(1 << 31 | 1 << 32);
    let swap_mask = |mask: u64| {
        let mut old = 0_u64;
        let (new, kept) = (&raw const mask as usize, &raw mut old as usize);
        // SAFETY: both masks have the size that is given.
        _ = unsafe {
            call(
                libc::SYS_rt_sigprocmask,
                [libc::SIG_SETMASK as usize, new, kept, 8],
            )
        };
        old
    };
    let old = swap_mask(ALL_BUT_GLIBCS);
    // SAFETY: the thread's id is written to a local, and `run` takes any argument.
    let error = errno::preserve(|| unsafe {
        libc::pthread_create(&mut mem::zeroed(), ptr::null(), run, argument)
    });
    swap_mask(old);
    if error == 0 { Ok(()) } else { Err(error) }
}
