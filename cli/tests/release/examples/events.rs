//! The example of docs/events.md.

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tapmalloc::events::{self, Kind};

struct Cache(AtomicUsize);

impl Cache {
    fn invalidate(&self, _address: *mut c_void, size: usize) {
        self.0.fetch_add(size, Relaxed);
    }
}

#[allow(non_upper_case_globals)]
static cache: Cache = Cache(AtomicUsize::new(0));

fn main() -> Result<(), events::Error> {
    let subscription = events::subscribe(Kind::VM_UNMAPPED, |event| {
        cache.invalidate(event.address, event.size);
    })?;
    drop(std::hint::black_box(vec![0_u8; 64 << 20]));
    drop(subscription);
    assert!(cache.0.load(Relaxed) >= 64 << 20);
    Ok(())
}
