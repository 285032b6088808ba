//! Calls a second as the threads grow in number.

use anyhow::Result;

use super::Patterns;
use crate::allocator::Allocator;
use crate::cache::Cache;
use crate::race::Heat;

pub const GROUP: &str = "curve";
pub const FIGURE: &str = "millions_a_second";
/// What the busiest thread allocates or frees in a run.
const BLOCKS: u64 = 1_000_000;

pub fn prepare(cache: &Cache, patterns: &Patterns, allocators: &[Allocator]) -> Result<Vec<Heat>> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let most = cores.clamp(2, 1024) as u32;
    let doublings = (0..=most.ilog2()).map(|power| 1 << power);
    let blocks = |pattern: &str, threads: u32| match pattern {
        "fan-out" | "fan-in" => BLOCKS,
        _ => BLOCKS * u64::from(threads.min(most)),
    };
    let usual = doublings.chain([most]).collect();
    patterns.heats(cache, allocators, GROUP, usual, blocks)
}
