//! The programs with the `mimalloc` crate as the global allocator.

#[global_allocator]
static GLOBAL: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    tapmalloc_bench_programs::main()
}
