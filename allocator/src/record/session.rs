//! One process's recording.
//!
//! Threads do not own lanes. Each takes the lane that it had last, or the next one that is free,
//! for one event. So threads that run together soon stop meeting, a thread that exits leaves
//! nothing behind, and a signal handler never waits for the code that it interrupted.

use core::cell::{Cell, UnsafeCell};
use core::ffi::CStr;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, compiler_fence};

use tapmalloc_trace::{ChunkHeader, FileHeader, Loader, Record, State};

use super::lane::Lane;
use super::name::Path;
use super::output::Output;
use super::sampled::Sampled;
use super::shield;
use super::support::reserve;
use crate::hub;
use crate::os::clock::{self, Clock};
use crate::os::file::{self, Failure};
use crate::os::{line, memory, process, schedule, task};

const LANES: usize = ChunkHeader::LANES;
/// How many threads write at once before the next one waits.
const USUAL_LANES: usize = 64;
/// After this many pauses it takes a further lane. The holders may be in signal handlers that wait
/// for a lane themselves, or stopped by a garbage collector.
const PATIENCE: u32 = 100;

/// The resident set is read after a quarter of the time so far, within these nanoseconds.
const GAUGE_PAUSES: [u64; 2] = [500_000, 10_000_000];
/// Where reading it takes a thread, the pause is also this many times as long as the reading was.
const THREADED_GAUGE_FACTOR: u64 = 100;

/// What the sessions of a process and its forks have in common.
pub(super) struct Settings {
    pub(super) clock: Clock,
    pub(super) sample_interval: u64,
    /// For [`FileHeader::flags`].
    pub(super) flags: u32,
    pub(super) path: Path,
    pub(super) loader: Loader,
}

#[repr(align(128))]
struct Slot {
    busy: AtomicBool,
    /// Mapped on first use. Whoever set `busy` may use it.
    lane: UnsafeCell<Option<NonNull<Lane>>>,
}

pub(super) struct Session {
    pub(super) settings: &'static Settings,
    /// Where events find this session. It takes itself out when it has stopped.
    published: &'static AtomicPtr<Self>,
    pub(super) process: u32,
    /// Present if blocks are sampled.
    pub(super) sampled: Option<&'static Sampled>,
    /// The clock, and `CLOCK_MONOTONIC`, at tick 0.
    origin: (u64, u64),
    /// The tick at which the resident set is read next.
    next_gauge: AtomicU64,
    unmaps: AtomicU64,
    /// A bit for each memory type whose name is in the trace.
    named_types: AtomicU64,
    pub(super) output: Output,
    /// Room to read the command in, since a fork may begin on a small stack.
    command: [u8; 4096],
    slots: [Slot; LANES],
}

