//! A user's program. It says whose heap serves the C library named by its argument, or else libc.

use std::alloc::{Layout, alloc_zeroed, dealloc, realloc};
use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::mpsc;
use std::{env, mem, slice, thread};

use tapmalloc::settings::{self, Value};

#[global_allocator]
static GLOBAL: tapmalloc::Tapmalloc = tapmalloc::Tapmalloc;

tapmalloc::defaults! {
    perturb = 0x5a,
    top_pad = "4 KiB",
}

const LARGE: usize = 64 << 20;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn free(block: *mut c_void);
    fn strdup(text: *const c_char) -> *mut c_void;
}

/// Whether the statistics count the large block that `allocate` returns.
fn is_counted<T>(allocate: impl FnOnce() -> T) -> (bool, T) {
    let before = tapmalloc::stats().in_use;
    let block = allocate();
    (tapmalloc::stats().in_use >= before + LARGE, block)
}

fn collections_cross_threads() {
    let (sender, receiver) = mpsc::channel::<BTreeMap<usize, String>>();
    for _ in 0..4 {
        let sender = sender.clone();
        thread::spawn(move || sender.send((0..2000).map(|n| (n, "x".repeat(n))).collect()));
    }
    drop(sender);
    let intact = |map: &BTreeMap<_, _>| map.iter().all(|(&n, text)| *text == "x".repeat(n));
    assert_eq!(receiver.iter().filter(intact).count(), 4);
}

fn realloc_keeps_the_alignment() {
    for alignment in (0..=30).map(|bit| 1 << bit) {
        let mut layout = Layout::from_size_align(24, alignment).unwrap();
        // SAFETY: no size is zero, each call gets the block's current layout, and 24 bytes are kept.
        unsafe {
            let mut block = alloc_zeroed(layout);
            assert_eq!(slice::from_raw_parts(block, 24), [0; 24]);
            block.write_bytes(7, 24);
            for size in [100, 5000, 200_000, LARGE, 3 * LARGE, 200_000, 24] {
                block = realloc(block, layout, size);
                layout = Layout::from_size_align(size, alignment).unwrap();
                assert!(
                    !block.is_null() && block.addr() % alignment == 0,
                    "{layout:?}"
                );
                assert_eq!(slice::from_raw_parts(block, 24), [7; 24]);
            }
            dealloc(block, layout);
        }
    }
}

fn serves_c() -> bool {
    const RTLD_NOW: c_int = 2;
    let Some(path) = env::args().nth(1) else {
        let text = CString::new("x".repeat(LARGE)).unwrap();
        // SAFETY: the text is a C string, and the copy is malloc's block.
        let (counted, copy) = is_counted(|| unsafe { strdup(text.as_ptr()) });
        // SAFETY: the copy is not used again.
        unsafe { free(copy) };
        return counted;
    };
    let path = CString::new(path).unwrap();
    // SAFETY: the library defines this function with this signature, and it returns malloc's block.
    unsafe {
        let symbol = dlsym(dlopen(path.as_ptr(), RTLD_NOW), c"plugin_allocate".as_ptr());
        assert!(!symbol.is_null());
        let allocate: extern "C" fn(usize) -> *mut c_void = mem::transmute(symbol);
        let (counted, block) = is_counted(|| allocate(LARGE));
        free(block);
        counted
    }
}

/// The complement of what fills a new block.
fn perturbing_byte() -> u8 {
    let block = Vec::<u8>::with_capacity(3000);
    // SAFETY: the heap has filled the block.
    !unsafe { block.as_ptr().add(2000).read_volatile() }
}

fn settings_come_from_code() {
    assert_eq!(perturbing_byte(), 0x5a);
    assert_eq!(settings::get("top_pad"), Ok(Value::Number(4096)));
    assert_eq!(settings::set("perturb", "7"), Ok(()));
    assert_eq!(perturbing_byte(), 7);
    let refusal = settings::set("check", "on").unwrap_err().to_string();
    assert!(refusal.starts_with("TAPMALLOC_CHECK is read only at start-up"));
    assert_eq!(settings::set("perturb", ""), Ok(()));
}

/// musl has neither function.
#[cfg(target_env = "gnu")]
fn glibcs_calls_reach_this_heap() {
    const M_TRIM_THRESHOLD: c_int = -1;
    unsafe extern "C" {
        safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
        safe fn malloc_trim(pad: usize) -> c_int;
    }
    assert_eq!(mallopt(M_TRIM_THRESHOLD, 1 << 30), 1);
    assert_eq!(settings::get("trim_threshold"), Ok(Value::Number(1 << 30)));
    drop(std::hint::black_box(vec![vec![1_u8; 100_000]; 200]));
    assert!(tapmalloc::stats().releasable > 10 << 20);
    assert_eq!(malloc_trim(0), 1);
    assert!(tapmalloc::stats().releasable < 1 << 20);
}

fn main() {
    settings_come_from_code();
    #[cfg(target_env = "gnu")]
    glibcs_calls_reach_this_heap();
    assert!(is_counted(|| Vec::<u8>::with_capacity(LARGE)).0);
    assert!(Vec::<u8>::new().try_reserve(1 << 58).is_err());
    collections_cross_threads();
    realloc_keeps_the_alignment();
    let heap = if serves_c() { "this" } else { "another" };
    println!("C is served by {heap} heap");
}
