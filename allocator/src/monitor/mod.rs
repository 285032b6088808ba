//! Hearing from the kernel of releases that no hook sees, through `userfaultfd`.
//!
//! The kernel holds a thread that releases a watched range until someone reads the message. A
//! monitor thread does only that, and writes the range down. It runs no handler, which could wait
//! for a lock that a held thread has, or release a watched range itself. [`barrier`] delivers.
//!
//! A release passes through three stages, and the barrier waits them out in the same order:
//!
//! 1. From before its addresses can be reused until the message is read, the kernel says so.
//! 2. From before that read until the range is in the ring, `reading` is odd.
//! 3. From before `reading` is even again until the handlers have returned, `undelivered` is not 0.
//!
//! The program may close the descriptor and reuse its number. So the monitor keeps a copy in a
//! table of its own, or it would sleep on the wrong file while the kernel holds a thread for it.
//!
//! The child of a `fork` has no monitor thread and no watch, and its descriptor is about its
//! parent's memory. It treats that monitor as lost. The fork handler sees to this, and so does
//! whatever would wait for the monitor or watch through it, in case the handler has not run.
//!
//! It stands on `hub`. Each copy of the crate has a backstop of its own, all zeros until it starts.

#![allow(unsafe_code)]

mod kernel;

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::ptr;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use self::kernel::{Activity, Descriptor};
use crate::event::pages::hull;
use crate::event::ring::{self, Ring};
use crate::event::{Event, Flags, Kind};
use crate::hub;
use crate::os::tls::thread_area;
use crate::os::{errno, maps, object, schedule};
use crate::sync::Turn;

const CAPACITY: usize = 1024;

struct State {
    /// A [`Monitor`].
    current: AtomicUsize,
    /// The process that started the latest monitor.
    process: AtomicU32,
    /// Stepped before and after each read of messages.
    reading: AtomicUsize,
    /// Counts the entries of the ring, and losses, until their handlers have returned.
    undelivered: AtomicUsize,
    /// A monitor was lost with all its watches, and the subscribers have yet to hear.
    is_lost: AtomicBool,
    hears_forks: AtomicBool,
    starting: Turn,
    delivering: Turn,
    ring: Ring,
    cells: [ring::Cell; CAPACITY],
}

// SAFETY: every field is atomic, and is at rest as zeros.
static STATE: State = unsafe { core::mem::zeroed() };

// Whether this thread is delivering.
thread_area!(mod delivering: Cell<u64>);

/// One monitor thread, as a word that can be stored at once. The high half counts the monitors that
/// were lost before it. The low half is one more than its descriptor, or 0 if it has not started.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Monitor(usize);

impl Monitor {
    fn current() -> Self {
        Self(STATE.current.load(SeqCst))
    }

    fn descriptor(self) -> Option<Descriptor> {
        let number = (self.0 as u32).checked_sub(1)?;
        Some(Descriptor(number.cast_signed()))
    }

    fn started(self, descriptor: Descriptor) -> Self {
        Self(self.0 + descriptor.0 as usize + 1)
    }

    fn successor(self) -> Self {
        Self((self.0 | u32::MAX as usize).wrapping_add(1))
    }

    fn is_lost(self) -> bool {
        self.successor() != Self::current().successor()
    }
}

fn descriptor() -> Option<Descriptor> {
    Monitor::current().descriptor()
}

/// Which step failed, and its `errno`.
pub(crate) enum Failure {
    Open(c_int),
    Thread(c_int),
    Watch(c_int),
}

/// Starts the monitor, unless it runs.
pub(crate) fn start() -> Result<(), Failure> {
    drop_inherited();
    let monitor = Monitor::current();
    match monitor.descriptor() {
        Some(descriptor) if descriptor.is_userfaultfd() => return Ok(()),
        Some(_) => lose(monitor),
        None => {}
    }
    // Starting a thread maps its stack, so this handler may even be running inside `start`.
    if (hub::get().in_handler)() {
        return Err(Failure::Thread(libc::EDEADLK));
    }
    object::pin();
    // Threads that race may each add the handler, which does no harm.
    if !STATE.hears_forks.load(SeqCst) {
        schedule::at_fork(nothing, nothing, drop_inherited);
        STATE.hears_forks.store(true, SeqCst);
    }
    STATE.starting.take(|| {
        if descriptor().is_none() {
            let process = schedule::process_id();
            if STATE.process.swap(process, SeqCst) != process {
                // The parent's monitor may have been in the middle of a read.
                STATE.reading.store(0, SeqCst);
            }
            let opened = Descriptor::open().map_err(Failure::Open)?;
            let Monitor(monitor) = Monitor::current().started(opened);
            let argument = ptr::without_provenance_mut(monitor);
            let started = crate::os::spawn::spawn(run, argument).inspect_err(|_| opened.close());
            started.map_err(Failure::Thread)?;
            STATE.current.store(monitor, SeqCst);
        }
        Ok(())
    })
}

