//! Reads the fuzzer's bytes as settings, with the checks of the property tests.

#![no_main]

#[path = "../allocator/tests/heap/reader.rs"]
mod reader;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| reader::read_everywhere(bytes));
