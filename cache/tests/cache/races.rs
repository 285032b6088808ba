//! Releases that race with registrations and look-ups, over io_uring's pinned pages.

#![allow(clippy::undocumented_unsafe_blocks)] // Each acts on a page that the test has mapped.

use std::sync::{Arc, Barrier};
use std::{ptr, thread};

use tapmalloc::events::{Kind, Subscriber};
use tapmalloc_cache::Invalidation;
use tapmalloc_harness::Allocator;

use crate::alone;
use crate::proof::{cache, file, is_fresh};
use crate::routes::{Page, SIZE, inline_munmap, map};

fn at(address: usize) -> Page {
    ptr::with_exposed_provenance_mut(address)
}

fn discard(address: usize) {
    assert_eq!(
        unsafe { libc::madvise(at(address), SIZE, libc::MADV_DONTNEED) },
        0
    );
}

/// Threads map, write and unmap, so each is given addresses that the others have just used.
fn stale_writes(invalidation: Invalidation, unmap: fn(Page)) -> usize {
    let cache = cache(invalidation);
    let work = || {
        let file = file();
        let stale = (0..500).filter(|_| {
            let page = map(SIZE);
            let is_right = is_fresh(&cache, &file, page) && is_fresh(&cache, &file, page);
            unmap(page);
            !is_right
        });
        stale.count()
    };
    thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(work));
        threads.map(|it| it.join().unwrap()).iter().sum()
    })
}

#[test]
fn threads_reuse_each_others_addresses() {
    alone(&["reloc", "patch"], &Allocator::BOTH, |_| {
        let hooked = |page| _ = unsafe { libc::munmap(page, SIZE) };
        let unhooked = |page| unsafe { inline_munmap(page) };
        assert_eq!(stale_writes(Invalidation::Hooks, hooked), 0);
        assert_eq!(stale_writes(Invalidation::Backstop, unhooked), 0);
        assert_ne!(stale_writes(Invalidation::Manual, hooked), 0);
    });
}

#[test]
fn a_page_is_registered_between_its_event_and_its_release() {
    alone(&["reloc", "patch"], &[Allocator::Glibc], |_| {
        let (cache, page) = (cache(Invalidation::Hooks), map(SIZE).expose_provenance());
        let gap = Arc::new(Barrier::new(2));
        let in_handler = Arc::clone(&gap);
        let after_the_cache = Subscriber::new(Kind::VM_UNMAPPED).priority(1);
        let _pause = after_the_cache.listen(move |event| {
            if event.address.addr() == page {
                in_handler.wait();
                in_handler.wait();
            }
        });
        thread::scope(|scope| {
            scope.spawn(|| discard(page));
            gap.wait();
            drop(cache.get(at(page), 8));
            gap.wait();
        });
        assert!(is_fresh(&cache, &file(), at(page)));
    });
}

#[test]
fn a_page_is_released_while_others_register_it() {
    alone(&["patch"], &[Allocator::Tapmalloc], |_| {
        let (cache, page) = (cache(Invalidation::Hooks), map(SIZE).expose_provenance());
        let (step, file) = (Barrier::new(3), file());
        let rounds = |work: &dyn Fn(usize), check: &dyn Fn() -> bool| {
            let failed = (0..500).filter(|&round| {
                step.wait();
                work(round);
                step.wait();
                !check()
            });
            failed.count()
        };
        // Look-ups of other sizes miss, and so keep the index locked some of the time.
        let look_up = |round: usize| {
            (0..8).for_each(|it| drop(cache.get(at(page), 1 + (round + it) % 16 * 4096)));
        };
        thread::scope(|scope| {
            scope.spawn(|| rounds(&look_up, &|| true));
            scope.spawn(|| rounds(&look_up, &|| true));
            let release = |round| (0..=round % 4).for_each(|_| discard(page));
            assert_eq!(rounds(&release, &|| is_fresh(&cache, &file, at(page))), 0);
        });
    });
}
