//! What a program may count on for any target, native or not. `scripts/portable` runs it elsewhere.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::convert::Infallible;
use std::fmt::Display;
use std::hint::black_box;
use std::ops::Range;
use std::{io, panic, ptr, thread};

use tapmalloc::device::{self, MemoryType, SoftwareBuffer, Vendor};
use tapmalloc::events::{self, Event, Kind, Queue, Subscriber};
use tapmalloc::{Allocations, IS_NATIVE, backstop, count_allocations, hooks};
use tapmalloc_cache::{Invalidation, Options, Registrar, RegistrationCache};

#[global_allocator]
static GLOBAL: tapmalloc::Tapmalloc = tapmalloc::Tapmalloc;

fn main() {
    blocks_keep_their_bytes_and_alignment();
    allocations_are_counted();
    if !cfg!(target_family = "wasm") {
        other_threads_and_panics_leave_the_counts_alone();
    }
    figures_are_the_own_heaps();
    requests_work_or_say_why_not();
    memory_types_have_the_same_numbers();
    a_cache_that_is_told_of_releases_works();
    if cfg!(target_os = "linux") {
        libcs_calls_reach_linux();
    }
    println!("native: {IS_NATIVE}");
}

fn blocks_keep_their_bytes_and_alignment() {
    for align in [1, 16, 64, 4096] {
        let layout = Layout::from_size_align(100, align).unwrap();
        // SAFETY: each block is used within its size, and given back with its layout.
        unsafe {
            let block = black_box(alloc::alloc_zeroed(layout));
            assert_eq!(block.cast::<[u8; 100]>().as_ref(), Some(&[0; 100]));
            block.write_bytes(7, 100);
            let grown = black_box(alloc::realloc(block, layout, 100_000));
            assert_eq!(grown.cast::<[u8; 100]>().as_ref(), Some(&[7; 100]));
            assert!(grown.addr().is_multiple_of(align));
            alloc::dealloc(grown, Layout::from_size_align(100_000, align).unwrap());
        }
    }
}

fn figures(counts: Allocations) -> [u64; 3] {
    [counts.blocks, counts.bytes, counts.frees]
}

fn allocations_are_counted() {
    let (inner, outer) = count_allocations(|| {
        let mut bytes = black_box(vec![0_u8; 100]);
        let ((), inner) = count_allocations(|| black_box(&mut bytes).reserve_exact(200));
        drop(black_box(bytes));
        inner
    });
    assert_eq!(figures(inner), [1, 300, 1]);
    assert_eq!(figures(outer), [2, 400, 2]);

    let mut bytes = Vec::<u8>::new();
    let (outcome, counts) =
        count_allocations(|| black_box(&mut bytes).try_reserve(isize::MAX as usize));
    // A 32-bit system may grant that much.
    assert_eq!(counts.blocks, u64::from(outcome.is_ok()));
}

fn other_threads_and_panics_leave_the_counts_alone() {
    let gate = std::sync::Barrier::new(2);
    thread::scope(|scope| {
        scope.spawn(|| {
            gate.wait();
            gate.wait();
            let (_, counts) = count_allocations(|| black_box(Box::new(1_u64)));
            gate.wait();
            assert_eq!(figures(counts), [1, 8, 0]);
        });
        // On some systems a lock allocates at its first use.
        gate.wait();
        let (_, counts) = count_allocations(|| (gate.wait(), gate.wait()));
        assert_eq!(figures(counts), [0; 3]);
    });
    if cfg!(panic = "unwind") {
        let unwind = || count_allocations(|| panic::resume_unwind(Box::new(())));
        assert!(panic::catch_unwind(unwind).is_err());
        allocations_are_counted();
    }
}

fn figures_are_the_own_heaps() {
    let _block = black_box(vec![1_u8; 1000]);
    assert_eq!(tapmalloc::stats() != Default::default(), IS_NATIVE);
    assert!(tapmalloc::trim() == 0 || IS_NATIVE);
    assert_eq!(tapmalloc::perf::counter(), None);
    assert_eq!(tapmalloc::perf::figures().count(), 0);
}

