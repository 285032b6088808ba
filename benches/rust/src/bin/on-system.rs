//! The programs with the process's `malloc` as the global allocator.

#[global_allocator]
static GLOBAL: std::alloc::System = std::alloc::System;

fn main() -> std::process::ExitCode {
    tapmalloc_bench_programs::main()
}
