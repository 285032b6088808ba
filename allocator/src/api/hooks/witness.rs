//! The health check's subscriber: it hears one thread, and one address at a time.

#![allow(unsafe_code)]

use core::ffi::c_void;
use core::ptr;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::events::{Error, Event, Flags, Kind, Subscriber};
use crate::os::process;

/// Stands for an address that the probe cannot know: any `munmap` but the heap's will do.
pub(super) const ANY: usize = 0;

pub(super) struct Witness {
    thread: usize,
    address: AtomicUsize,
    heard: AtomicBool,
}

impl Witness {
    pub(super) fn new() -> Self {
        Self {
            thread: process::thread_identity(),
            address: AtomicUsize::new(ANY),
            heard: AtomicBool::new(false),
        }
    }

    /// Listens to `kinds` for as long as `work` runs.
    pub(super) fn listen<T>(&self, kinds: Kind, work: impl FnOnce() -> T) -> Result<T, Error> {
        let (subscriber, this) = (Subscriber::new(kinds).priority(-1), ptr::from_ref(self));
        // SAFETY: the subscription ends, and waits for its calls, while `self` is borrowed. The
        // handler answers only the probe's own `brk`, as the kernel would.
        let _subscription = unsafe { subscriber.raw(hear, this.cast_mut().cast()) }?;
        Ok(work())
    }

    /// Whether `release` raised an event that covers `address`.
    pub(super) fn hears<T>(&self, address: usize, release: impl FnOnce() -> T) -> bool {
        self.address.store(address, Relaxed);
        self.heard.store(false, Relaxed);
        release();
        self.heard.load(Relaxed)
    }
}

unsafe extern "C" fn hear(event: *mut Event, witness: *mut c_void) {
    // SAFETY: a handler is given a valid event, and `listen` passed a `Witness`.
    let (event, witness) = unsafe { (&mut *event, &*witness.cast::<Witness>()) };
    if witness.thread != process::thread_identity() {
        return;
    }
    let is_match = match (event.kind, witness.address.load(Relaxed)) {
        (Kind::VM_UNMAPPED, ANY) => {
            event.cause == Kind::MUNMAP && !event.flags.contains(Flags::HEAP)
        }
        (Kind::VM_UNMAPPED, address) => address.wrapping_sub(event.address.addr()) < event.size,
        (_, address) => address == event.address.addr(),
    };
    if is_match {
        witness.heard.store(true, Relaxed);
        // Even a `brk` that fails writes libc's note of the break, under another thread's feet.
        if event.kind == Kind::BRK {
            event.supply_result(-1, libc::ENOMEM);
        }
    }
}