/// `pages` is not empty.
pub(crate) fn watch(pages: Range<usize>) -> Result<(), Failure> {
    start()?;
    let descriptor = descriptor().ok_or(Failure::Watch(libc::EBADF))?;
    // Watching part of a mapping would split it, and its owner's `mremap` would then fail.
    let mut whole = pages.clone();
    maps::each_mapping(&mut |mapping| {
        if mapping.range.start < pages.end && pages.start < mapping.range.end {
            whole = hull(whole.clone(), mapping.range);
        }
    });
    descriptor.watch(whole).map_err(Failure::Watch)
}

extern "C" fn nothing() {}

/// Gives up a monitor that belongs to an ancestor.
///
/// The ring stays as it is, since this thread may have forked from a handler and be draining it.
/// A drain gets past whatever another thread left half done.
extern "C" fn drop_inherited() {
    let monitor = Monitor::current();
    if let Some(inherited) = monitor.descriptor()
        && STATE.process.load(SeqCst) != schedule::process_id()
    {
        // The number may be that of a file of the program's by now.
        let close = || inherited.is_userfaultfd().then(|| inherited.close());
        lose_after(monitor, || _ = close());
    }
}

extern "C" fn run(argument: *mut c_void) -> *mut c_void {
    let monitor = Monitor(argument.addr());
    if let Some(descriptor) = monitor.descriptor() {
        let is_apart = descriptor.keep_apart();
        descriptor.wait();
        // In a shared table the number may be a file of the program's, which must not be read.
        let is_ours = || is_apart || descriptor.is_userfaultfd();
        while !monitor.is_lost() && is_ours() && write_down(descriptor) {
            descriptor.wait();
        }
        lose(monitor);
        // Not left to the thread's exit, which releases its stack, and that may be watched.
        if is_apart {
            descriptor.close();
        }
    }
    ptr::null_mut()
}

/// Moves the waiting messages to the ring. False if the descriptor has been closed.
fn write_down(descriptor: Descriptor) -> bool {
    STATE.reading.fetch_add(1, SeqCst);
    let is_open = descriptor.read(|range, cause| {
        debug_assert!(range.start <= range.end);
        STATE
            .ring
            .push(&STATE.cells, cause.bits(), range.start, range.len());
        STATE.undelivered.fetch_add(1, SeqCst);
    });
    STATE.reading.fetch_add(1, SeqCst);
    is_open
}

#[cold]
fn lose(monitor: Monitor) {
    lose_after(monitor, || {});
}

/// Gives `monitor` up after `first`, unless another thread has. The next barrier covers everything.
fn lose_after(monitor: Monitor, first: impl FnOnce()) {
    STATE.starting.take(|| {
        if !monitor.is_lost() {
            first();
            STATE.is_lost.store(true, SeqCst);
            STATE.undelivered.fetch_add(1, SeqCst);
            STATE.current.store(monitor.successor().0, SeqCst);
        }
    });
}

/// Delivers every release of a watched range that had begun before this call.
pub(crate) fn barrier() {
    let monitor = Monitor::current();
    if let Some(descriptor) = monitor.descriptor() {
        let mut round = 0;
        loop {
            match descriptor.activity() {
                Activity::Releasing if wait_for(monitor, &mut round) => {}
                Activity::Closed => break lose(monitor),
                _ => break,
            }
        }
        let reading = STATE.reading.load(SeqCst);
        let is_reading = || reading % 2 == 1 && STATE.reading.load(SeqCst) == reading;
        while is_reading() && wait_for(monitor, &mut round) {}
    }
    if STATE.undelivered.load(SeqCst) != 0 && delivering::with(|flag| flag.replace(1)) == 0 {
        errno::preserve(|| STATE.delivering.take(deliver));
        delivering::with(|flag| flag.set(0));
    }
}

/// Gives `monitor` time to work. False if it is lost, and so not worth waiting for.
#[cold]
fn wait_for(monitor: Monitor, round: &mut u32) -> bool {
    drop_inherited();
    schedule::pause(round);
    !monitor.is_lost()
}

#[cold]
fn deliver() {
    let send = |range, cause, flags| {
        hub::send(&Event::of_pages(Kind::VM_UNMAPPED, range, cause).with(Flags::LATE | flags));
    };
    let count = STATE.undelivered.load(SeqCst);
    STATE.ring.drain(&STATE.cells, |cause, start, size| {
        send(start..start + size, Kind::from_bits(cause), Flags::NONE);
    });
    if (STATE.ring.take_overflowed() != 0) | STATE.is_lost.swap(false, SeqCst) {
        send(0..usize::MAX, Kind::NONE, Flags::OVERFLOW);
    }
    STATE.undelivered.fetch_sub(count, SeqCst);
}
