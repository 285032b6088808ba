//! Files for the recorder, through [`raw`] calls.
//!
//! The descriptor table is the program's. Open and use a [`File`] inside [`isolated::run`].

use core::ffi::{CStr, c_int, c_long};
use core::ptr::{self, NonNull};
use core::{fmt, mem};

use super::raw::{self, pointer};
use super::{errno, isolated, signals};

/// An `errno`. It displays as its description.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Failure(pub(crate) c_int);

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // `strerror` may translate and allocate.
        formatter.write_str(match self.0 {
            libc::EACCES => "Permission denied",
            libc::EAGAIN => "Resource temporarily unavailable",
            libc::EBADF => "Bad file descriptor",
            libc::EBUSY => "Device or resource busy",
            libc::EDQUOT => "Disk quota exceeded",
            libc::EEXIST => "File exists",
            libc::EFBIG => "File too large",
            libc::EINVAL => "Invalid argument",
            libc::EIO => "Input/output error",
            libc::EISDIR => "Is a directory",
            libc::ELOOP => "Too many levels of symbolic links",
            libc::EMFILE => "Too many open files",
            libc::ENAMETOOLONG => "File name too long",
            libc::ENFILE => "Too many open files in system",
            libc::ENODEV => "No such device",
            libc::ENOENT => "No such file or directory",
            libc::ENOMEM => "Cannot allocate memory",
            libc::ENOSPC => "No space left on device",
            libc::ENOSYS => "Function not implemented",
            libc::ENOTDIR => "Not a directory",
            libc::ENXIO => "No such device or address",
            libc::EOPNOTSUPP => "Operation not supported",
            libc::EPERM => "Operation not permitted",
            libc::ERANGE => "Numerical result out of range",
            libc::EROFS => "Read-only file system",
            libc::ESPIPE => "Illegal seek",
            libc::ESTALE => "Stale file handle",
            libc::ETXTBSY => "Text file busy",
            libc::EUSERS => "Too many users",
            number => return write!(formatter, "Error {number}"),
        })
    }
}

/// What tells a file from all others, and its length.
#[derive(Clone, Copy)]
pub(crate) struct Status {
    pub(crate) identity: Identity,
    pub(crate) length: u64,
    /// When it or its inode last changed, in seconds since 1970.
    pub(crate) changed: u64,
}

/// A file's device and inode.
pub(crate) type Identity = (u64, u64);

/// An open descriptor. The program may close it behind our back, so it does not close itself.
#[derive(Clone, Copy)]
pub(crate) struct File(pub(crate) c_int);

impl File {
    pub(crate) fn open(path: &CStr, flags: c_int) -> Result<Self, Failure> {
        let flags = flags | libc::O_CLOEXEC | libc::O_NOCTTY | libc::O_NONBLOCK;
        let arguments = [
            libc::AT_FDCWD as usize,
            pointer(path),
            flags as usize,
            0o666,
        ];
        // SAFETY: the path is a C string.
        unsafe { Self::from_call(libc::SYS_openat, arguments) }
    }

    /// # Safety
    /// As for [`raw::call`]. The call returns a descriptor.
    pub(crate) unsafe fn from_call<const COUNT: usize>(
        number: c_long,
        arguments: [usize; COUNT],
    ) -> Result<Self, Failure> {
        // SAFETY: the caller vouches for the arguments.
        let descriptor = unsafe { raw::call(number, arguments) }.map_err(Failure)?;
        Ok(Self(descriptor as c_int))
    }

    fn number(self) -> usize {
        self.0 as usize
    }

    pub(crate) fn close(self) {
        // SAFETY: the call takes no pointer.
        _ = unsafe { raw::call(libc::SYS_close, [self.number()]) };
    }

    /// Moves to a high number, since programs count on getting the low ones.
    pub(crate) fn out_of_the_way(self) -> Self {
        self.high_copy().inspect(|_| self.close()).unwrap_or(self)
    }

    /// Another descriptor for the same file, with a high number.
    pub(crate) fn high_copy(self) -> Result<Self, Failure> {
        const HIGH: u64 = 1000;
        let lowest = HIGH.min(limit(linux_raw_sys::general::RLIMIT_NOFILE) / 4 * 3) as usize;
        let arguments = [self.number(), libc::F_DUPFD_CLOEXEC as usize, lowest];
        // SAFETY: this command takes no pointer.
        unsafe { Self::from_call(libc::SYS_fcntl, arguments) }
    }

    /// `None` if the descriptor is not open.
    pub(crate) fn status(self) -> Option<Status> {
        status(self.0, c"", libc::AT_EMPTY_PATH).ok()
    }

    pub(crate) fn identity(self) -> Option<Identity> {
        self.status().map(|status| status.identity)
    }

    /// As much from `offset` on as fits, or nothing if it cannot be read.
    pub(crate) fn read_at(self, offset: usize, buffer: &mut [u8]) -> &[u8] {
        let arguments = [
            self.number(),
            pointer(&raw mut *buffer),
            buffer.len(),
            offset,
        ];
        // SAFETY: the buffer is writable for its length.
        let length = unsafe { raw::call(libc::SYS_pread64, arguments) };
        buffer.get(..length.unwrap_or(0)).unwrap_or_default()
    }

    /// Writes a few bytes at the start, where there is [room](Self::reserve) for them.
    pub(crate) fn write_start(self, bytes: &[u8]) -> Result<(), Failure> {
        let arguments = [self.number(), pointer(bytes), bytes.len(), 0];
        // SAFETY: the bytes are readable for their length.
        let length = unsafe { raw::call(libc::SYS_pwrite64, arguments) }.map_err(Failure)?;
        (length == bytes.len())
            .then_some(())
            .ok_or(Failure(libc::EIO))
    }

