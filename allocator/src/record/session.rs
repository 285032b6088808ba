//! One process's recording.
//!
//! Threads do not own lanes. Each takes the lane that it had last, or the next one that is free,
//! for one event. So threads that run together soon stop meeting, a thread that exits leaves
//! nothing behind, and a signal handler never waits for the code that it interrupted.

use core::cell::{Cell, UnsafeCell};
use core::ffi::CStr;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64, compiler_fence};

use tapmalloc_trace::{ChunkHeader, FileHeader, Record, State};

use super::lane::Lane;
use super::name::Path;
use super::output::{Chunk, Output};
use super::sampled::Sampled;
use super::{LANES, Recorder, reserve, thinning};
use crate::hub;
use crate::os::file::{self, Failure};
use crate::os::{clock, line, memory, process, schedule, task};

/// The resident set is read after a quarter of the time so far, within these nanoseconds.
const GAUGE_PAUSES: [u64; 2] = [500_000, 10_000_000];

#[repr(align(128))]
struct Slot {
    busy: AtomicBool,
    /// Mapped on first use. Whoever set `busy` may use it.
    lane: UnsafeCell<Option<NonNull<Lane>>>,
}

pub(super) struct Session {
    pub(super) recorder: &'static Recorder,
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
    stopped: AtomicBool,
    output: Output,
    path: Path,
    /// Room to read the command in, since a fork may begin on a small stack.
    command: [u8; 4096],
    slots: [Slot; LANES],
}

impl Session {
    /// Creates the trace, or says why not.
    pub(super) fn begin(
        recorder: &'static Recorder,
        parent: Option<&Self>,
    ) -> Option<NonNull<Self>> {
        parent.inspect(|parent| parent.output.close());
        let session = Self::create(recorder, parent.is_some()).inspect_err(|failure| {
            line::report(format_args!(
                "cannot record to {}: {failure}. The program runs without a trace.",
                recorder.path
            ));
        });
        session.ok()
    }

    fn create(recorder: &'static Recorder, is_fork: bool) -> Result<NonNull<Self>, Failure> {
        let origin = read_clocks(recorder);
        let mut header = FileHeader::default();
        (header.process, header.parent) = (schedule::process_id(), task::parent_id());
        (header.monotonic_start, header.unix_start) =
            (origin.1, clock::nanoseconds(libc::CLOCK_REALTIME));
        (header.sample_interval, header.page_size) =
            (recorder.sample_interval, memory::page_size() as u32);
        header.flags = recorder.flags | if is_fork { FileHeader::FORKED } else { 0 };
        header.tick_length = 1;

        let sampled = (recorder.sample_interval != 0)
            .then(Sampled::new)
            .transpose()?;
        let place = reserve::<Self>()?;
        let new = place.as_ptr();
        // SAFETY: the mapping is new and lasts for good. Zeros are valid for each field that is not
        // written here, and all are written before the first reference to the whole.
        let (session, command) = unsafe {
            let file = (*new).path.create(&recorder.path, is_fork)?;
            (&raw mut (*new).output).write(Output::new(file, header)?);
            (&raw mut (*new).recorder).write(recorder);
            ((*new).process, (*new).sampled, (*new).origin) = (header.process, sampled, origin);
            let length = file::read_small(c"/proc/thread-self/cmdline", &mut (*new).command).len();
            (&*new, length)
        };
        session.with_lane(&Cell::new(0), |lane| {
            let command = session.command.get(..command).unwrap_or_default();
            lane.stream.write(session, 0, &Record::Command(command));
            session.gauge(lane);
        });
        sampled.inspect(|sampled| thinning::begin(sampled));
        Ok(place)
    }

    /// The trace's time at a reading of the clock.
    #[inline(always)]
    pub(super) fn ticks(&self, reading: u64) -> u64 {
        reading.saturating_sub(self.origin.0)
    }

