//! The kernel's own note of which pages are written, from Linux 6.7. These calls set `errno`.
//!
//! A `userfaultfd` write-protects pages asynchronously: the kernel lifts the protection by itself
//! at the first write, be it the program's or a system call's, and nobody waits.

use core::ffi::c_long;
use core::ops::Range;

use super::errno;
use super::file::{Failure, File};

const USER_MODE_ONLY: i32 = 1;
const API_VERSION: usize = 0xaa;
/// `WP_UNPOPULATED` and `WP_ASYNC`.
const FEATURES: usize = 1 << 13 | 1 << 15;
const API: usize = 0xc018_aa3f;
const REGISTER: usize = 0xc020_aa00;
const UNREGISTER: usize = 0x8010_aa01;
const WRITE_PROTECT: usize = 0xc018_aa06;
const REGISTER_FOR_WRITES: usize = 2;
const PROTECT: usize = 1;

const PAGEMAP_SCAN: usize = 0xc060_6610;
/// `WP_MATCHING` and `CHECK_WPASYNC`: protect what is found, and fail where nothing is watched.
const SCAN_FLAGS: usize = 1 | 2;
const PAGE_IS_WRITTEN: usize = 2;

/// The kernel's `pm_scan_arg`.
#[derive(Default)]
#[repr(C)]
struct Scan {
    size: usize,
    flags: usize,
    start: usize,
    end: usize,
    walk_end: usize,
    regions: usize,
    capacity: usize,
    most_pages: usize,
    inverted: usize,
    required: usize,
    any_of: usize,
    returned: usize,
}

/// # Safety
/// `argument` is what `request` takes. A file that does not know the request refuses it.
unsafe fn control<T>(file: File, request: usize, argument: &mut T) -> Result<usize, Failure> {
    // SAFETY: the caller's promise.
    let result = unsafe { libc::syscall(libc::SYS_ioctl, file.0, request, argument as *mut T) };
    usize::try_from(result).map_err(|_| Failure(errno::get()))
}

/// Watches pages of the process that opened it, even from a fork.
#[derive(Clone, Copy)]
pub(crate) struct Watcher {
    file: File,
    identity: (u64, u64),
}

impl Watcher {
    pub(crate) fn open() -> Result<Self, Failure> {
        let flags = c_long::from(libc::O_CLOEXEC | USER_MODE_ONLY);
        // SAFETY: the call takes no pointer.
        let file = match unsafe { libc::syscall(libc::SYS_userfaultfd, flags) } {
            ..0 => return Err(Failure(errno::get())),
            number => File(number).out_of_the_way(),
        };
        let identity = file.identity().unwrap_or_default();
        let watcher = Self { file, identity };
        let agreed = watcher.request(API, [API_VERSION, FEATURES, 0, 0]);
        agreed.map(|()| watcher).inspect_err(|_| file.close())
    }

    /// False if the program has closed the descriptor, which ends all watching.
    pub(crate) fn is_open(self) -> bool {
        self.file.identity() == Some(self.identity)
    }

    fn request(self, request: usize, mut words: [usize; 4]) -> Result<(), Failure> {
        // SAFETY: no request of a `userfaultfd` here takes more than four words.
        unsafe { control(self.file, request, &mut words) }.map(drop)
    }

    /// From now on, `pages` count as unwritten until they are written.
    pub(crate) fn watch(self, pages: Range<usize>) -> Result<(), Failure> {
        self.request(REGISTER, [pages.start, pages.len(), REGISTER_FOR_WRITES, 0])?;
        self.request(WRITE_PROTECT, [pages.start, pages.len(), PROTECT, 0])
    }

    pub(crate) fn unwatch(self, pages: Range<usize>) {
        // It fails only where there is nothing left to undo.
        if self.is_open() {
            let _ = self.request(UNREGISTER, [pages.start, pages.len(), 0, 0]);
        }
    }
}

/// Visits each run of written pages among watched `pages`. They count as unwritten again.
pub(crate) fn take(
    pages: Range<usize>,
    visit: &mut dyn FnMut(Range<usize>),
) -> Result<(), Failure> {
    // Opened each time: a descriptor that is not kept cannot be closed or inherited by mistake.
    let file = File::open(c"/proc/thread-self/pagemap", libc::O_RDONLY)?;
    let mut regions = [[0_usize; 3]; 32];
    let mut scan = Scan {
        size: size_of::<Scan>(),
        flags: SCAN_FLAGS,
        start: pages.start,
        end: pages.end,
        capacity: regions.len(),
        required: PAGE_IS_WRITTEN,
        returned: PAGE_IS_WRITTEN,
        ..Scan::default()
    };
    let result = loop {
        scan.regions = (&raw mut regions).expose_provenance();
        // SAFETY: this is the request's structure, and `regions` has the capacity that it states.
        let found = match unsafe { control(file, PAGEMAP_SCAN, &mut scan) } {
            Ok(found) => found,
            Err(failure) => break Err(failure),
        };
        regions
            .iter()
            .take(found)
            .for_each(|&[start, end, _]| visit(start..end));
        scan.start = scan.walk_end;
        if scan.start >= scan.end {
            break Ok(());
        }
    };
    file.close();
    result
}
