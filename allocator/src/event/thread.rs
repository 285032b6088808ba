//! What delivery keeps for each thread: two words, with nothing to tear down.

use core::cell::Cell;

use crate::os::tls::thread_area;

pub(super) struct Thread {
    /// A bit for each subscriber whose handler is on this thread's stack.
    pub(super) inside: Cell<u64>,
    /// The seat that was free last time.
    pub(super) seat: Cell<u16>,
    /// How many deliveries are on this thread's stack.
    pub(super) depth: Cell<u8>,
    /// While the thread forks, the id of the process that does; otherwise 0.
    pub(super) forking: Cell<u32>,
}

thread_area!(pub(super) mod current: Thread);

impl Thread {
    /// A nested event finds the thread's own seat taken, which is no reason to move.
    #[inline]
    pub(super) fn remember(&self, seat: u16, is_nested: bool) {
        if !is_nested {
            self.seat.set(seat);
        }
    }
}

/// Whether the calling thread is inside a handler.
#[inline]
pub(crate) fn in_handler() -> bool {
    current::with(|thread| thread.depth.get() != 0)
}
