//! The health check's subscriber: it hears one thread, and one address at a time.

#![allow(unsafe_code)]

use core::cell::Cell;
use core::ffi::c_void;
use core::ptr;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::api::events::{Error, Event, Flags, Kind, Subscriber};
use crate::os::tls::thread_area;

/// Stands for an address that the probe cannot know: any `munmap` but the heap's will do.
pub(super) const ANY: usize = 0;

// The witness that this thread is listening with, or null. The child of a `fork` keeps the
// subscriptions of threads that it does not have, and may unmap or reuse their stacks.
thread_area!(mod listening: Cell<*const Witness>);

pub(super) struct Witness {
    address: AtomicUsize,
    heard: AtomicBool,
}

impl Witness {
    pub(super) fn new() -> Self {
        Self {
            address: AtomicUsize::new(ANY),
            heard: AtomicBool::new(false),
        }
    }

    /// Listens to `kinds` for as long as `work` runs.
    pub(super) fn listen<T>(&self, kinds: Kind, work: impl FnOnce() -> T) -> Result<T, Error> {
        let (subscriber, this) = (Subscriber::new(kinds).priority(-1), ptr::from_ref(self));
        // SAFETY: the handler uses its argument only while `listening` holds it. It answers only
        // the probe's own `brk`, as the kernel would.
        let _subscription = unsafe { subscriber.raw(hear, this.cast_mut().cast()) }?;
        let outer = listening::with(|it| it.replace(this));
        let result = work();
        listening::with(|it| it.set(outer));
        Ok(result)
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
    let witness = witness.cast_const().cast::<Witness>();
    if listening::with(Cell::get) != witness {
        return;
    }
    // SAFETY: a handler is given a valid event, and this thread's `listen` borrows the witness.
    let (event, witness) = unsafe { (&mut *event, &*witness) };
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