/// An error names the constant if, and only if, the target is not native. Natively, a request may
/// still fail for what the machine lacks.
#[track_caller]
fn is_native_only<T>(outcome: Result<T, impl Display>) {
    let is_refused = outcome.is_err_and(|error| error.to_string().contains("IS_NATIVE"));
    assert_eq!(is_refused, !IS_NATIVE);
}

fn requests_work_or_say_why_not() {
    let mut bytes = vec![0_u8; 64];
    let address = bytes.as_mut_ptr().cast();
    is_native_only(tapmalloc::check());
    is_native_only(events::subscribe(Kind::FREE, |_| {}));
    is_native_only(
        Subscriber::new(Kind::VM_MAPPED)
            .priority(1)
            .existing()
            .listen(|_| {}),
    );
    is_native_only(Queue::new(Kind::FREE, 16));
    is_native_only(events::emit(Event::new(Kind::ALLOC, address, 64)));
    is_native_only(hooks::install());
    is_native_only(hooks::check());
    is_native_only(hooks::set_external(Kind::NONE));
    is_native_only(backstop::watch(address, 0));
    is_native_only(MemoryType::register(c"portable"));
    is_native_only(device::allocated(MemoryType::CUDA, 0, address, 64));
    is_native_only(device::free(address, || true));
    is_native_only(device::hook(Vendor::Hip));
    is_native_only(SoftwareBuffer::new(0, 64));
    is_native_only(RegistrationCache::new(Pages, Options::new()));
    assert_eq!(device::memory_type(address), MemoryType::HOST);
    assert!(!events::release_in_flight(address, 64));
}

fn memory_types_have_the_same_numbers() {
    let types = [
        (MemoryType::HOST, c"host"),
        (MemoryType::CUDA, c"cuda"),
        (MemoryType::CUDA_MANAGED, c"cuda-managed"),
        (MemoryType::ROCM, c"rocm"),
        (MemoryType::ROCM_MANAGED, c"rocm-managed"),
        (MemoryType::SOFTWARE, c"software"),
    ];
    let numbered = (0..).map_while(MemoryType::from_number);
    assert!(numbered.map(|it| (it, it.name())).eq(types));
}

/// A registrar whose key is the first page's address.
struct Pages;

impl Registrar for Pages {
    type Key = usize;
    type Error = Infallible;

    fn register(&self, pages: Range<usize>) -> Result<usize, Infallible> {
        Ok(pages.start)
    }

    fn deregister(&self, _key: usize, _pages: Range<usize>) {}
}

fn a_cache_that_is_told_of_releases_works() {
    let options = Options::new().invalidation(Invalidation::Manual);
    let cache = RegistrationCache::new(Pages, options).unwrap();
    let bytes = vec![0_u8; 10_000];
    let misses_after_a_use = || {
        let registration = cache.get(bytes.as_ptr(), bytes.len()).unwrap();
        assert!(*registration.key() <= bytes.as_ptr().addr());
        cache.stats().misses
    };
    assert_eq!([misses_after_a_use(), misses_after_a_use()], [1, 1]);
    cache.invalidate(bytes.as_ptr(), 1);
    assert_eq!(misses_after_a_use(), 2);
}

fn libcs_calls_reach_linux() {
    // SAFETY: none of the calls names any memory but the program's break, which stays.
    unsafe {
        assert_ne!(hooks::orig::sbrk(0).addr(), usize::MAX);
        let mapped = hooks::orig::mmap(ptr::null_mut(), 0, 0, 0, 0, 0);
        assert_eq!(mapped.addr(), usize::MAX);
        assert_ne!(
            io::Error::last_os_error().kind(),
            io::ErrorKind::Unsupported
        );
    }
}
