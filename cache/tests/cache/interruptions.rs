//! Children that run no fork handler, and releases from signal handlers.

use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tapmalloc_cache::{Error, Options, RegistrationCache};
use tapmalloc_harness::{Allocator, skip};

use crate::alone;
use crate::books::Books;
use crate::routes::{SIZE, map};

#[test]
fn a_child_of_clone_gets_none_of_its_parents_registrations() {
    alone(&["reloc"], &[Allocator::Glibc], |_| {
        let cache = RegistrationCache::new(Books::default(), Options::new()).unwrap();
        let (page, mut status) = (map(SIZE), -1);
        drop(cache.get(page, 1).unwrap());
        // SAFETY: the advice is none that exists, the child takes no lock, and `status` is writable.
        unsafe {
            if libc::madvise(page, SIZE, -1) == 0 {
                return skip("this emulator ignores advice, MADV_WIPEONFORK too");
            }
            match libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) {
                0 => libc::_exit((cache.get(page, 1).err() != Some(Error::Forked)).into()),
                child => libc::waitpid(child as c_int, &raw mut status, 0),
            };
        }
        assert_eq!(status, 0);
        assert!(cache.get(page, 1).unwrap().is_cached());
    });
}

static PAGE: AtomicUsize = AtomicUsize::new(0);
static RELEASES: AtomicUsize = AtomicUsize::new(0);

extern "C" fn discard_the_page(_: c_int) {
    let page = ptr::with_exposed_provenance_mut(PAGE.load(SeqCst));
    // SAFETY: the page is the test's, and holds nothing.
    unsafe { libc::madvise(page, SIZE, libc::MADV_DONTNEED) };
    RELEASES.fetch_add(1, SeqCst);
}

#[test]
fn a_signal_handler_may_release_inside_the_cache_and_its_mallocs() {
    alone(&["reloc", "patch"], &Allocator::BOTH, |_| {
        let cache = RegistrationCache::new(Books::default(), Options::new()).unwrap();
        let page = map(SIZE);
        PAGE.store(page.expose_provenance(), SeqCst);
        let key = || *cache.get(page, 1).unwrap().key();
        let handler: extern "C" fn(c_int) = discard_the_page;
        // SAFETY: the handler is async-signal-safe, which is what this test is to show.
        let this_thread = unsafe {
            libc::signal(libc::SIGUSR1, handler as libc::sighandler_t);
            libc::pthread_self()
        };
        std::thread::scope(|scope| {
            let sender = scope.spawn(|| {
                for _ in 0..300 {
                    // SAFETY: that thread waits for this one.
                    unsafe { libc::pthread_kill(this_thread, libc::SIGUSR1) };
                    std::thread::sleep(std::time::Duration::from_micros(50));
                }
            });
            while !sender.is_finished() {
                let (before, releases) = (key(), RELEASES.load(SeqCst));
                // A miss: it allocates, with the index locked.
                cache.invalidate(&raw const before, 1);
                drop(cache.get(&raw const before, 1));
                assert!(RELEASES.load(SeqCst) == releases || key() != before);
            }
        });
        assert_ne!(RELEASES.load(SeqCst), 0);
    });
}
