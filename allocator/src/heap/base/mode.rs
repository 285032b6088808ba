//! Which instruments are on. While any but sampling is, every gate is closed and each call takes the slow
//! path.

use crate::sync::atomic::{AtomicU8, Ordering::Relaxed};
use crate::sync::{Lock, modelled_static};
use crate::thread::{Position, Registry};

bitflags::bitflags! {
    #[repr(transparent)]
    pub(crate) struct Mode: u8 {
        /// Blocks have canaries. Set before the first block is handed out, or never.
        const CHECK = 1;
        const PERTURB = 2;
        /// Block events have a subscriber.
        const EVENTS = 4;
        /// A sample of blocks is picked, for the profile or the recorder.
        const SAMPLING = 8;
        /// Each call is measured, for `TAPMALLOC_PERF_COUNTER`.
        const COUNTED = 16;
        /// The settings, which may turn the others on, have yet to be read.
        const UNSTARTED = 32;
        /// Each call is counted towards the next guarded block.
        const GUARDING_EXACTLY = 64;
    }
}

modelled_static! {
    /// Every thread's cache.
    pub(crate) static CACHES: Lock<Registry> = Lock::new(Registry::new());
    /// Changed only under the lock of [`CACHES`], so that the gates follow it.
    static MODE: AtomicU8 = AtomicU8::new(Mode::UNSTARTED.bits());
}

/// Another process sets this to 255 when it has a request for the sampler.
pub(crate) static IS_ASKED: core::sync::atomic::AtomicU8 = core::sync::atomic::AtomicU8::new(0);

impl Mode {
    pub(crate) const PLAIN: Self = Self::empty();
    /// The instruments that need gates only to count.
    const COUNTING: Self = Self::SAMPLING;

    #[inline(always)]
    pub(crate) fn current() -> Self {
        Self {
            bits: MODE.load(Relaxed),
        }
    }

    /// The mode, or every instrument while a request waits, so that the most general path is taken.
    #[inline(always)]
    pub(crate) fn or_all_if_asked() -> Self {
        Self {
            bits: MODE.load(Relaxed) | IS_ASKED.load(Relaxed),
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
        caches.set_gates(match mode {
            Self::PLAIN => Position::Open,
            _ if Self::COUNTING.contains(mode) => Position::Counting,
            _ => Position::Closed,
        });
    }
}