impl Session {
    /// Creates the trace, or says why not.
    pub(super) fn begin(
        settings: &'static Settings,
        published: &'static AtomicPtr<Self>,
        is_fork: bool,
    ) -> Option<&'static Self> {
        let session = Self::create(settings, published, is_fork).inspect_err(|failure| {
            line::report(format_args!(
                "cannot record to {}: {failure}. The program runs without a trace.",
                settings.path
            ));
        });
        session.ok()
    }

    fn create(
        settings: &'static Settings,
        published: &'static AtomicPtr<Self>,
        is_fork: bool,
    ) -> Result<&'static Self, Failure> {
        let origin = read_clocks(settings.clock);
        let mut header = FileHeader::default();
        (header.process, header.parent) = (schedule::process_id(), task::parent_id());
        (header.monotonic_start, header.unix_start) =
            (origin.1, clock::nanoseconds(libc::CLOCK_REALTIME));
        (header.sample_interval, header.page_size) =
            (settings.sample_interval, memory::page_size() as u32);
        header.flags = settings.flags | if is_fork { FileHeader::FORKED } else { 0 };
        header.tick_length = 1;

        let sampled = (settings.sample_interval != 0)
            .then(Sampled::new)
            .transpose()?;
        let place = reserve::<Self>()?;
        let new = place.as_ptr();
        // SAFETY: the mapping is new and lasts for good. Zeros are valid for each field that is not
        // written here, and all are written before the first reference to the whole.
        let (session, command) = unsafe {
            (*new).output.create(&settings.path, header)?;
            (&raw mut (*new).settings).write(settings);
            (&raw mut (*new).published).write(published);
            ((*new).process, (*new).sampled, (*new).origin) = (header.process, sampled, origin);
            let length = file::read_small(c"/proc/thread-self/cmdline", &mut (*new).command).len();
            (&*new, length)
        };
        session.note(&mut |lane| {
            let command = session.command.get(..command).unwrap_or_default();
            lane.stream
                .write(&session.output, 0, &Record::Command(command));
            session.gauge(lane);
        });
        Ok(session)
    }

    /// Runs `work` with the [`shield`] raised at `now`, unless the recording has stopped.
    pub(super) fn shielded(&self, now: u64, may_stay_up: bool, work: impl FnOnce()) {
        shield::raised(now, may_stay_up, || {
            if self.output.is_running() {
                return work();
            }
            // A fork that goes back into its parent's session may have its own by now.
            let this = ptr::from_ref(self).cast_mut();
            _ = (self.published).compare_exchange(this, ptr::null_mut(), Relaxed, Relaxed);
        });
    }

    /// Lends `work` a lane for records other than events.
    #[inline(never)]
    pub(super) fn note(&self, work: &mut dyn FnMut(&mut Lane)) {
        let now = self.settings.clock.roughly();
        self.shielded(now, false, || self.with_lane(&Cell::new(0), work));
    }

    /// The trace's time at a reading of the clock.
    #[inline(always)]
    pub(super) fn ticks(&self, reading: u64) -> u64 {
        reading.saturating_sub(self.origin.0)
    }

    /// Lends `work` a lane: that of `hint` if it is free. `hint` is left naming it. The
    /// [`shield`] is up.
    #[inline(always)]
    pub(super) fn with_lane(&self, hint: &Cell<u16>, work: impl FnOnce(&mut Lane)) {
        let mut number = usize::from(hint.get()) % LANES;
        if !self.slots[number].take() {
            number = self.take_another(number) % LANES;
            hint.set(number as u16);
        }
        let slot = &self.slots[number];
        // SAFETY: this thread set `busy`, so the slot and its lane are its own.
        if let Some(mut lane) = unsafe { *slot.lane.get() }.or_else(|| self.open_lane(number)) {
            // SAFETY: the lane is this thread's until it clears `busy`.
            work(unsafe { lane.as_mut() });
        }
        slot.busy.store(false, Release);
    }

    #[cold]
    fn take_another(&self, busy: usize) -> usize {
        let mut round = 0;
        loop {
            // The lowest, so that few lanes come into use.
            let lanes = if round < PATIENCE { USUAL_LANES } else { LANES };
            let mut others = self.slots.iter().enumerate().take(lanes);
            match others.find(|&(number, slot)| (number != busy || round > 0) && slot.take()) {
                Some((number, _)) => return number,
                None => schedule::pause(&mut round),
            }
        }
    }

    #[cold]
    fn open_lane(&self, number: usize) -> Option<NonNull<Lane>> {
        let mut lane = reserve::<Lane>()
            .inspect_err(|&failure| self.output.fail(failure))
            .ok()?;
        // SAFETY: zeros are a valid lane, and the caller holds the slot.
        unsafe {
            lane.as_mut().stream.number = number as u16;
            *self.slots[number % LANES].lane.get() = Some(lane);
        }
        Some(lane)
    }

    #[inline(always)]
    pub(super) fn unmaps(&self) -> u64 {
        self.unmaps.load(Relaxed)
    }

    pub(super) fn count_unmap(&self) {
        self.unmaps.fetch_add(1, Relaxed);
    }

    /// Writes the name of a type of device memory, the first time.
    pub(super) fn name_memory_type(&self, id: u32) {
        let bit = 1 << (id % u64::BITS);
        if self.named_types.fetch_or(bit, Relaxed) & bit == 0
            && let Some(name) = hub::get().devices.names.get(id).map(CStr::to_bytes)
        {
            let record = Record::MemoryType { id, name };
            self.note(&mut |lane| lane.stream.write(&self.output, 0, &record));
        }
    }

    /// Notes the resident set if that is due at `time`.
    #[inline(always)]
    pub(super) fn gauge_if_due(&self, lane: &mut Lane, time: u64) {
        if time >= self.next_gauge.load(Relaxed)
            && self.next_gauge.swap(u64::MAX, Relaxed) != u64::MAX
        {
            self.gauge(lane);
        }
    }

    /// Also measures the clock again, now over a longer time.
    #[cold]
    #[inline(never)]
    fn gauge(&self, lane: &mut Lane) {
        let (reading, nanoseconds) = read_clocks(self.settings.clock);
        let (time, elapsed) = (
            self.ticks(reading),
            nanoseconds.saturating_sub(self.origin.1),
        );
        let tick = elapsed.max(1) as f64 / time.max(1) as f64;
        self.output.set_tick_length(((tick * 1e6) as u64).max(1));
        if let Some((current, peak)) = task::resident() {
            lane.stream
                .write(&self.output, time, &Record::Resident { current, peak });
        }
        let pause = (elapsed / 4).clamp(GAUGE_PAUSES[0], GAUGE_PAUSES[1]);
        let mut pause = (pause as f64 / tick) as u64;
        if !process::is_single_threaded() {
            let spent = self.settings.clock.roughly().saturating_sub(reading);
            pause = pause.max(spent * THREADED_GAUGE_FACTOR);
        }
        self.next_gauge.store(time + pause, Relaxed);
    }

    /// Marks the exit. Other threads and later handlers may go on adding events.
    pub(super) fn finish(&self) {
        self.note(&mut |lane| self.gauge(lane));
        shield::unblocked(|| {
            // Lanes come into use from the lowest, and looking at a slot makes it resident.
            for (number, slot) in self.slots.iter().enumerate() {
                if !slot.take() {
                    continue;
                }
                // SAFETY: this thread set `busy`, so the slot and its lane are its own.
                let lane = unsafe { (*slot.lane.get()).map(|mut lane| lane.as_mut()) };
                let was_used = lane.map(|lane| lane.stream.chunk.seal()).is_some();
                slot.busy.store(false, Release);
                if !was_used && number >= USUAL_LANES {
                    break;
                }
            }
            self.output.is_running();
        });
        self.output.set_state(State::Exited);
    }
}

impl Slot {
    #[inline(always)]
    fn take(&self) -> bool {
        if self.busy.load(Relaxed) {
            return false;
        }
        if !process::is_single_threaded() {
            return !self.busy.swap(true, Acquire);
        }
        // Only a signal handler can come between, and it has let go by the time that it returns.
        self.busy.store(true, Relaxed);
        compiler_fence(SeqCst);
        true
    }
}

/// Both clocks at one moment: the closest of a few tries, since any may be interrupted.
fn read_clocks(ticks: Clock) -> (u64, u64) {
    let tries = [(); 3].map(|()| {
        let before = ticks.now();
        let nanoseconds = clock::nanoseconds(libc::CLOCK_MONOTONIC);
        let spread = ticks.now().saturating_sub(before);
        (spread, (before + spread / 2, nanoseconds))
    });
    tries.into_iter().min().unwrap_or_default().1
}
