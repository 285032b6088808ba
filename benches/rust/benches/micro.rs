//! Single operations through `GlobalAlloc`, on tapmalloc, glibc and mimalloc in one
//! process. None of them is the global allocator but glibc, which Criterion uses.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System, handle_alloc_error};
use std::hint::black_box;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, Throughput};

const BATCH: usize = 1000;

fn layout(size: usize, alignment: usize) -> Layout {
    assert!(size > 0);
    Layout::from_size_align(size, alignment).expect("a small size and a power of two")
}

/// A block that goes back to its allocator when dropped.
struct Block<'a, A: GlobalAlloc> {
    heap: &'a A,
    start: *mut u8,
    /// Never empty: see [`layout`].
    layout: Layout,
}

impl<'a, A: GlobalAlloc> Block<'a, A> {
    fn checked(heap: &'a A, start: *mut u8, layout: Layout) -> Self {
        if start.is_null() {
            handle_alloc_error(layout);
        }
        let start = black_box(start);
        Self {
            heap,
            start,
            layout,
        }
    }

    fn new(heap: &'a A, layout: Layout) -> Self {
        // SAFETY: the layout is not empty.
        Self::checked(heap, unsafe { heap.alloc(layout) }, layout)
    }

    fn zeroed(heap: &'a A, layout: Layout) -> Self {
        // SAFETY: the layout is not empty.
        Self::checked(heap, unsafe { heap.alloc_zeroed(layout) }, layout)
    }

    fn doubled(self) -> Self {
        let old = std::mem::ManuallyDrop::new(self);
        let new = layout(2 * old.layout.size(), old.layout.align());
        // SAFETY: the block is live, has this layout, and is not used again.
        let start = unsafe { old.heap.realloc(old.start, old.layout, new.size()) };
        Self::checked(old.heap, start, new)
    }
}

impl<A: GlobalAlloc> Drop for Block<'_, A> {
    fn drop(&mut self) {
        // SAFETY: the block is live and came from this heap with this layout.
        unsafe { self.heap.dealloc(self.start, self.layout) }
    }
}

fn measure(
    criterion: &mut Criterion,
    group: &str,
    name: &str,
    blocks: usize,
    mut body: impl FnMut(),
) {
    let (operation, size) = group.split_once('/').expect("an operation and a size");
    let mut group = criterion.benchmark_group(operation);
    group.throughput(Throughput::Elements(blocks as u64));
    group.bench_function(BenchmarkId::new(size, name), |bencher| {
        bencher.iter(&mut body)
    });
}

fn operations(criterion: &mut Criterion, name: &str, heap: &impl GlobalAlloc) {
    measure(criterion, "constant/64", name, 1, || {
        Block::new(heap, Layout::new::<[u64; 8]>());
    });
    for size in [64, 1000, 16_000, 500_000] {
        let layout = layout(size, 8);
        measure(criterion, &format!("pair/{size}"), name, 1, || {
            Block::new(heap, black_box(layout));
        });
    }
    for size in [64, 4000] {
        let (layout, mut blocks) = (layout(size, 8), Vec::with_capacity(BATCH));
        measure(criterion, &format!("batch/{size}"), name, BATCH, || {
            blocks.extend((0..BATCH).map(|_| Block::new(heap, black_box(layout))));
            blocks.clear();
        });
        measure(criterion, &format!("zeroed/{size}"), name, 1, || {
            Block::zeroed(heap, black_box(layout));
        });
    }
    for alignment in [64, 4096] {
        let layout = layout(alignment, alignment);
        measure(criterion, &format!("aligned/{alignment}"), name, 1, || {
            Block::new(heap, black_box(layout));
        });
    }
    measure(criterion, "doubling/65536", name, 1, || {
        (0..12).fold(Block::new(heap, layout(16, 8)), |block, _| block.doubled());
    });
}

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .nresamples(10_000)
        .configure_from_args();
    operations(&mut criterion, "glibc", &System);
    operations(&mut criterion, "mimalloc", &mimalloc::MiMalloc);
    operations(&mut criterion, "tapmalloc", &tapmalloc::Tapmalloc);
    criterion.final_summary();
}
