//! Named buffers: notes in the trace which of their pages each phase writes and reads.
//!
//! | Module | Its job |
//! |---|---|
//! | `spans`, `messages` | Where the buffers lie, and what the user is told. |
//! | `table` | The tracked buffers: their start, their end, and their writes. |
//! | `reads` | Under `TAPMALLOC_TRACK_READS`, protects their pages and notes each fault. |
//! | `trial` | Finds out first whether the kernel explains its faults. |
//!
//! One lock guards it all. Its holder blocks signals and touches none of the program's memory, so
//! the handler of a fault can take it too.

mod messages;
mod reads;
mod spans;
mod table;
mod trial;

use core::cell::{Cell, UnsafeCell};
use core::ffi::c_void;
use core::ops::Range;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::{ptr, slice};

use self::messages::{log, refuse};
use self::spans::Spans;
use self::table::Table;
use super::actions;
use super::recorder::Recorder;
use super::support::{is_of_dlclose, nothing, reserve, subscribe};
use crate::config::Key;
use crate::event::{Event, Kind};
use crate::hub::profiler::Mark;
use crate::os::file::Failure;
use crate::os::line::{self, Escaped};
use crate::os::tls::thread_area;
use crate::os::{errno, schedule, signals, trap};
use crate::sync::Turn;

/// Zeros are a tracker with no buffers.
struct Tracker {
    turn: Turn,
    table: UnsafeCell<Table>,
    spans: Spans,
}

// SAFETY: the table is reached only by the holder of the turn.
unsafe impl Sync for Tracker {}

static TRACKER: AtomicPtr<Tracker> = AtomicPtr::new(ptr::null_mut());

// The table's count of openings at this thread's last fault that was not ours.
thread_area!(mod openings: Cell<u64>);

impl Tracker {
    fn get() -> Option<&'static Self> {
        // SAFETY: it is null or a mapping that lasts for good, and zeros are a valid tracker.
        unsafe { TRACKER.load(Acquire).as_ref() }
    }

    fn get_or_create() -> Result<&'static Self, Failure> {
        // Unlike a `Once`, a turn does not hang a fork that another thread made meanwhile.
        static CREATION: Turn = Turn::new();
        let create = || CREATION.take(|| Self::get().map_or_else(Self::create, Ok));
        Self::get().map_or_else(create, Ok)
    }

    #[cold]
    fn create() -> Result<&'static Self, Failure> {
        let place = reserve::<Self>()?;
        let kinds = Kind::FREE | Kind::VM_UNMAPPED | Kind::MREMAP;
        // SAFETY: the handler uses no argument.
        unsafe { subscribe(kinds, -1, on_release, ptr::null_mut()) }?;
        schedule::at_fork(nothing, nothing, in_child);
        TRACKER.store(place.as_ptr(), Release);
        // SAFETY: as in `get`.
        Ok(unsafe { place.as_ref() })
    }

    /// Lends `work` the table as it is, even if that is the parent's.
    #[inline(never)]
    fn locked(&self, work: &mut dyn FnMut(&mut Table, &Spans)) {
        // SAFETY: this thread holds the turn, and no signal handler can come between.
        let lend = || work(unsafe { &mut *self.table.get() }, &self.spans);
        errno::preserve(|| signals::all_blocked(|| self.turn.take(lend)));
    }

    /// Lends `work` this process's table.
    fn change(&self, work: &mut dyn FnMut(&mut Table, &Spans)) {
        self.locked(&mut |table, spans| {
            table.adopt(spans);
            work(table, spans);
        });
    }

    /// Ends each buffer whose bytes `is_over`.
    #[inline(always)]
    fn end_where(is_over: impl Fn(Range<usize>) -> bool) {
        if let Some(tracker) = Self::get()
            && tracker.spans.all().any(|(_, span)| is_over(span))
        {
            tracker.change(&mut |table, spans| table.end_where(spans, &is_over));
        }
    }
}

