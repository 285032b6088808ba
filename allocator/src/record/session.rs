//! One process's recording: its clock, what each piece of its trace begins with, and its end.

use core::cell::Cell;
use core::ffi::CStr;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use tapmalloc_trace::{FileHeader, Loader, Record, State};

use super::lane::Lane;
use super::lanes::Lanes;
use super::name::Path;
use super::output::Output;
use super::sampled::Sampled;
use super::shield;
use super::support::reserve;
use crate::hub;
use crate::os::clock::{self, Clock};
use crate::os::file::{self, Failure};
use crate::os::{line, memory, process, schedule, signals, task};

/// The resident set is read after a quarter of the time so far, within these nanoseconds.
const GAUGE_PAUSES: [u64; 2] = [500_000, 10_000_000];
/// Where reading it takes a thread, the pause is also this many times as long as the reading was.
const THREADED_GAUGE_FACTOR: u64 = 100;
/// But no more nanoseconds than this: on a busy machine, that thread waits long for a processor.
const LONGEST_GAUGE_PAUSE: u64 = 50_000_000;

/// What the sessions of a process and its forks have in common.
pub(super) struct Settings {
    pub(super) clock: Clock,
    pub(super) sample_interval: u64,
    /// For [`FileHeader::flags`].
    pub(super) flags: u32,
    pub(super) path: Path,
    pub(super) loader: Loader,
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
    /// The latest piece that a lane has entered.
    entered: AtomicU32,
    pub(super) output: Output,
    /// Room to read the command in, since a fork may begin on a small stack.
    command: [u8; 4096],
    command_length: usize,
    lanes: Lanes,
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
        let origin = settings.clock.with_monotonic();
        let mut header = FileHeader::default();
        (header.process, header.parent) = (schedule::process_id(), task::parent_id());
        (header.monotonic_start, header.unix_start) =
            (origin.1, clock::nanoseconds(libc::CLOCK_REALTIME));
        (header.sample_interval, header.page_size) =
            (settings.sample_interval, memory::page_size() as u32);
        header.flags = settings.flags | if is_fork { FileHeader::FORKED } else { 0 };
        (header.tick_length, header.program_start) = (1, super::descendants::program_start());

