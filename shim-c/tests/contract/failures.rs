//! Each mapping call of the heap fails in turn, at every point of a workload. The allocation
//! reports `ENOMEM` or succeeds another way, the checker passes, and nothing leaks.
//!
//! These run on tapmalloc alone, since glibc's malloc calls the kernel where nothing can intercept.

use tapmalloc_harness::{Allocator, Run};

use crate::support::{passes, program};

/// A case of the program that stands in for the kernel.
pub fn with_mock_kernel(name: &str) -> Run {
    let program = program("kernel.c").flag("-rdynamic").compile();
    Run::new(program).arg(name).on(Allocator::Tapmalloc)
}

cases!(|name| passes(with_mock_kernel(name)) =>
    each_call_fails_once, each_call_and_all_later_ones_fail,
);
