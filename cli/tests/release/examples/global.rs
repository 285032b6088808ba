//! The Rust examples of README.md and docs/install.md.

#[global_allocator]
static GLOBAL: tapmalloc::Tapmalloc = tapmalloc::Tapmalloc;

fn main() {
    let (_, counts) = tapmalloc::count_allocations(|| std::hint::black_box(Box::new(1)));
    assert_eq!(counts.blocks, 1);
}
