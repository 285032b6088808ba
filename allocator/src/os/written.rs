//! The kernel's own note of which pages are written, from Linux 6.7.
//!
//! A `userfaultfd` write-protects pages asynchronously: the kernel lifts the protection by itself
//! at the first write, be it the program's or a system call's, and nobody waits.

use core::mem;
use core::ops::Range;

use linux_raw_sys::general::{
    PAGE_IS_PRESENT, PAGE_IS_SWAPPED, PAGE_IS_WRITTEN, PM_SCAN_CHECK_WPASYNC, PM_SCAN_WP_MATCHING,
    UFFD_API, UFFD_FEATURE_WP_ASYNC, UFFD_FEATURE_WP_UNPOPULATED, UFFD_USER_MODE_ONLY,
    UFFDIO_REGISTER_MODE_WP, page_region, pm_scan_arg, uffdio_api, uffdio_range, uffdio_register,
    uffdio_writeprotect,
};
use linux_raw_sys::ioctl::{UFFDIO_API, UFFDIO_REGISTER, UFFDIO_UNREGISTER, UFFDIO_WRITEPROTECT};

use super::file::{Failure, File, Identity};
use super::isolated;

// `linux-raw-sys` lacks these two.
const UFFDIO_WRITEPROTECT_MODE_WP: u64 = 1;
const PAGEMAP_SCAN: u32 = libc::_IOWR::<pm_scan_arg>(b'f' as u32, 16) as u32;

/// Watches pages of the process that opened it, even from a fork.
///
/// The watch lasts as long as the descriptor, so that has to stay in the program's table.
#[derive(Clone, Copy)]
pub(crate) struct Watcher {
    file: File,
    identity: Identity,
}

fn range(pages: &Range<usize>) -> uffdio_range {
    uffdio_range {
        start: pages.start as u64,
        len: pages.len() as u64,
    }
}

impl Watcher {
    /// It takes the lowest free descriptor for a moment, so it is not for `malloc` or a hook.
    pub(crate) fn open() -> Result<Self, Failure> {
        let flags = libc::O_CLOEXEC as usize | UFFD_USER_MODE_ONLY as usize;
        // SAFETY: the call takes no pointer.
        let file = unsafe { File::from_call(libc::SYS_userfaultfd, [flags]) }?.out_of_the_way();
        let identity = file.identity().unwrap_or_default();
        let mut api = uffdio_api {
            api: UFFD_API.into(),
            features: (UFFD_FEATURE_WP_UNPOPULATED | UFFD_FEATURE_WP_ASYNC).into(),
            ioctls: 0,
        };
        // SAFETY: this is the request's structure.
        unsafe { file.control(UFFDIO_API, &mut api) }.inspect_err(|_| file.close())?;
        Ok(Self { file, identity })
    }

    /// False if the program has closed the descriptor, which ends all watching.
    pub(crate) fn is_open(self) -> bool {
        self.file.identity() == Some(self.identity)
    }

    /// From now on, `pages` count as unwritten until they are written.
    pub(crate) fn watch(self, pages: Range<usize>) -> Result<(), Failure> {
        let mut register = uffdio_register {
            range: range(&pages),
            mode: UFFDIO_REGISTER_MODE_WP.into(),
            ioctls: 0,
        };
        let mut protect = uffdio_writeprotect {
            range: range(&pages),
            mode: UFFDIO_WRITEPROTECT_MODE_WP,
        };
        // SAFETY: these are the requests' structures.
        unsafe {
            self.file.control(UFFDIO_REGISTER, &mut register)?;
            self.file.control(UFFDIO_WRITEPROTECT, &mut protect)?;
        }
        Ok(())
    }

    pub(crate) fn unwatch(self, pages: Range<usize>) {
        if self.is_open() {
            // SAFETY: this is the request's structure. It fails only where nothing is left to undo.
            _ = unsafe { self.file.control(UFFDIO_UNREGISTER, &mut range(&pages)) };
        }
    }
}

/// Visits each run of written pages among watched `pages`. They count as unwritten again.
pub(crate) fn take(
    mut pages: Range<usize>,
    visit: &mut dyn FnMut(Range<usize>),
) -> Result<(), Failure> {
    // SAFETY: zeros are valid for a structure of numbers.
    let mut regions: [page_region; 64] = unsafe { mem::zeroed() };
    while !pages.is_empty() {
        let found = isolated::run(None, |_| scan(&mut pages, &mut regions))?;
        for region in regions.iter().take(found) {
            visit(region.start as usize..region.end as usize);
        }
    }
    Ok(())
}

/// The first of `pages` that is resident or in swap, or their end. They need not be watched.
pub(crate) fn first_touched(page_map: File, pages: Range<usize>) -> Result<usize, Failure> {
    // SAFETY: zeros are valid for structures of numbers.
    let (mut request, mut region): (pm_scan_arg, page_region) = unsafe { mem::zeroed() };
    request.size = size_of::<pm_scan_arg>() as u64;
    (request.start, request.end) = (pages.start as u64, pages.end as u64);
    request.vec = (&raw mut region).expose_provenance() as u64;
    (request.vec_len, request.max_pages) = (1, 1);
    request.category_anyof_mask = (PAGE_IS_PRESENT | PAGE_IS_SWAPPED).into();
    // SAFETY: this is the request's structure, and it has room for the one region that it states.
    Ok(
        match unsafe { page_map.control(PAGEMAP_SCAN, &mut request) }? {
            0 => pages.end,
            _ => region.start as usize,
        },
    )
}

/// Fills `regions` from the front of `pages`, takes that part off, and returns how many it filled.
fn scan(pages: &mut Range<usize>, regions: &mut [page_region]) -> Result<usize, Failure> {
    let mut request = pm_scan_arg {
        size: size_of::<pm_scan_arg>() as u64,
        // Protect again what is found, and fail where nothing is watched.
        flags: (PM_SCAN_WP_MATCHING | PM_SCAN_CHECK_WPASYNC).into(),
        start: pages.start as u64,
        end: pages.end as u64,
        walk_end: 0,
        vec: regions.as_mut_ptr().expose_provenance() as u64,
        vec_len: regions.len() as u64,
        max_pages: 0,
        category_inverted: 0,
        category_mask: PAGE_IS_WRITTEN.into(),
        category_anyof_mask: 0,
        return_mask: PAGE_IS_WRITTEN.into(),
    };
    let file = File::open(c"/proc/thread-self/pagemap", libc::O_RDONLY)?;
    // SAFETY: this is the request's structure, and `regions` has the length that it states.
    let found = unsafe { file.control(PAGEMAP_SCAN, &mut request) };
    file.close();
    pages.start = request.walk_end as usize;
    found
}
