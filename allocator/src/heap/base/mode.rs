//! Which instruments are on. While any is, every gate is closed and each call takes the slow path.

use crate::sync::atomic::{AtomicU8, Ordering::Relaxed};
use crate::sync::{Lock, modelled_static};
use crate::thread::Registry;

bitflags::bitflags! {
    #[repr(transparent)]
    pub(crate) struct Mode: u8 {
        /// Blocks have canaries. Set before the first block is handed out, or never.
        const CHECK = 1;
        const PERTURB = 2;
        /// Block events have a subscriber.
        const EVENTS = 4;
        /// That subscriber is the recorder, which wants only a sample.
        const SAMPLED = 8;
        /// Each call is measured, for `TAPMALLOC_PERF_COUNTER`.
        const COUNTED = 16;
        /// The settings, which may turn the others on, have yet to be read.
        const UNSTARTED = 32;
    }
}

modelled_static! {
    /// Every thread's cache.
    pub(crate) static CACHES: Lock<Registry> = Lock::new(Registry::new());
    /// Changed only under the lock of [`CACHES`], so that the gates follow it.
    static MODE: AtomicU8 = AtomicU8::new(Mode::UNSTARTED.bits());
}

impl Mode {
    pub(crate) const PLAIN: Self = Self::empty();
    pub(crate) const SAMPLING: Self = Self::EVENTS.union(Self::SAMPLED);

    #[inline(always)]
    pub(crate) fn current() -> Self {
        Self {
            bits: MODE.load(Relaxed),
        }
    }

    #[inline(always)]
    pub(crate) fn is_on(self) -> bool {
        Self::current().contains(self)
    }

    /// Turns this instrument on or off. Calls that come after this one, on any thread, obey.
    pub(crate) fn turn(self, on: bool) {
        let (mut caches, mut mode) = (CACHES.lock(), Self::current());
        mode.set(self, on);
        MODE.store(mode.bits(), Relaxed);
        caches.set_gates_closed(!mode.is_empty());
    }
}