    /// # Safety
    /// `argument` is what `request` takes. A file that does not know the request refuses it.
    pub(crate) unsafe fn control<T>(
        self,
        request: u32,
        argument: &mut T,
    ) -> Result<usize, Failure> {
        let arguments = [self.number(), request as usize, pointer(&raw mut *argument)];
        // SAFETY: the kernel reads and writes no more than a `T`.
        unsafe { raw::call(libc::SYS_ioctl, arguments) }.map_err(Failure)
    }

    /// Gives a range disk space, so that a full disk is found now and not by a store to a mapping.
    pub(crate) fn reserve(self, offset: u64, length: usize) -> Result<(), Failure> {
        if offset + length as u64 > limit(linux_raw_sys::general::RLIMIT_FSIZE) {
            return Err(Failure(libc::EFBIG));
        }
        let (file, offset) = (self.number(), offset as usize);
        // SAFETY: the first call takes no pointer, and the empty string has the one byte.
        let reserve = || unsafe {
            match raw::call(libc::SYS_fallocate, [file, 0, offset, length]) {
                // A byte in each block does it where the file system or a sandbox lacks the call.
                Err(libc::EOPNOTSUPP | libc::ENOSYS | libc::EPERM | libc::EINTR) => {
                    const BLOCK: usize = 1024;
                    let write = |end| raw::call(libc::SYS_pwrite64, [file, pointer(c""), 1, end]);
                    let mut ends = (offset + BLOCK - 1..offset + length).step_by(BLOCK);
                    ends.try_for_each(|end| write(end).map(drop))
                }
                result => result.map(drop),
            }
        };
        signals::harmlessly(reserve).map_err(Failure)
    }

    /// Maps a range so that stores reach the file, even if the process is killed.
    pub(crate) fn map(self, offset: u64, length: usize) -> Result<NonNull<u8>, Failure> {
        raw::map(length, libc::MAP_SHARED, self.0, offset).map_err(Failure)
    }
}

fn status(folder: c_int, path: &CStr, flags: c_int) -> Result<Status, Failure> {
    // SAFETY: zeros are a valid `stat`, which is the kernel's too, and the path is a C string.
    let found = unsafe {
        let mut found: libc::stat = mem::zeroed();
        let place = pointer(&raw mut found);
        let arguments = [folder as usize, pointer(path), place, flags as usize];
        raw::call(libc::SYS_newfstatat, arguments).map_err(Failure)?;
        found
    };
    Ok(Status {
        identity: (found.st_dev, found.st_ino),
        length: found.st_size as u64,
        changed: found.st_ctime as u64,
    })
}

/// The identity of the file at `path`, without opening it.
pub(crate) fn identity_at(path: &CStr) -> Result<Identity, Failure> {
    status(libc::AT_FDCWD, path, 0).map(|status| status.identity)
}

pub(crate) fn change_time(path: &CStr) -> Result<u64, Failure> {
    status(libc::AT_FDCWD, path, 0).map(|status| status.changed)
}

const SPARSE: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

/// Maps zeros, of which only the pages that are touched count against the process. Sets `errno`.
pub(crate) fn map_sparse(length: usize) -> Result<NonNull<u8>, Failure> {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: without `MAP_FIXED` the kernel replaces nothing.
    let start = unsafe { libc::mmap(ptr::null_mut(), length, protection, SPARSE, -1, 0) };
    NonNull::new(start.cast())
        .filter(|_| start != libc::MAP_FAILED)
        .ok_or_else(|| Failure(errno::get()))
}

/// Puts private zeros in the place of a mapping, unless the kernel refuses.
///
/// # Safety
/// The caller owns the pages, and zeros are valid there.
pub(crate) unsafe fn cover(address: usize, length: usize) -> bool {
    let protection = (libc::PROT_READ | libc::PROT_WRITE) as usize;
    let flags = (SPARSE | libc::MAP_FIXED) as usize;
    let arguments = [address, length, protection, flags, usize::MAX];
    // SAFETY: the pages that this replaces are the caller's.
    unsafe { raw::call(libc::SYS_mmap, arguments) }.is_ok()
}

/// As much of the start of a file as fits, or nothing if it cannot be read. It isolates itself.
pub(crate) fn read_small<'a>(path: &CStr, buffer: &'a mut [u8]) -> &'a [u8] {
    let length = isolated::run(None, |_| {
        let file = File::open(path, libc::O_RDONLY).ok()?;
        let length = file.read_at(0, buffer).len();
        file.close();
        Some(length)
    });
    buffer.get(..length.unwrap_or(0)).unwrap_or_default()
}

/// Writes the working folder to the start of `buffer`, and returns its length.
pub(crate) fn working_folder(buffer: &mut [u8]) -> Option<usize> {
    let arguments = [pointer(&raw mut *buffer), buffer.len()];
    // SAFETY: the buffer is writable for its length.
    let length = unsafe { raw::call(libc::SYS_getcwd, arguments) }.ok()?;
    length.checked_sub(1)
}

fn limit(resource: u32) -> u64 {
    let mut limits = [libc::RLIM_INFINITY; 2];
    let arguments = [0, resource as usize, 0, pointer(&raw mut limits)];
    // SAFETY: the kernel writes two words, the soft limit first.
    _ = unsafe { raw::call(libc::SYS_prlimit64, arguments) };
    limits[0]
}
