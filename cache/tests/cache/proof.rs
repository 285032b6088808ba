//! For every route: register a page with io_uring, replace it, write from it through the cache, and
//! compare the bytes that arrive.

use std::fs::File;
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;
use std::slice;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tapmalloc_cache::{Invalidation, Options, RegistrationCache};
use tapmalloc_harness::Allocator;

use crate::alone;
use crate::ring::Ring;
use crate::routes::{Needs, Page, ROUTES};

pub type Cache = RegistrationCache<Ring>;

pub fn cache(invalidation: Invalidation) -> Cache {
    let ring = Ring::new(64).expect("io_uring, from Linux 5.19 and allowed by the sandbox");
    let options = Options::new().count_limit(8).invalidation(invalidation);
    RegistrationCache::new(ring, options).unwrap()
}

pub fn file() -> File {
    // SAFETY: the descriptor is new, and nothing else owns it.
    unsafe { File::from_raw_fd(libc::memfd_create(c"proof".as_ptr(), 0)) }
}

/// Puts a number that was never used in `page`, and says whether the kernel finds it there.
pub fn is_fresh(cache: &Cache, file: &File, page: Page) -> bool {
    static STAMP: AtomicU64 = AtomicU64::new(1);
    let (stamp, mut arrived) = (STAMP.fetch_add(1, Relaxed).to_ne_bytes(), [0; 8]);
    // SAFETY: the caller has the page to itself.
    let bytes = unsafe { slice::from_raw_parts_mut(page.cast::<u8>(), 8) };
    bytes.copy_from_slice(&stamp);
    let registration = cache.get(page, 8).unwrap();
    let written = cache.registrar().write(file, bytes, *registration.key());
    assert_eq!(written.unwrap(), 8);
    file.read_exact_at(&mut arrived, 0).unwrap();
    arrived == stamp
}

/// Checks that the routes for which `is_heard` holds give fresh data, and all others stale.
fn prove(invalidation: Invalidation, is_heard: impl Fn(Needs) -> bool) {
    let (file, mut wrong) = (file(), Vec::new());
    for &(name, needs, route) in ROUTES {
        let (cache, verdicts) = (cache(invalidation), Mutex::new(Vec::with_capacity(2)));
        let is_supported = route(&|page| {
            let verdict = is_fresh(&cache, &file, page);
            // A cache that kept nothing would never be stale. The backstop cannot watch them all.
            let is_kept = cache.get(page, 8).unwrap().is_cached();
            assert!(is_kept || name.starts_with("shm"), "{name}");
            verdicts.lock().unwrap().push(verdict);
        });
        if !is_supported {
            tapmalloc_harness::skip(&format!("this kernel lacks {name}"));
        } else if *verdicts.lock().unwrap() != [true, is_heard(needs)] {
            wrong.push((name, verdicts));
        }
    }
    assert!(wrong.is_empty(), "fresh before and after? {wrong:?}");
}

#[test]
fn the_hooks_keep_data_fresh() {
    alone(&["reloc", "patch"], &Allocator::BOTH, |mode| {
        let reach = if mode == "patch" {
            Needs::Patch
        } else {
            Needs::Reloc
        };
        prove(Invalidation::Hooks, |needs| needs <= reach);
    });
}

#[test]
fn the_backstop_keeps_all_data_fresh() {
    alone(&["reloc", "patch"], &Allocator::BOTH, |_| {
        prove(Invalidation::Backstop, |_| true);
    });
}

#[test]
fn with_invalidation_off_every_route_gives_stale_data() {
    alone(&["patch"], &Allocator::BOTH, |_| {
        prove(Invalidation::Manual, |_| false);
    });
}
