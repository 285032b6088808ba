//! Stops the other threads, each in a signal handler, where its registers can be read.
//!
//! The signal is one that libc reserves, so the program can neither block nor handle it through libc.
//! Unlike `ptrace`, that works under a debugger, under Yama and after a change of user. Our handler
//! stays, since a signal may arrive late, and passes on those that libc sends.

use core::cell::UnsafeCell;
use core::ffi::{c_int, c_long, c_void};
use core::mem;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use core::time::Duration;

use tapmalloc_trace::Obstacle;

use super::context::{self, Action, Context, Handler};
use super::tasks::{self, Call, own_id};
use crate::os::raw::{self, pointer};
use crate::os::{errno, futex, isolated, schedule, signals, threads};
use crate::record::support::reserve;
use crate::sync::Slot;

/// glibc's for `setuid`, and musl's for cancellation.
pub(super) const SIGNAL: c_int = 33;
const MOST_THREADS: usize = 1 << 16;

const PAUSE: Duration = Duration::from_millis(1);
/// After this many pauses, a thread that is found asleep in the same system call as at first is read as it is.
const SLEEPER_PATIENCE: u32 = 1000;
const PATIENCE: u32 = 10_000;
/// A call that is made again starts its timeout afresh. So that frequent scans cannot keep it from ever
/// ending, it fails with `EINTR` after this many.
const MOST_REPEATS: u32 = 8;

/// After the last scan, a thread whose call was cut short waits this long for the process to end.
const PARKING: Duration = Duration::from_secs(10);

const ASKED: u32 = 1;
const ANSWERING: u32 = 2;
const STOPPED: u32 = 3;
/// It has ended, or runs none of the program's code.
const ABSENT: u32 = 4;

/// Where a thread keeps pointers.
#[derive(Clone, Default)]
pub(super) struct Thread {
    pub(super) stack_pointer: usize,
    /// The lowest address of its stack that is in use.
    pub(super) lowest: usize,
    /// 0 for a thread that took no signal.
    pub(super) thread_pointer: usize,
    pub(super) registers: [Range<usize>; 2],
    pub(super) alternate_stack: Range<usize>,
}

struct Seat {
    id: AtomicU32,
    state: AtomicU32,
    /// The scanning thread's, but for the time that the state is `ASKED` or `ANSWERING`.
    details: UnsafeCell<Details>,
}

struct Details {
    call: Call,
    repeats: u32,
    thread: Thread,
}

static SEATS: Slot<[Seat; MOST_THREADS]> = Slot::empty();
/// Goes up to let the stopped threads go.
static ROUND: AtomicU32 = AtomicU32::new(0);
static IS_LAST: AtomicBool = AtomicBool::new(false);
/// libc's handler, or 0.
static NEXT: AtomicUsize = AtomicUsize::new(0);

fn seats() -> &'static [Seat] {
    // SAFETY: the seats are reserved for good, and zeros are valid for them.
    SEATS.get().map_or(&[], |seats| unsafe { seats.as_ref() })
}

/// The other threads stay stopped until this drops. One scan runs at a time.
pub(super) struct Stopped {
    count: usize,
}

impl Stopped {
    /// `is_last` says that the process is ending.
    pub(super) fn all(is_last: bool) -> Result<Self, Obstacle> {
        IS_LAST.store(is_last, Relaxed);
        let mut stopped = Self { count: 0 };
        if threads::count().ok_or(Obstacle::NoProc)? == 1 {
            return Ok(stopped);
        }
        if !tasks::are_in_our_namespace(schedule::process_id()) {
            return Err(Obstacle::NoProc);
        }
        if seats().is_empty() {
            SEATS.publish(reserve().map_err(|_| Obstacle::NoMemory)?);
        }
        install()?;
        // Until they have all stopped, they may start others.
        let (scanner, mut pauses) = (own_id(), 0);
        loop {
            let known = stopped.count;
            isolated::run(None, |_| stopped.ask_new(scanner))?;
            if stopped.count == known {
                return Ok(stopped);
            }
            while !stopped.have_answered(pauses) {
                pauses += 1;
                (pauses < PATIENCE).then_some(()).ok_or(Obstacle::Thread)?;
                _ = futex::sleep(PAUSE);
            }
        }
    }

