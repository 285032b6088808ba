//! Clocks for the recorder, which reads one up to twice for each event.

pub(crate) use super::time::nanoseconds;

/// A clock that agrees across processors, and whose tick is a few nanoseconds at most.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    /// The time-stamp counter, at a third of the cost of `clock_gettime`.
    #[cfg(target_arch = "x86_64")]
    counter: bool,
}

/// Dropping these bits makes most times in a trace one byte long.
#[cfg(target_arch = "x86_64")]
const COUNTER_SHIFT: u32 = 3;

impl Clock {
    /// Takes the counter only where the kernel, which tests it, has done so.
    pub(crate) fn choose() -> Self {
        Self {
            #[cfg(target_arch = "x86_64")]
            counter: {
                let source = c"/sys/devices/system/clocksource/clocksource0/current_clocksource";
                super::file::read_small(source, &mut [0; 16]) == b"tsc\n"
            },
        }
    }

    /// The time, give or take what the processor runs out of order.
    #[inline(always)]
    pub(crate) fn roughly(self) -> u64 {
        #[cfg(target_arch = "x86_64")]
        if self.counter {
            // SAFETY: the kernel's own clock runs this instruction in user mode.
            return unsafe { core::arch::x86_64::_rdtsc() } >> COUNTER_SHIFT;
        }
        nanoseconds(libc::CLOCK_MONOTONIC)
    }

    /// The time, no earlier than any that another thread read before a store that we have seen.
    #[inline(always)]
    pub(crate) fn now(self) -> u64 {
        #[cfg(target_arch = "x86_64")]
        if self.counter && !super::process::is_single_threaded() {
            // SAFETY: every x86-64 processor has SSE2.
            unsafe { core::arch::x86_64::_mm_lfence() };
        }
        self.roughly()
    }

    /// This clock and `CLOCK_MONOTONIC` at one moment: the closest of a few tries, since any may be
    /// interrupted.
    pub(crate) fn with_monotonic(self) -> (u64, u64) {
        let tries = [(); 3].map(|()| {
            let before = self.now();
            let nanoseconds = nanoseconds(libc::CLOCK_MONOTONIC);
            let spread = self.now().saturating_sub(before);
            (spread, (before + spread / 2, nanoseconds))
        });
        tries.into_iter().min().unwrap_or_default().1
    }

    /// Waits for a coarse clock to move on from `time`, so that what this thread does next cannot
    /// tie with it.
    #[inline(always)]
    pub(crate) fn wait_past(self, time: u64) {
        const PATIENCE: usize = 64;
        #[cfg(target_arch = "x86_64")]
        if self.counter {
            return;
        }
        if !super::process::is_single_threaded() {
            (0..PATIENCE).any(|_| self.roughly() > time);
        }
    }
}