    /// Lends `work` a lane: that of `hint` if it is free. `hint` is left naming it.
    #[inline(always)]
    pub(super) fn with_lane(&self, hint: &Cell<u8>, work: impl FnOnce(&mut Lane)) {
        let mut number = usize::from(hint.get()) % LANES;
        if !self.slots[number].take() {
            number = self.take_another(number) % LANES;
            hint.set(number as u8);
        }
        let slot = &self.slots[number];
        // SAFETY: this thread set `busy`, so the slot and its lane are its own.
        if let Some(mut lane) = unsafe { *slot.lane.get() }.or_else(|| self.open_lane(number)) {
            // SAFETY: as above.
            work(unsafe { lane.as_mut() });
        }
        slot.busy.store(false, Release);
    }

    #[cold]
    fn take_another(&self, busy: usize) -> usize {
        let mut round = 0;
        loop {
            // The lowest, so that few lanes come into use.
            let mut others = self.slots.iter().enumerate();
            match others.find(|&(number, slot)| (number != busy || round > 0) && slot.take()) {
                Some((number, _)) => return number,
                None => schedule::pause(&mut round),
            }
        }
    }

    #[cold]
    fn open_lane(&self, number: usize) -> Option<NonNull<Lane>> {
        let mut lane = reserve::<Lane>()
            .inspect_err(|&failure| self.stop(failure))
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
            self.with_lane(&Cell::new(0), |lane| lane.stream.write(self, 0, &record));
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
        let (reading, nanoseconds) = read_clocks(self.recorder);
        let (time, elapsed) = (
            self.ticks(reading),
            nanoseconds.saturating_sub(self.origin.1),
        );
        let tick = elapsed.max(1) as f64 / time.max(1) as f64;
        self.output.set_tick_length(((tick * 1e6) as u64).max(1));
        if let Some((current, peak)) = task::resident() {
            lane.stream
                .write(self, time, &Record::Resident { current, peak });
        }
        let pause = (elapsed / 4).clamp(GAUGE_PAUSES[0], GAUGE_PAUSES[1]);
        self.next_gauge
            .store(time + (pause as f64 / tick) as u64, Relaxed);
    }

    /// A new chunk, unless the recording has stopped.
    ///
    /// # Safety
    /// The lane's last chunk is not used again.
    pub(super) unsafe fn append(&self, header: ChunkHeader) -> Option<Chunk> {
        // A signal handler that mapped memory here would wait for the thread that it stopped.
        task::without_signals(|| {
            if self.stopped.load(Relaxed) {
                return None;
            }
            // SAFETY: the caller's promise.
            let chunk = unsafe { self.output.append(header, &self.path) };
            chunk.inspect_err(|&failure| self.stop(failure)).ok()
        })
    }

    /// Called in a fork. If a signal handler made it, the child may go back into an event that the
    /// parent has long since written.
    pub(super) fn leave_to_parent(&self) {
        // With more threads the heap's own locks rule that out, and ours may be held.
        if process::is_single_threaded() {
            self.stopped.store(true, Relaxed);
            task::without_signals(|| self.output.detach());
        }
    }

    /// Ends the recording early. Events that are under way may still be written.
    #[cold]
    pub(super) fn stop(&self, reason: impl core::fmt::Display) {
        if !self.stopped.swap(true, Relaxed) {
            let current = &self.recorder.current.session;
            current.store(ptr::null_mut(), Relaxed);
            self.output.set_state(State::Stopped);
            line::report(format_args!(
                "recording to {} has stopped: {reason}. The trace so far is readable, and the program goes on.",
                self.path
            ));
        }
    }

    /// Marks the exit. Other threads and later handlers may go on adding events.
    pub(super) fn finish(&self) {
        self.with_lane(&Cell::new(0), |lane| self.gauge(lane));
        for slot in self.slots.iter().filter(|slot| slot.take()) {
            // SAFETY: this thread set `busy`, so the slot and its lane are its own.
            if let Some(lane) = unsafe { (*slot.lane.get()).map(|mut lane| lane.as_mut()) } {
                lane.stream.chunk.seal();
            }
            slot.busy.store(false, Release);
        }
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
fn read_clocks(recorder: &Recorder) -> (u64, u64) {
    let tries = [(); 3].map(|()| {
        let before = recorder.clock.now();
        let nanoseconds = clock::nanoseconds(libc::CLOCK_MONOTONIC);
        let spread = recorder.clock.now().saturating_sub(before);
        (spread, (before + spread / 2, nanoseconds))
    });
    tries.into_iter().min().unwrap_or_default().1
}
