//! Files for the recorder.
//!
//! libc's own `open`, `read` and `close` are cancellation points, which `malloc` must not be, so
//! these go through `syscall`. They set `errno`.

use core::ffi::{CStr, c_int, c_long};
use core::ptr::{self, NonNull};
use core::{fmt, mem};

use super::errno;
use super::memory::PageRange;

/// An `errno`. It displays as its description.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Failure(pub(crate) c_int);

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        unsafe extern "C" {
            /// Unlike `strerror`, it neither translates nor allocates.
            safe fn strerrordesc_np(number: c_int) -> *const core::ffi::c_char;
        }
        let text = NonNull::new(strerrordesc_np(self.0).cast_mut());
        // SAFETY: it returns null or a constant C string.
        let text = text.and_then(|text| unsafe { CStr::from_ptr(text.as_ptr()) }.to_str().ok());
        formatter.write_str(text.unwrap_or("Unknown error"))
    }
}

fn check(result: c_long) -> Result<c_long, Failure> {
    if result < 0 {
        Err(Failure(errno::get()))
    } else {
        Ok(result)
    }
}

/// An open descriptor. The program may close it behind our back, so it does not close itself.
#[derive(Clone, Copy)]
pub(crate) struct File(pub(crate) c_long);

impl File {
    pub(crate) fn open(path: &CStr, flags: c_int) -> Result<Self, Failure> {
        let (here, flags) = (
            c_long::from(libc::AT_FDCWD),
            c_long::from(flags | libc::O_CLOEXEC),
        );
        // SAFETY: the path is a C string.
        check(unsafe { libc::syscall(libc::SYS_openat, here, path.as_ptr(), flags, 0o666_usize) })
            .map(Self)
    }

    pub(crate) fn close(self) {
        // SAFETY: the call takes no pointer.
        unsafe { libc::syscall(libc::SYS_close, self.0) };
    }

    /// Moves to a high number, since programs count on getting the low ones.
    pub(crate) fn out_of_the_way(self) -> Self {
        self.high_copy().inspect(|_| self.close()).unwrap_or(self)
    }

    /// Another descriptor for the same file, with a high number.
    pub(crate) fn high_copy(self) -> Result<Self, Failure> {
        const HIGH: u64 = 1000;
        let lowest = HIGH.min(limit(libc::RLIMIT_NOFILE) / 4 * 3);
        let command = c_long::from(libc::F_DUPFD_CLOEXEC);
        // SAFETY: this command takes no pointer.
        check(unsafe { libc::syscall(libc::SYS_fcntl, self.0, command, lowest) }).map(Self)
    }

    /// The device and inode, if the descriptor is open.
    pub(crate) fn identity(self) -> Option<(u64, u64)> {
        // SAFETY: zeros are a valid `stat`, and it outlives the call.
        unsafe {
            let mut status: libc::stat = mem::zeroed();
            (libc::fstat(self.0 as c_int, &raw mut status) == 0)
                .then_some((status.st_dev, status.st_ino))
        }
    }

    /// As much from `offset` on as fits, or nothing if it cannot be read.
    pub(crate) fn read_at(self, offset: usize, buffer: &mut [u8]) -> &[u8] {
        let (start, room) = (buffer.as_mut_ptr(), buffer.len());
        // SAFETY: the buffer is writable for its length.
        let length = unsafe { libc::syscall(libc::SYS_pread64, self.0, start, room, offset) };
        buffer.get(..length as usize).unwrap_or_default()
    }

    /// Gives a range disk space, so that writing it through a mapping cannot raise `SIGBUS`.
    pub(crate) fn reserve(self, offset: u64, length: u64) -> Result<(), Failure> {
        // Beyond the limit the kernel would send `SIGXFSZ`, which ends the program.
        if offset + length > limit(libc::RLIMIT_FSIZE) {
            return Err(Failure(libc::EFBIG));
        }
        // SAFETY: the call takes no pointer.
        match check(unsafe { libc::syscall(libc::SYS_fallocate, self.0, 0_usize, offset, length) })
        {
            Err(Failure(libc::EOPNOTSUPP)) => {
                // A byte in each block does it where the file system has no call for it.
                const BLOCK: usize = 1024;
                let mut ends = (offset + BLOCK as u64 - 1..offset + length).step_by(BLOCK);
                // SAFETY: the string has the one byte.
                ends.try_for_each(|end| unsafe {
                    check(libc::syscall(
                        libc::SYS_pwrite64,
                        self.0,
                        c"".as_ptr(),
                        1_usize,
                        end,
                    ))
                    .map(drop)
                })
            }
            result => result.map(drop),
        }
    }

    /// Maps a range so that stores reach the file, even if the process is killed.
    pub(crate) fn map(self, offset: u64, length: usize) -> Result<NonNull<u8>, Failure> {
        map(length, libc::MAP_SHARED, self.0 as c_int, offset)
    }
}

/// Maps zeros, of which only the pages that are touched count against the process.
pub(crate) fn map_sparse(length: usize) -> Result<NonNull<u8>, Failure> {
    map(
        length,
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE,
        -1,
        0,
    )
}

/// Puts private zeros in the place of `range`.
///
/// # Safety
/// The caller owns `range`, and zeros are valid there.
pub(crate) unsafe fn cover(range: PageRange) {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED;
    // SAFETY: the caller's promise.
    unsafe {
        libc::mmap(
            range.start.as_ptr().cast(),
            range.length,
            protection,
            flags,
            -1,
            0,
        )
    };
}

fn map(
    length: usize,
    flags: c_int,
    descriptor: c_int,
    offset: u64,
) -> Result<NonNull<u8>, Failure> {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: without `MAP_FIXED` the kernel replaces nothing.
    let start = unsafe {
        libc::mmap(
            ptr::null_mut(),
            length,
            protection,
            flags,
            descriptor,
            offset as i64,
        )
    };
    NonNull::new(start.cast())
        .filter(|_| start != libc::MAP_FAILED)
        .ok_or_else(|| Failure(errno::get()))
}

/// As much of the start of a file as fits, or nothing if it cannot be read.
pub(crate) fn read_small<'a>(path: &CStr, buffer: &'a mut [u8]) -> &'a [u8] {
    let Ok(file) = File::open(path, libc::O_RDONLY | libc::O_NONBLOCK) else {
        return &[];
    };
    let start = file.read_at(0, buffer);
    file.close();
    start
}

/// Writes the working folder to the start of `buffer`, and returns its length.
pub(crate) fn working_folder(buffer: &mut [u8]) -> Option<usize> {
    // SAFETY: the buffer is writable for its length.
    let length = unsafe { libc::syscall(libc::SYS_getcwd, buffer.as_mut_ptr(), buffer.len()) };
    usize::try_from(length).ok()?.checked_sub(1)
}

fn limit(resource: libc::__rlimit_resource_t) -> u64 {
    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: 0,
    };
    // SAFETY: `limit` is writable.
    unsafe { libc::getrlimit(resource, &raw mut limit) };
    limit.rlim_cur
}