    fn seats(&self) -> &'static [Seat] {
        seats().get(..self.count).unwrap_or_default()
    }

    fn ask_new(&mut self, scanner: u32) -> Result<(), Obstacle> {
        let (reader, known, mut result) = (own_id(), self.seats(), Ok(()));
        // The list keeps its order, so each search begins where the last one ended.
        let mut next = 0;
        let is_read = tasks::each(&mut |id| {
            let mut order = (next..known.len()).chain(0..next);
            match order.find(|&index| known[index].id.load(Relaxed) == id) {
                _ if id == scanner || id == reader => {}
                Some(index) => next = index,
                None => result = result.and_then(|()| self.ask(id)),
            }
        });
        result.and(is_read.then_some(()).ok_or(Obstacle::NoProc))
    }

    fn ask(&mut self, id: u32) -> Result<(), Obstacle> {
        let seat = seats().get(self.count).ok_or(Obstacle::Thread)?;
        let call = Call::of(id).unwrap_or_default();
        // SAFETY: no thread has been asked to take this seat.
        let details = unsafe { &mut *seat.details.get() };
        if seat.id.swap(id, Relaxed) != id || details.call != call {
            (details.call, details.repeats) = (call, 0);
        }
        let state = if tasks::runs_program(id) {
            ASKED
        } else {
            ABSENT
        };
        seat.state.store(state, Release);
        // The signal's number, a code that libc's own never have, and the value.
        let mut info = [0; 32];
        (info[0], info[2], info[6]) = (SIGNAL, libc::SI_QUEUE, self.count as c_int);
        self.count += 1;
        let process = schedule::process_id() as usize;
        let arguments = [process, id as usize, SIGNAL as usize, pointer(&info)];
        // SAFETY: the array is as large as a `siginfo_t`.
        match (state == ASKED).then(|| unsafe { raw::call(libc::SYS_rt_tgsigqueueinfo, arguments) })
        {
            Some(Err(error)) if error != libc::ESRCH => Err(Obstacle::Thread),
            _ => Ok(()),
        }
    }

    fn have_answered(&self, pauses: u32) -> bool {
        let is_open = |seat: &&Seat| matches!(seat.state.load(Acquire), ASKED | ANSWERING);
        // A thread that is ending takes no signal.
        if pauses % 8 == 7 {
            isolated::run(None, |_| {
                let open = self.seats().iter().filter(is_open);
                open.for_each(|seat| seat.look_after(pauses >= SLEEPER_PATIENCE));
            });
        }
        !self.seats().iter().any(|seat| is_open(&seat))
    }

    pub(super) fn threads(&self) -> impl Iterator<Item = &Thread> + Clone {
        let seats = self.seats().iter();
        let stopped = seats.filter(|seat| seat.state.load(Acquire) == STOPPED);
        // SAFETY: the thread has written the details, and leaves them alone from now on.
        stopped.map(|seat| unsafe { &(*seat.details.get()).thread })
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        for seat in self.seats() {
            let mut round = 0;
            while seat.state.compare_exchange(ASKED, ABSENT, Relaxed, Relaxed) == Err(ANSWERING) {
                schedule::pause(&mut round);
            }
        }
        if self.count > 0 {
            ROUND.fetch_add(1, Release);
            futex::wake(&ROUND, u32::MAX);
        }
    }
}

impl Seat {
    /// Settles the seat of a thread that has not answered, if it has ended or `may_sleep` on.
    fn look_after(&self, may_sleep: bool) {
        let id = self.id.load(Relaxed);
        let claim = |new| (self.state.compare_exchange(ASKED, new, Acquire, Relaxed)).is_ok();
        if !tasks::runs_program(id) {
            claim(ABSENT);
        } else if may_sleep
            && let Some(call) = Call::of(id)
            // SAFETY: only the scanning thread writes the call.
            && call == unsafe { (*self.details.get()).call }
            && claim(STOPPED)
        {
            // SAFETY: the thread can no longer take the seat.
            let details = unsafe { &mut *self.details.get() };
            let arguments = details.call.arguments.as_ptr_range();
            details.thread = Thread {
                stack_pointer: call.place[0],
                lowest: call.place[0].saturating_sub(context::RED_ZONE),
                registers: [arguments.start.addr()..arguments.end.addr(), 0..0],
                ..Thread::default()
            };
        }
    }
}

