//! Tests that need a process of their own. Each runs this program again, for that test alone.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::{CStr, c_int, c_void};
use std::hint::black_box;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::{env, mem, ptr, thread};

use tapmalloc::Tapmalloc;
use tapmalloc::events::{self, Event, Flags, Kind};
use tapmalloc_harness::{Allocator, Outcome, Run};

use crate::{PAGE, QUIET, emit};

/// Runs `test` in a child that `prepare` sets up. Returns its outcome, or in the child `None`.
fn in_child(prepare: impl Fn(Run) -> Run, test: impl Fn()) -> Option<Outcome> {
    if env::var_os("EVENTS_TEST_CHILD").is_some() {
        test();
        return None;
    }
    let run = Run::new(env::current_exe().unwrap()).env("EVENTS_TEST_CHILD", "1");
    let run = run.args(["--exact", "--nocapture", thread::current().name().unwrap()]);
    Some(prepare(run).output())
}

#[track_caller]
fn passed(outcome: &Outcome) {
    assert!(outcome.stdout.contains("ok. 1 passed"), "{outcome}");
}

#[test]
fn a_panic_in_a_handler_aborts() {
    let outcome = in_child(
        |run| run,
        || {
            let _subscription = events::subscribe(QUIET, |_| panic!("in a handler"));
            let _ = std::panic::catch_unwind(|| emit(PAGE));
        },
    );
    assert!(outcome.is_none_or(|it| it.aborted() && it.stderr.contains("in a handler")));
}

/// Gets a mapping of its own, and has a size that nothing else asks for.
const LARGE: usize = (77 << 20) + 1;
const WATCHED: Kind = Kind::ALLOC.union(Kind::FREE).union(Kind::VM_UNMAPPED);

/// How often each kind came for a large block, in the order of [`WATCHED`].
struct Counts([AtomicUsize; 3]);

impl Counts {
    const fn new() -> Self {
        Self([const { AtomicUsize::new(0) }; 3])
    }

    fn add(&self, event: &Event) {
        if (LARGE..LARGE + 2 * PAGE).contains(&event.size) {
            let kinds = [Kind::ALLOC, Kind::FREE, Kind::VM_UNMAPPED];
            let index = kinds.iter().position(|&kind| kind == event.kind).unwrap();
            assert_eq!(event.flags.contains(Flags::HEAP), index == 2);
            self.0[index].fetch_add(1, SeqCst);
        }
    }

    fn take(&self) -> [usize; 3] {
        self.0.each_ref().map(|count| count.swap(0, SeqCst))
    }
}

fn use_the_crates_heap() {
    let layout = Layout::from_size_align(LARGE, 8).unwrap();
    // SAFETY: the block is freed once, with its layout.
    unsafe { Tapmalloc.dealloc(black_box(Tapmalloc.alloc(layout)), layout) };
}

fn use_the_systems_heap() {
    drop(black_box(Vec::<u8>::with_capacity(LARGE)));
}

#[test]
fn the_crates_heap_reports_with_hooks_off() {
    static COUNTS: Counts = Counts::new();
    let outcome = in_child(
        |run| run.env("TAPMALLOC_MMAP_HOOK_MODE", "none"),
        || {
            let _subscription = events::subscribe(WATCHED, |event| COUNTS.add(event));
            assert!(
                tapmalloc::hooks::install()
                    .unwrap_err()
                    .to_string()
                    .contains("is none")
            );
            use_the_crates_heap();
            use_the_systems_heap();
            assert_eq!(COUNTS.take(), [1; 3]);
        },
    );
    outcome.inspect(passed);
}

/// Forks, and returns whether `check` held in the child.
fn holds_in_a_fork(check: impl FnOnce() -> bool) -> bool {
    let mut status = -1;
    // SAFETY: the child runs `check` alone, and `status` is writable.
    unsafe {
        match libc::fork() {
            0 => libc::_exit((!check()).into()),
            child => libc::waitpid(child, &raw mut status, 0),
        };
    }
    status == 0
}

