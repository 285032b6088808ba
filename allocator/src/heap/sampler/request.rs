//! Serves `tapmalloc profile`, which writes a request into this process's memory.
//!
//! The command repeats its request every second. If it is killed, the profile that it began ends by itself.
//! It never changes one that the program began.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

use tapmalloc_trace::live::{LEASE_MS, Request};

use super::profile::{self, Profile, STATUS};
use super::rates;
use crate::heap::base::{IS_ASKED, Mode};
use crate::os::process::coarse_milliseconds;
use crate::thread;

pub(crate) static REQUEST: Request = Request {
    ticket: AtomicU64::new(0),
    interval: AtomicU64::new(0),
};

/// When a profile that was asked for from outside ends, in milliseconds.
static LEASE_END: AtomicU64 = AtomicU64::new(0);

/// Reads a new request, ends a profile that nobody asks for any more, and has the calling thread count
/// by the present interval.
#[inline(never)]
pub(crate) fn attend() {
    if (IS_ASKED.load(Relaxed) != 0 || has_lapsed()) && !Mode::UNSTARTED.is_on() {
        profile::with(serve);
    }
    thread::with_cache(rates::catch_up);
}

#[inline]
pub(super) fn has_lapsed() -> bool {
    STATUS.ticket.load(Relaxed) != 0 && coarse_milliseconds() >= LEASE_END.load(Relaxed)
}

#[cold]
fn serve(profile: &mut Profile) {
    let is_the_program_s = profile::interval() != 0 && STATUS.ticket.load(Relaxed) == 0;
    if IS_ASKED.swap(0, Acquire) != 0 && !is_the_program_s {
        let (ticket, interval) = (REQUEST.ticket.load(Relaxed), REQUEST.interval.load(Relaxed));
        LEASE_END.store(coarse_milliseconds() + LEASE_MS, Relaxed);
        if ticket != STATUS.ticket.load(Relaxed) || interval == 0 {
            profile.stop();
            if ticket != 0 && interval != 0 && profile.start(interval as usize, ticket).is_none() {
                STATUS.refused.store(ticket, Relaxed);
            }
        }
    }
    if has_lapsed() {
        profile.stop();
    }
}
