//! Tests of the command, as a user runs it.

mod browser;
mod buffers;
mod counters;
mod damage;
mod export;
mod harmless;
mod hazards;
mod kept;
mod large;
mod leaks;
mod live;
mod page;
mod pieces;
mod ranges;
mod record;
mod report;
mod run;
mod sites;
mod stacks;
mod support;
mod symbolize;
mod synthetic;
mod trees;

/// So that this program can stand for a Rust user's.
#[global_allocator]
static GLOBAL: tapmalloc::Tapmalloc = tapmalloc::Tapmalloc;
