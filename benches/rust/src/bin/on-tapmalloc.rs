//! The programs with tapmalloc as the global allocator.

#[global_allocator]
static GLOBAL: tapmalloc::Tapmalloc = tapmalloc::Tapmalloc;

fn main() -> std::process::ExitCode {
    tapmalloc_bench_programs::main()
}