#[test]
fn a_child_counts_allocations_though_another_thread_was_starting_to() {
    let counts_one = || {
        let allocate = || {
            let layout = Layout::new::<u64>();
            // SAFETY: the block is freed once, with its layout.
            unsafe { Tapmalloc.dealloc(black_box(Tapmalloc.alloc(layout)), layout) };
        };
        tapmalloc::count_allocations(allocate).1.blocks == 1
    };
    let test = || {
        static SCOPES: AtomicUsize = AtomicUsize::new(0);
        use_the_crates_heap();
        thread::spawn(move || {
            while counts_one() {
                SCOPES.fetch_add(1, SeqCst);
            }
        });
        while SCOPES.load(SeqCst) == 0 {
            thread::yield_now();
        }
        assert!((0..100).all(|_| holds_in_a_fork(counts_one)));
    };
    in_child(|run| run, test).inspect(passed);
}

#[test]
fn a_closure_that_forks_and_ends_its_subscription_outlives_the_call() {
    let test = || {
        let own = Arc::new(Mutex::new(None));
        let (held, verdict) = (Arc::clone(&own), Arc::new(AtomicU32::new(0)));
        let passes = Arc::clone(&verdict);
        let subscription = events::subscribe(QUIET, move |_| {
            let own = Arc::clone(&held);
            let is_kept = holds_in_a_fork(|| {
                drop(own.lock().unwrap().take());
                drop(events::subscribe(QUIET, |_| ()));
                Arc::strong_count(&own) == 3
            });
            passes.fetch_add(is_kept.into(), SeqCst);
        });
        *own.lock().unwrap() = Some(subscription);
        emit(PAGE);
        assert_eq!(verdict.load(SeqCst), 1);
    };
    in_child(|run| run, test).inspect(passed);
}

/// Subscribes through the preloaded library's C API.
fn subscribe_in_the_library(counts: &'static Counts) {
    type Handler = extern "C" fn(&Event, &Counts);
    type Subscribe = extern "C" fn(u32, c_int, Handler, &'static Counts) -> c_int;
    extern "C" fn add(event: &Event, counts: &Counts) {
        counts.add(event);
    }
    const NAME: &CStr = c"tapmalloc_subscribe";
    // SAFETY: that is the function's type, with references for pointers.
    let subscribe = unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, NAME.as_ptr());
        mem::transmute::<*mut c_void, Option<Subscribe>>(address).unwrap()
    };
    assert!(subscribe(WATCHED.bits(), 0, add, counts) > 0);
}

fn two_copies() {
    static COUNTS: [Counts; 2] = [const { Counts::new() }; 2];
    static CALLS: AtomicU32 = AtomicU32::new(0);
    subscribe_in_the_library(&COUNTS[0]);
    let _counting = events::subscribe(WATCHED, |event| COUNTS[1].add(event));
    for use_a_heap in [use_the_crates_heap, use_the_systems_heap] {
        use_a_heap();
        assert_eq!(COUNTS.each_ref().map(Counts::take), [[1; 3]; 2]);
    }
    // Both heaps know a handler for one: they keep quiet in it, and release after it.
    let _allocating = events::subscribe(QUIET, |_| {
        use_the_crates_heap();
        use_the_systems_heap();
        assert_eq!(COUNTS[0].take(), [0; 3]);
        CALLS.fetch_add(1, SeqCst);
    });
    emit(PAGE);
    assert_eq!((CALLS.load(SeqCst), COUNTS[0].take()), (1, [0, 0, 2]));
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the mapping is this test's own.
    unsafe {
        libc::munmap(
            libc::mmap(ptr::null_mut(), 55 * PAGE, 0, flags, -1, 0),
            55 * PAGE,
        )
    };
}

#[test]
fn two_copies_share_subscribers_hooks_and_the_log() {
    for mode in ["reloc", ""] {
        let prepare = |run: Run| {
            let run = run.on(Allocator::Tapmalloc).env("TAPMALLOC_LOG", "events");
            run.env("TAPMALLOC_MMAP_HOOK_MODE", mode)
                .env("TAPMALLOC_MMAP_THRESHOLD", "1M")
        };
        let Some(outcome) = in_child(prepare, two_copies) else {
            return;
        };
        passed(&outcome);
        let line = format!("size={} cause=MUNMAP\n", 55 * PAGE);
        assert_eq!(outcome.stderr.matches(&line).count(), 1, "{outcome}");
    }
}
