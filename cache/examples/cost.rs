//! Times a look-up and the drop of its result, and what the backstop adds to a release.
//!
//! `cargo run --release -p tapmalloc-cache --example cost`

use std::convert::Infallible;
use std::hint::black_box;
use std::ops::Range;
use std::time::Instant;
use std::{ptr, thread};

use memmap2::MmapMut;
use tapmalloc::device::{self, SoftwareBuffer};
use tapmalloc_cache::{Invalidation, Options, Registrar, RegistrationCache};

const STRIDE: usize = 64 << 10;

struct Nothing;

impl Registrar for Nothing {
    type Key = ();
    type Error = Infallible;

    fn register(&self, _: Range<usize>) -> Result<(), Infallible> {
        Ok(())
    }

    fn deregister(&self, (): (), _: Range<usize>) {}
}

/// The median of 15 batches, in nanoseconds a step.
fn time(steps: usize, mut step: impl FnMut(usize)) -> f64 {
    let mut batches = [0.0; 15].map(|_| {
        let start = Instant::now();
        (0..steps).for_each(&mut step);
        start.elapsed().as_secs_f64() * 1e9 / steps as f64
    });
    batches.sort_by(f64::total_cmp);
    batches[7]
}

/// Looks up `count` buffers from `base`, a power of two, in a scattered order.
fn look_up(cache: &RegistrationCache<Nothing>, base: usize, count: usize) -> f64 {
    time(50_000, |step| {
        let address = base + ((step * 40_503) & (count - 1)) * STRIDE;
        let found = cache.get(black_box(ptr::without_provenance::<u8>(address)), 4096);
        black_box(found.unwrap().key());
    })
}

fn main() {
    let report = |name: &str, time: f64| println!("{time:9.1} ns  {name}");
    let new = |options| RegistrationCache::new(Nothing, options).unwrap();
    let memory = MmapMut::map_anon(16_384 * STRIDE).unwrap();
    let base = memory.as_ptr().addr();

    for count in [1, 64, 1024, 16_384] {
        let time = look_up(&new(Options::new()), base, count);
        report(&format!("hit, among {count} buffers"), time);
    }
    let cache = new(Options::new());
    drop(cache.get(memory.as_ptr(), memory.len()));
    report("hit, all over one of 1 GiB", look_up(&cache, base, 16_384));
    for (name, apart) in [("their own buffers", 64 * STRIDE), ("one buffer", 0)] {
        let (cache, count) = (new(Options::new()), (apart / STRIDE).max(1));
        let time = thread::scope(|scope| {
            scope.spawn(|| look_up(&cache, base + apart, count));
            look_up(&cache, base, count)
        });
        report(&format!("hit, two threads on {name}"), time);
    }
    let time_of_miss = look_up(&new(Options::new().count_limit(512)), base, 16_384);
    report("miss and eviction, less the registrar", time_of_miss);

    let buffers = Vec::from_iter((0..1024).map(|_| SoftwareBuffer::new(0, 4096).unwrap()));
    let ask = |step: usize| _ = black_box(device::memory_type(buffers[step * 7 % 1024].address()));
    report("memory type, among 1024 allocations", time(50_000, ask));
    let churn = |_| drop(SoftwareBuffer::new(0, 4096));
    report("a software buffer's life, among as many", time(200, churn));

    // A watch reads the list of mappings.
    drop(buffers);

    let page = || MmapMut::map_anon(4096).unwrap();
    report("map and unmap", time(500, |_| drop(page())));
    let watch = |_| tapmalloc::backstop::watch(page().as_ptr().cast(), 1).unwrap();
    report("map, watch and unmap", time(500, watch));
    let cache = new(Options::new().invalidation(Invalidation::Backstop));
    report("hit, with the backstop", look_up(&cache, base, 64));
}