fn install() -> Result<(), Obstacle> {
    let (ours, mut old) = (Action::of(on_signal), Action::default());
    let exchange = |new: usize, old: usize| {
        // SAFETY: each is null or the kernel's `sigaction`, and our handler takes any such signal.
        unsafe { raw::call(libc::SYS_rt_sigaction, [SIGNAL as usize, new, old, 8]) }
    };
    exchange(0, pointer(&raw mut old)).map_err(|_| Obstacle::Thread)?;
    if old.handler != ours.handler {
        NEXT.store(
            if old.handler == libc::SIG_IGN {
                0
            } else {
                old.handler
            },
            Release,
        );
        exchange(pointer(&ours), 0).map_err(|_| Obstacle::Thread)?;
    }
    Ok(())
}

unsafe extern "C" fn on_signal(number: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: these are the kernel's arguments to a handler, and libc's handler takes the same.
    unsafe {
        if (*info).si_code != libc::SI_QUEUE {
            let next = mem::transmute::<usize, Option<Handler>>(NEXT.load(Acquire));
            // libc's handler may leave by unwinding, and expects the thread's own mask.
            let mask = (&raw const (*context.cast::<Context>()).uc_sigmask).cast::<u64>();
            signals::change_mask(libc::SIG_SETMASK, *mask | signals::only(SIGNAL));
            return next.map_or((), |next| next(number, info, context));
        }
        if let Some(seat) = seats().get((*info).si_value().sival_ptr.addr()) {
            errno::preserve(|| answer(seat, &mut *context.cast()));
        }
    }
}

fn answer(seat: &Seat, context: &mut Context) {
    let claim = || {
        (seat
            .state
            .compare_exchange(ASKED, ANSWERING, Acquire, Relaxed))
        .is_ok()
    };
    if seat.id.load(Relaxed) != own_id() || !claim() {
        return;
    }
    let round = ROUND.load(Acquire);
    // SAFETY: the details are this thread's while it is answering.
    let details = unsafe { &mut *seat.details.get() };
    let (call, place) = (details.call, context::place(context));
    let was_asleep = place[0] == call.place[0] && call.place[1].wrapping_sub(place[1]) <= 4;
    let [general, vector] = context::registers(context);
    let alternate = context.uc_stack.ss_sp.addr();
    details.thread = Thread {
        stack_pointer: place[0],
        lowest: place[0].saturating_sub(context::RED_ZONE),
        thread_pointer: context::thread_pointer(),
        // On x86-64 no call keeps a vector register, so a sleeper's hold only what is stale.
        registers: [
            general,
            if was_asleep && cfg!(target_arch = "x86_64") {
                0..0
            } else {
                vector
            },
        ],
        alternate_stack: alternate..alternate + context.uc_stack.ss_size,
    };
    // The kernel ends `poll`, `nanosleep` and their like at any handler.
    let is_cut_short = context::result(context) == -libc::EINTR as isize;
    let is_last = IS_LAST.load(Relaxed);
    details.repeats = (details.repeats + 1) % (MOST_REPEATS + 1);
    let may_repeat = details.repeats != 0 && call.number as c_long != libc::SYS_close;
    seat.state.store(STOPPED, Release);
    while ROUND.load(Acquire) == round {
        futex::wait(&ROUND, round);
    }
    if is_cut_short && is_last {
        // Not every call can be made again, and a thread that woke early might change the exit status.
        _ = futex::sleep(PARKING);
    }
    if is_cut_short && place == call.place && may_repeat && !has_other_signal(context) {
        context::repeat(context, call.number, &call.arguments);
    }
}

/// Whether a signal has come meanwhile that would have ended the call too.
fn has_other_signal(context: &Context) -> bool {
    let mut pending = 0_u64;
    // SAFETY: the set has the size that is given, and a mask starts with such a word.
    unsafe {
        _ = raw::call(libc::SYS_rt_sigpending, [pointer(&raw mut pending), 8]);
        pending & !*(&raw const context.uc_sigmask).cast::<u64>() & !signals::only(SIGNAL) != 0
    }
}