/// Called as a recording starts. A program's handler of faults must come through ours from then on.
pub(super) fn track_reads() {
    if let Ok(tracker) = Tracker::get_or_create() {
        // SAFETY: the filter takes any `SIGSEGV` and asks the trial. A recording starts only once.
        let are_explained = unsafe {
            actions::claim(libc::SIGSEGV, on_fault);
            trial::faults_are_explained()
        };
        match are_explained {
            true => tracker.change(&mut |table, _| table.catches_faults = true),
            false => line::report(format_args!(
                "TAPMALLOC_TRACK_READS is ignored: this kernel does not say why a page faulted"
            )),
        }
    }
}

/// Opens the page of a buffer that we closed. False if the fault has another cause.
///
/// # Safety
/// The arguments are those that the kernel gave to a handler of `SIGSEGV`.
unsafe fn on_fault(info: *mut libc::siginfo_t, context: *mut c_void) -> bool {
    // SAFETY: these are the kernel's arguments.
    if unsafe { trial::on_fault(info, context) } {
        return true;
    }
    let mut is_ours = false;
    // SAFETY: these are the kernel's arguments.
    let denied = unsafe { trap::denied(info, context) };
    if let Some((tracker, (address, needed))) = Tracker::get().zip(denied) {
        tracker.locked(&mut |table, spans| {
            // The buffer may have ended since the fault. If so, another try will succeed.
            let may_be_stale = |now| openings::with(|seen| seen.replace(now) != now);
            is_ours = table.admit(spans, address, needed) || may_be_stale(table.openings);
        });
    }
    is_ours
}

/// Called at exit, so that the last phase has its pages.
pub(super) fn finish() {
    release(0, usize::MAX);
}

extern "C" fn in_child() {
    Tracker::get().inspect(|tracker| tracker.change(&mut |_, _| ()));
}

/// # Safety
/// `name` is readable for `length`.
pub(crate) unsafe extern "C" fn mark(
    mark: Mark,
    address: usize,
    size: usize,
    name: *const u8,
    length: usize,
) {
    match mark {
        Mark::Release => release(address, size),
        Mark::Untrack => Tracker::end_where(|span| span.start == address),
        _ if Recorder::get().is_some() || Key::Log.is_on() => {
            // SAFETY: the caller lends `length` bytes at `name`.
            let name = unsafe { slice::from_raw_parts(name, length) };
            errno::preserve(|| begin(mark, address..address.wrapping_add(size), name));
        }
        _ => {}
    }
}

/// Begins a buffer or a phase.
#[cold]
#[inline(never)]
fn begin(mark: Mark, span: Range<usize>, original: &[u8]) {
    // The name may lie in a tracked buffer.
    let mut copy = [0; 255];
    copy.iter_mut()
        .zip(original)
        .for_each(|(to, from)| *to = *from);
    let name = copy.get(..original.len()).unwrap_or(&copy);
    if Recorder::get().and_then(Recorder::session).is_none() {
        if mark == Mark::Track {
            log(format_args!(
                "{} is not tracked: nothing is recording",
                Escaped(name)
            ));
        }
        return;
    }
    match Tracker::get_or_create() {
        Ok(tracker) if mark == Mark::Phase => {
            tracker.change(&mut |table, spans| table.begin_phase(spans, name))
        }
        Ok(tracker) => tracker.change(&mut |table, spans| table.track(spans, span.clone(), name)),
        Err(failure) => refuse(name, "is not tracked", &failure),
    }
}

#[inline(never)]
fn release(address: usize, size: usize) {
    Tracker::end_where(|span| span.start < address.saturating_add(size) && address < span.end);
}

unsafe extern "C" fn on_release(event: *mut Event, _: *mut c_void) {
    // SAFETY: a handler is given a valid event.
    let event = unsafe { &*event };
    // Discarded pages stay mapped.
    if event.cause != Kind::MADVISE && !is_of_dlclose(event) {
        release(event.address.addr(), event.size);
    }
}
