//! Reads and analyses arbitrary bytes. From the root:
//!
//!     cargo fuzz run --sanitizer none reader -- -max_total_time=600 -rss_limit_mb=512

#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../cli/src/analysis/mod.rs"]
mod analysis;
#[path = "../cli/src/reader/mod.rs"]
mod reader;
#[path = "../cli/src/table.rs"]
mod table;

use std::io::Cursor;

use tapmalloc_trace::{ChunkHeader, FileHeader};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    analyse(bytes.to_vec());
    // A fuzzer cannot guess checksums, so it also gets to write what lies behind them.
    analyse(behind_header(bytes));
    analyse(behind_header(&as_lanes(bytes)));
});

fn behind_header(chunks: &[u8]) -> Vec<u8> {
    let mut header = FileHeader::default();
    header.first_chunk = FileHeader::LENGTH as u32;
    header.file_length = (FileHeader::LENGTH + chunks.len()) as u64;
    header.tick_length = [1, 3_000_000, u64::MAX][chunks.len() % 3];
    header.sample_interval = [0, 1, 4096, u64::MAX][chunks.len() % 4];
    [&header.to_bytes()[..], chunks].concat()
}

fn as_lanes(bytes: &[u8]) -> Vec<u8> {
    let mut chunks = Vec::new();
    for (records, lane) in bytes.split(|&byte| byte == 0x7f).zip(0..4) {
        let mut chunk = ChunkHeader::new(lane, 0, (ChunkHeader::LENGTH + records.len()) as u32);
        chunk.used = records.len() as u32;
        chunks.extend(chunk.to_bytes().iter().chain(records));
    }
    chunks
}

fn analyse(bytes: Vec<u8>) {
    let process = reader::Process::open("fuzzed.tap".as_ref(), Cursor::new(bytes));
    let Ok(mut trace) = process.and_then(|process| reader::Trace::new(vec![process])) else {
        return;
    };
    let Ok(mut analysis) = analysis::Analysis::of(&mut trace, analysis::TimeRange::WHOLE) else {
        return;
    };
    let named = analysis::buffers::Buffers::of(&trace.processes[0]);
    for buffer in &named.buffers {
        assert!(*buffer.phases.end() < named.phases.len());
        let runs = buffer.uses.values();
        let mut runs = runs.flat_map(|used| used.written.iter().chain(&used.read));
        assert!(runs.all(|run| run.end <= buffer.pages));
    }
    // What the reports rely on, since they index with these numbers.
    let catalog = &trace.catalog;
    for (stack, cost) in analysis.heap.costs().chain(analysis.device.costs()) {
        assert!((stack as usize) < catalog.stacks.values().len());
        assert!(cost.allocated.bytes.is_finite() && cost.allocated.blocks.is_finite());
    }
    for (frame, number) in catalog.stacks.values().iter().zip(0..).skip(1) {
        let location = catalog.locations[frame.location];
        assert!(
            frame.caller < number && (location.module as usize) < catalog.modules.values().len()
        );
    }
}