        let sampled = (settings.sample_interval != 0)
            .then(Sampled::new)
            .transpose()?;
        let place = reserve::<Self>()?;
        let new = place.as_ptr();
        // SAFETY: the mapping is new and lasts for good. Zeros are valid for each field that is not
        // written here, and all are written before the first reference to the whole.
        let session = unsafe {
            (*new)
                .output
                .create(&settings.path, settings.clock, header)?;
            (&raw mut (*new).settings).write(settings);
            (&raw mut (*new).published).write(published);
            ((*new).process, (*new).sampled, (*new).origin) = (header.process, sampled, origin);
            (*new).command_length =
                file::read_small(c"/proc/thread-self/cmdline", &mut (*new).command).len();
            &*new
        };
        session.note(&mut |lane| {
            session.write_command(lane);
            session.gauge(lane);
        });
        Ok(session)
    }

    fn write_command(&self, lane: &mut Lane) {
        let command = self.command.get(..self.command_length).unwrap_or_default();
        lane.stream
            .write(&self.output, 0, &Record::Command(command));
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

    /// Lends `work` a lane for records other than events. It runs again if a piece ends under it.
    #[inline(never)]
    pub(super) fn note(&self, work: &mut dyn FnMut(&mut Lane)) {
        let now = self.settings.clock.roughly();
        let work = |lane: &mut Lane| {
            work(lane);
            lane.stream.chunk.is_some()
        };
        self.shielded(now, false, || self.with_lane(&Cell::new(0), work));
    }

    /// The trace's time at a reading of the clock.
    #[inline(always)]
    pub(super) fn ticks(&self, reading: u64) -> u64 {
        reading.saturating_sub(self.origin.0)
    }

    /// [Lends](Lanes::lend) `work` a lane, with the [`shield`] up. `work` says whether it wrote its
    /// record. If the end of a piece was in the way, it runs again in the next.
    ///
    /// What begins after an event has been written goes to the same piece or a later one. So no piece
    /// has the free of a block that a later one allocates.
    #[inline(always)]
    pub(super) fn with_lane(&self, hint: &Cell<u16>, mut work: impl FnMut(&mut Lane) -> bool) {
        let is_behind = |lane: &Lane| lane.stream.piece != self.output.piece();
        self.lanes.lend(
            hint,
            &self.output,
            #[inline(always)]
            |lane| {
                while !is_behind(lane) || self.enter_piece(lane) {
                    if work(lane) || !is_behind(lane) {
                        break;
                    }
                }
            },
        );
    }

    /// Moves `lane` to the current piece, and says there all that a reader of it alone needs. False if
    /// the recording has stopped.
    #[cold]
    #[inline(never)]
    fn enter_piece(&self, lane: &mut Lane) -> bool {
        let piece = self.output.piece();
        let restart = || {
            // The fork of a signal handler must leave alone the mappings of its own session.
            if !self.output.is_running() {
                return false;
            }
            lane.restart(piece, self.ticks(self.output.piece_start()));
            if self.entered.fetch_max(piece, Relaxed) < piece {
                self.next_gauge.store(0, Relaxed);
                self.lanes.each_idle(&mut |other| {
                    if other.stream.piece < piece {
                        other.stream.let_go();
                    }
                });
            }
            true
        };
        if !signals::all_blocked(|| shield::unblocked(restart)) {
            return false;
        }
        lane.stream.write(&self.output, 0, &Record::Continuation);
        self.write_command(lane);
        let named = self.named_types.load(Relaxed);
        for id in (0..u64::BITS).filter(|id| named >> id & 1 != 0) {
            self.write_memory_type(lane, id);
        }
        true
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
        if self.named_types.fetch_or(bit, Relaxed) & bit == 0 {
            self.note(&mut |lane| self.write_memory_type(lane, id));
        }
    }

    fn write_memory_type(&self, lane: &mut Lane, id: u32) {
        if let Some(name) = hub::get().devices.names.get(id).map(CStr::to_bytes) {
            lane.stream
                .write(&self.output, 0, &Record::MemoryType { id, name });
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
        let (reading, nanoseconds) = self.settings.clock.with_monotonic();
        let (time, elapsed) = (
            self.ticks(reading),
            nanoseconds.saturating_sub(self.origin.1),
        );
        let tick = elapsed.max(1) as f64 / time.max(1) as f64;
        self.output.set_tick_length(((tick * 1e6) as u64).max(1));
        if !super::support::MUST_NOT_OPEN.load(Relaxed)
            && let Some((current, peak)) = task::resident()
        {
            lane.stream
                .write(&self.output, time, &Record::Resident { current, peak });
        }
        let pause = (elapsed / 4).clamp(GAUGE_PAUSES[0], GAUGE_PAUSES[1]);
        let mut pause = (pause as f64 / tick) as u64;
        if !process::is_single_threaded() {
            let spent = self.settings.clock.roughly().saturating_sub(reading);
            pause = pause.max(threaded_gauge_pause(spent, tick));
        }
        self.next_gauge.store(time + pause, Relaxed);
    }

    /// Marks the exit. Other threads and later handlers may go on adding events.
    pub(super) fn finish(&self) {
        self.note(&mut |lane| self.gauge(lane));
        shield::unblocked(|| {
            self.lanes.each_idle(&mut |lane| lane.stream.chunk.seal());
            self.output.is_running();
        });
        self.output.set_state(State::Exited);
    }
}

/// In ticks of `tick` nanoseconds, after a reading that took `spent` of them.
fn threaded_gauge_pause(spent: u64, tick: f64) -> u64 {
    let longest = (LONGEST_GAUGE_PAUSE as f64 / tick) as u64;
    spent.saturating_mul(THREADED_GAUGE_FACTOR).min(longest)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_slow_reading_puts_the_next_off_by_50_ms_at_most() {
        let pauses = [400_000, 8_000_000, u64::MAX].map(|it| super::threaded_gauge_pause(it, 0.5));
        assert_eq!(pauses, [40_000_000, 100_000_000, 100_000_000]);
    }
}
