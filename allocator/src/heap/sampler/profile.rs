//! The heap profile: its start and end, and the stacks of its samples.

use core::cell::Cell;
use core::ops::Range;
use core::ptr;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, Release};

use tapmalloc_trace::live::{Allocated, Status};
use tapmalloc_trace::{Depot, Loader};

use super::mapped::Mapped;
use super::rates::{self, User};
use super::samples::SAMPLES;
use crate::heap::base::Mode;
use crate::heap::base::counters::count;
use crate::os::tls::thread_area;
use crate::os::{errno, process};
use crate::sync::Lock;
use crate::thread;

/// Longer intervals count as this, which keeps the arithmetic in range.
const LONGEST_INTERVAL: usize = 1 << 48;

/// Held to start, stop or read the profile, and to add to it.
pub(crate) static PROFILE: Lock<Profile> = Lock::new(Profile(None));

/// Written under that lock.
pub(crate) static STATUS: Status = Status {
    start: AtomicU64::new(0),
    ticket: AtomicU64::new(0),
    interval: AtomicU64::new(0),
    stacks: AtomicU64::new(0),
    allocated: AtomicU64::new(0),
    samples: AtomicU64::new(0),
    lost_stacks: AtomicU64::new(0),
    lost_samples: AtomicU64::new(0),
    refused: AtomicU64::new(0),
};

// 1 while this thread holds the lock. A wrapper of a function that it calls then may allocate.
thread_area!(mod is_inside: Cell<usize>);

pub(crate) struct Profile(Option<Mapped<Tables>>);

struct Tables {
    depot: Depot,
    allocated: Allocated,
    loader: Loader,
}

/// Lends `work` the profile, unless the calling thread has it already.
pub(crate) fn with<T>(work: impl FnOnce(&mut Profile) -> T) -> Option<T> {
    if is_inside::with(|it| it.replace(1)) != 0 {
        return None;
    }
    let result = errno::preserve(|| work(&mut PROFILE.lock()));
    is_inside::with(|it| it.set(0));
    Some(result)
}

/// Where the profile's depot lies, if there is one. Its unwinder keeps words of the stack, among them
/// addresses of blocks. It takes no lock.
pub(crate) fn range_of_depot() -> Range<usize> {
    let start = STATUS.stacks.load(Relaxed) as usize;
    match STATUS.start.load(Relaxed) {
        0 => 0..0,
        _ => start..start + size_of::<Depot>(),
    }
}

/// The profile's sample interval, or 0 if there is none.
pub(crate) fn interval() -> usize {
    rates::interval(User::Profile)
}

/// The program starts the profile, or changes its interval, which is not 0. `None` if there is no memory.
#[cold]
pub(crate) fn start(interval: usize) -> Option<()> {
    with(|profile| profile.start(interval, 0))?
}

/// Has blocks picked for a recorder that samples. False if there is no memory for that.
#[cfg(feature = "record")]
pub(crate) fn serve_recorder(interval: usize) -> bool {
    let serve = |profile: &mut Profile| {
        SAMPLES.lock().prepare()?;
        profile.set_interval(User::Recorder, interval);
        Some(())
    };
    interval <= LONGEST_INTERVAL
        && (rates::interval(User::Recorder) == interval || with(serve).flatten().is_some())
}

impl Profile {
    /// Starts it, or changes its interval, which is not 0. `ticket` is that of a request from outside, or 0.
    /// `None` if there is no memory for its tables.
    pub(crate) fn start(&mut self, interval: usize, ticket: u64) -> Option<()> {
        let interval = interval.min(LONGEST_INTERVAL);
        let is_new = self.0.is_none();
        if is_new {
            // SAFETY: zeros are an empty depot and no totals, and the loader is filled in at once.
            let tables = unsafe {
                let mut tables = Mapped::<Tables>::zeroed()?;
                Loader::inspect_in_place(&raw mut tables.loader);
                tables
            };
            let samples = SAMPLES.lock().prepare()?;
            let tables = self.0.insert(tables);
            let stacks = ptr::from_ref(tables.depot.stacks()).expose_provenance();
            let allocated = ptr::from_ref(&tables.allocated).expose_provenance();
            STATUS.stacks.store(stacks as u64, Relaxed);
            STATUS.allocated.store(allocated as u64, Relaxed);
            STATUS.samples.store(samples as u64, Relaxed);
            STATUS.lost_stacks.store(0, Relaxed);
            STATUS.lost_samples.store(0, Relaxed);
        }
        STATUS.ticket.store(ticket, Relaxed);
        STATUS.interval.store(interval as u64, Relaxed);
        self.set_interval(User::Profile, interval);
        if is_new {
            STATUS
                .start
                .store(process::unix_nanoseconds().max(1), Release);
        }
        Some(())
    }

    /// Ends it, and gives its memory back.
    pub(crate) fn stop(&mut self) {
        if self.0.is_some() {
            STATUS.start.store(0, Release);
            STATUS.ticket.store(0, Relaxed);
            // No sample is added meanwhile, and each free is still looked at.
            SAMPLES.lock().end_profile();
            self.set_interval(User::Profile, 0);
            self.0 = None;
        }
    }

    fn set_interval(&mut self, user: User, interval: usize) {
        if interval != 0 {
            Mode::SAMPLING.turn(true);
        }
        let seed = process::unix_nanoseconds().wrapping_mul(process::thread_identity() as u64 | 1);
        Mode::SAMPLING.turn(rates::set_interval(user, interval, seed));
        thread::with_cache(rates::catch_up);
    }

    /// Charges `weight` blocks of `size` to the caller's stack, and returns its number. `None` if the
    /// profile has ended.
    #[inline(always)]
    pub(super) fn charge(&mut self, size: usize, weight: f32) -> Option<u32> {
        let Tables {
            depot,
            allocated,
            loader,
        } = &mut **self.0.as_mut()?;
        // Nothing tells of a stack that was unmapped.
        depot.forget_pages();
        let stack = depot.capture(loader).unwrap_or_else(|| {
            count(&STATUS.lost_stacks, 1);
            0
        });
        let [blocks, bytes] = allocated.get_mut(stack as usize)?;
        *blocks += f64::from(weight);
        *bytes += f64::from(weight) * size as f64;
        Some(stack)
    }
}
