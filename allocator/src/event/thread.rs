//! What delivery keeps for each thread: six words, with nothing to tear down.

use core::cell::Cell;
use core::ffi::c_int;

use super::Flags;
use super::readers::Claim;
use crate::os::errno;
use crate::os::tls::thread_area;

pub(super) struct Thread {
    /// A bit for each subscriber whose handler is on the stack. It means nothing at `depth` 0, so
    /// one store enters or leaves the outermost, and a signal handler finds no state in between.
    pub(super) inside: Cell<u64>,
    /// A bit for each subscriber that has been cut off while the thread catches up.
    pub(super) cut_off: Cell<u64>,
    /// A bit for each subscriber whose frees have left deferred releases.
    pub(super) deferred_by: Cell<u64>,
    /// Null, or where its `errno` is: asking libc each time is a tenth of a hook's cost.
    errno: Cell<*mut c_int>,
    /// The reader slot that was free last time.
    reader_slot: Cell<u8>,
    /// How many deliveries are on this thread's stack.
    pub(super) depth: Cell<u8>,
    pub(super) is_catching_up: Cell<bool>,
    /// Whether the release under way on this thread may end by making the deferred ones.
    pub(super) may_catch_up: Cell<bool>,
    /// Whether the thread is filling or emptying a subscriber's slot.
    pub(super) is_changing_registry: Cell<bool>,
    /// True from our fork handler before a fork until ours after it.
    pub(super) is_forking: Cell<bool>,
    /// What every event on this thread gets added for now.
    pub(super) flags: Cell<Flags>,
}

thread_area!(pub(super) mod current: Thread);

impl Thread {
    #[inline(always)]
    pub(super) fn reader_slot(&self) -> usize {
        self.reader_slot.get().into()
    }

    /// A nested event finds the thread's own reader slot taken, which is no reason to move.
    #[inline]
    pub(super) fn remember(&self, claim: Claim) {
        if self.depth.get() == 0 {
            self.reader_slot.set(claim.slot as u8);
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
        // SAFETY: `work` ran on this thread, so the pointer is still its live `errno`.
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

/// A bit for each subscriber whose handler is on the calling thread's stack.
pub(super) fn handlers_on_stack() -> u64 {
    current::with(|thread| match thread.depth.get() {
        0 => 0,
        _ => thread.inside.get(),
    })
}

/// Whether the calling thread is inside a handler.
#[inline]
pub(crate) fn in_handler() -> bool {
    current::with(|thread| thread.depth.get() != 0)
}
