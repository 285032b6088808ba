//! Runs the fuzzer's bytes as a script of heap operations, with the driver of the property tests.

#![no_main]

#[allow(dead_code)]
#[path = "../allocator/tests/heap/block.rs"]
mod block;
#[allow(dead_code)]
#[path = "../allocator/tests/heap/driver.rs"]
mod driver;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    driver::reset_settings();
    let mut driver = driver::Driver::default();
    driver.tunes = true;
    driver.run(driver::Script(bytes));
});
