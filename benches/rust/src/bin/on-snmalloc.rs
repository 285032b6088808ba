//! The programs with the `snmalloc-rs` crate as the global allocator.

#[global_allocator]
static GLOBAL: snmalloc_rs::SnMalloc = snmalloc_rs::SnMalloc;

fn main() -> std::process::ExitCode {
    tapmalloc_bench_programs::main()
}
