//! What one call of the heap means for the sampler: the sample that it ends, and the one that it makes.

use core::cell::Cell;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tapmalloc_trace::live::Sample;

use super::profile::{self, STATUS};
use super::rates::{self, Pick};
use super::request;
use super::samples::{self, SAMPLES};
use crate::heap::base::Mode;
use crate::heap::base::counters::count;
use crate::os::tls::thread_area;
use crate::slab::Block;
use crate::thread;

// The thread's countdown and its count of frees, just after its last allocation that was recorded. While
// both stand, it has made no other call.
thread_area!(mod after_recorded: Cell<(usize, u64)>);

/// Set for good once a sample in a trace was not kept here.
pub(crate) static HAS_LOST_RECORDED: AtomicBool = AtomicBool::new(false);

/// What a recorder that samples has to know of an event.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "record"), expect(dead_code))]
pub(crate) struct Verdict {
    /// The new block is one of its samples.
    pub(crate) is_picked: bool,
    /// The thread has made calls that raised no event.
    pub(crate) follows_gap: bool,
}

/// A call under way while sampling is on. A resized block is picked afresh.
pub(crate) struct Sampled {
    old: Option<(Block, Sample)>,
    /// Tells the profile of `old` from a later one.
    profile_start: u64,
    size: usize,
    pick: Pick,
    follows_gap: bool,
}

impl Sampled {
    /// A call begins that frees `old` and allocates `size` bytes, where it does.
    #[inline(always)]
    pub(crate) fn begin(mode: Mode, old: Option<Block>, size: Option<usize>) -> Option<Self> {
        (mode.contains(Mode::SAMPLING)).then(|| Self::new(!mode.contains(Mode::EVENTS), old, size))
    }

    #[inline(never)]
    fn new(may_skip_events: bool, old: Option<Block>, size: Option<usize>) -> Self {
        let profile_start = STATUS.start.load(Relaxed);
        let old = old.filter(|&old| samples::may_have(old));
        let old = old.and_then(|old| Some((old, SAMPLES.lock().remove(old)?)));
        // Counting frees takes long, so that is left to a call that could make a block temporary.
        let ends_recorded = old.is_some_and(|(_, sample)| sample.is_recorded != 0);
        let follows_gap = may_skip_events
            && !thread::with_cache(|cache| {
                let (left, frees) = after_recorded::with(Cell::get);
                cache.is_some_and(|it| {
                    it.countdown.left() == left && (!ends_recorded || it.frees() == frees)
                })
            });
        Self {
            old,
            profile_start,
            size: size.unwrap_or(0),
            pick: size.map(rates::pick).unwrap_or_default(),
            follows_gap,
        }
    }

    /// Whether the recorder needs an event for it.
    pub(crate) fn is_recorded(&self) -> bool {
        self.pick.is_recorded || self.old.is_some_and(|(_, sample)| sample.is_recorded != 0)
    }

    #[inline(always)]
    pub(crate) fn verdict(call: &Option<Self>) -> Option<Verdict> {
        let is_wanted = |_: &&Self| rates::interval(rates::User::Recorder) != 0;
        call.as_ref().filter(is_wanted).map(|call| Verdict {
            is_picked: call.pick.is_recorded,
            follows_gap: call.follows_gap,
        })
    }

    /// The call has allocated `new`, or has failed and left the old block as it was.
    ///
    /// # Safety
    /// The caller has that block, and holds no lock of the heap's.
    #[inline(always)]
    pub(crate) unsafe fn end(call: Option<Self>, new: Option<Block>) {
        match (call, new) {
            (Some(call), Some(new)) if call.pick.weight > 0.0 || call.pick.is_recorded => {
                // SAFETY: the caller has the block.
                unsafe { keep(new, call.size, call.pick) };
            }
            (
                Some(Self {
                    old: Some((old, sample)),
                    profile_start,
                    ..
                }),
                None,
            ) => restore(old, sample, profile_start),
            _ => {}
        }
    }
}

/// # Safety
/// As for [`Sampled::end`].
#[cold]
#[inline(never)]
unsafe fn keep(block: Block, size: usize, pick: Pick) {
    let mut sample = Sample {
        size: size as u64,
        is_recorded: pick.is_recorded.into(),
        ..Sample::default()
    };
    // SAFETY: the caller has the block, and no lock.
    unsafe { samples::describe(block, &mut sample) };
    // Under the profile's lock, so that the profile cannot end between the two steps.
    let with_stack = |profile: &mut profile::Profile| {
        let (stack, weight) = (profile.charge(size, pick.weight)?, pick.weight);
        Some(SAMPLES.lock().insert(
            block,
            Sample {
                stack,
                weight,
                ..sample
            },
        ))
    };
    let profiled = (pick.weight > 0.0)
        .then(|| profile::with(with_stack)?)
        .flatten();
    if !profiled.unwrap_or_else(|| !pick.is_recorded || SAMPLES.lock().insert(block, sample)) {
        lose(sample);
    }
    if let Some(now) = thread::with_cache(|it| {
        it.filter(|_| pick.is_recorded)
            .map(|it| (it.countdown.left(), it.frees()))
    }) {
        after_recorded::with(|last| last.set(now));
    }
    if request::has_lapsed() {
        request::attend();
    }
}

/// Puts back the sample of a block that could not be resized, unless its profile has ended since.
#[cold]
fn restore(block: Block, mut sample: Sample, profile_start: u64) {
    let mut samples = SAMPLES.lock();
    if STATUS.start.load(Relaxed) != profile_start {
        sample.weight = 0.0;
    }
    let is_lost =
        (sample.weight > 0.0 || sample.is_recorded != 0) && !samples.insert(block, sample);
    drop(samples);
    if is_lost {
        lose(sample);
    }
}

/// There was no room for `sample`. A trace must not miss its free, so the recorder then hears of them all.
fn lose(sample: Sample) {
    count(&STATUS.lost_samples, 1);
    if sample.is_recorded != 0 {
        HAS_LOST_RECORDED.store(true, Relaxed);
        Mode::EVENTS.turn(true);
    }
}
