//! What delivery keeps for each thread: six words, with nothing to tear down.

use core::cell::Cell;
use core::ffi::c_int;

use super::Flags;
use super::seats::Ticket;
use crate::os::errno;
use crate::os::tls::thread_area;

pub(super) struct Thread {
    /// A bit for each subscriber whose handler is on the stack. It means nothing at `depth` 0, so
    /// one store enters or leaves the outermost, and a signal handler finds no state in between.
    pub(super) inside: Cell<u64>,
    /// A bit for each subscriber that has been cut off while the thread catches up.
    pub(super) cut_off: Cell<u64>,
    /// A bit for each subscriber whose frees have left releases to catch up on.
    pub(super) owing: Cell<u64>,
    /// Null, or where its `errno` is: asking libc each time is a tenth of a hook's cost.
    errno: Cell<*mut c_int>,
    /// The seat that was free last time.
    seat: Cell<u8>,
    /// How many deliveries are on this thread's stack.
    pub(super) depth: Cell<u8>,
    pub(super) is_catching_up: Cell<bool>,
    /// While the thread forks, the id of the process that does; otherwise 0.
    pub(super) forking: Cell<u32>,
    /// What every event on this thread gets added for now.
    pub(super) flags: Cell<Flags>,
}

thread_area!(pub(super) mod current: Thread);

impl Thread {
    #[inline(always)]
    pub(super) fn seat(&self) -> usize {
        self.seat.get().into()
    }

    /// A nested event finds the thread's own seat taken, which is no reason to move.
    #[inline]
    pub(super) fn remember(&self, ticket: Ticket) {
        if self.depth.get() == 0 {
            self.seat.set(ticket.seat as u8);
        }
    }

    /// Runs `work`, then puts back the `errno` from before it.
    #[inline(always)]
    pub(super) fn preserve_errno(&self, work: impl FnOnce()) {
        if self.errno.get().is_null() {
            self.errno.set(errno::location());
        }
        let errno = self.errno.get();
        // SAFETY: it is this thread's `errno`, which lives as long as the thread.
        let saved = unsafe { errno.read() };
        work();
        // SAFETY: as above.
        unsafe { errno.write(saved) };
    }
}

/// Runs `work` with `flags` added to every event that it raises, nested ones too.
#[inline]
pub(crate) fn with_flags<T>(flags: Flags, work: impl FnOnce() -> T) -> T {
    current::with(|thread| {
        let outer = thread.flags.replace(thread.flags.get() | flags);
        let result = work();
        thread.flags.set(outer);
        result
    })
}

/// What [`with_flags`] has in force on the calling thread.
#[inline]
pub(crate) fn thread_flags() -> Flags {
    current::with(|thread| thread.flags.get())
}

/// Whether the calling thread is inside a handler.
#[inline]
pub(crate) fn in_handler() -> bool {
    current::with(|thread| thread.depth.get() != 0)
}
