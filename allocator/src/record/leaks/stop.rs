//! Stops the other threads, each in a signal handler, where its registers can be read.
//!
//! The signal is one that libc reserves, so the program can neither block nor handle it through libc.
//! Unlike `ptrace`, that works under a debugger, under Yama and after a change of user. Our handler
//! stays, since a signal may arrive late, and passes on those that libc sends.
//!
//! A signal harms a thread whose stack has no room for it, and one that takes `EINTR` for an error. So
//! the stack is looked at first, and at the end of the process no thread gets to see that error.

use core::cell::UnsafeCell;
use core::ffi::{c_int, c_long, c_void};
use core::mem;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use core::time::Duration;

use tapmalloc_trace::Obstacle;

use super::context::{self, Action, Context, Handler};
use super::room::{self, Room};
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

/// How long a thread whose call was cut short waits for the end of the process. It goes on after all in
/// case that end waits for it, as for a lock of stdio's.
const LAST_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    OnDemand,
    AtEnd,
    /// At the end of a mere recording. It stops only threads that are seen to be safe to stop.
    Unasked,
}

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
static IS_ENDING: AtomicBool = AtomicBool::new(false);
/// libc's handler, or 0.
static NEXT: AtomicUsize = AtomicUsize::new(0);

fn seats() -> &'static [Seat] {
    // SAFETY: the seats are reserved for good, and zeros are valid for them.
    SEATS.get().map_or(&[], |seats| unsafe { seats.as_ref() })
}

/// The other threads stay stopped until this drops. One scan runs at a time.
pub(super) struct Stopped {
    count: usize,
    purpose: Purpose,
    /// Handlers run on alternate stacks.
    uses_alternate: bool,
}

impl Stopped {
    pub(super) fn all(purpose: Purpose) -> Result<Self, Obstacle> {
        let mut stopped = Self {
            count: 0,
            purpose,
            uses_alternate: false,
        };
        if threads::count().ok_or(Obstacle::NoProc)? == 1 {
            return Ok(stopped);
        }
        if !tasks::are_in_our_namespace(schedule::process_id()) {
            return Err(Obstacle::NoProc);
        }
        if seats().is_empty() {
            SEATS.publish(reserve().map_err(|_| Obstacle::NoMemory)?);
        }
        stopped.uses_alternate = install()?;
        IS_ENDING.store(purpose != Purpose::OnDemand, Relaxed);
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
                if purpose == Purpose::Unasked && pauses >= SLEEPER_PATIENCE {
                    return Err(Obstacle::Busy);
                }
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
        let is_careful = self.purpose == Purpose::Unasked;
        // A process that has changed its user cannot see the calls of its threads, nor its own.
        let call = match Call::of(id) {
            None if is_careful && Call::of(own_id()).is_some() => Call::once_asleep(id),
            call => call,
        };
        let room = call.map_or(Room::Unknown, |call| room::of(id, call.place[0]));
        let call = call.unwrap_or_default();
        // SAFETY: no thread has been asked to take this seat.
        let details = unsafe { &mut *seat.details.get() };
        if seat.id.swap(id, Relaxed) != id || details.call != call {
            (details.call, details.repeats) = (call, 0);
        }
        let state = if !tasks::runs_program(id) {
            ABSENT
        } else if is_careful
            && (room != Room::Enough || !call.only_waits() || tasks::blocks(id, SIGNAL))
        {
            return Err(Obstacle::Busy);
        } else if room == Room::Doubtful && !self.uses_alternate {
            details.read_asleep();
            STOPPED
        } else {
            ASKED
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
            unsafe { &mut *self.details.get() }.read_asleep();
        }
    }
}

impl Details {
    /// Takes what the call shows of a thread that gets no signal.
    fn read_asleep(&mut self) {
        let (arguments, stack_pointer) = (self.call.arguments.as_ptr_range(), self.call.place[0]);
        self.thread = Thread {
            stack_pointer,
            lowest: stack_pointer.saturating_sub(context::RED_ZONE),
            registers: [arguments.start.addr()..arguments.end.addr(), 0..0],
            ..Thread::default()
        };
    }
}

/// Returns whether the handler runs on alternate stacks.
fn install() -> Result<bool, Obstacle> {
    let exchange = |signal: c_int, new: usize, old: usize| {
        // SAFETY: each is null or the kernel's `sigaction`, and our handler takes any such signal.
        unsafe { raw::call(libc::SYS_rt_sigaction, [signal as usize, new, old, 8]) }
    };
    // An alternate stack may be too small for any signal. But Go needs them used, and shows that by how
    // it handles the signal with which it preempts its own threads.
    let mut old = Action::default();
    _ = exchange(libc::SIGURG, 0, pointer(&raw mut old));
    let flags = old.flags as c_int & libc::SA_ONSTACK;
    let ours = Action::of(on_signal, flags);
    exchange(SIGNAL, 0, pointer(&raw mut old)).map_err(|_| Obstacle::Thread)?;
    if old.handler != ours.handler {
        NEXT.store(
            if old.handler == libc::SIG_IGN {
                0
            } else {
                old.handler
            },
            Release,
        );
    }
    exchange(SIGNAL, pointer(&ours), 0).map_err(|_| Obstacle::Thread)?;
    Ok(flags != 0)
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
            let context = &mut *context.cast();
            errno::preserve(|| {
                let may_be_short = answer(seat, context);
                let has_failed = context::result(context) == -libc::EINTR as isize;
                if (may_be_short || has_failed) && IS_ENDING.load(Relaxed) {
                    _ = futex::sleep(LAST_WAIT);
                }
            });
        }
    }
}

/// Returns whether a call may have been left half done.
fn answer(seat: &Seat, context: &mut Context) -> bool {
    let claim = || {
        (seat
            .state
            .compare_exchange(ASKED, ANSWERING, Acquire, Relaxed))
        .is_ok()
    };
    if seat.id.load(Relaxed) != own_id() || !claim() {
        return false;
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
    let is_cut_short = place == call.place && context::result(context) == -libc::EINTR as isize;
    details.repeats = (details.repeats + 1) % (MOST_REPEATS + 1);
    let may_repeat = details.repeats != 0
        && !matches!(
            call.number as c_long,
            libc::SYS_close | libc::SYS_restart_syscall | libc::SYS_connect
        );
    let may_be_short = place == call.place && !is_cut_short && !call.only_waits();
    seat.state.store(STOPPED, Release);
    while ROUND.load(Acquire) == round {
        futex::wait(&ROUND, round);
    }
    if is_cut_short && may_repeat && !has_other_signal(context) {
        context::repeat(context, call.number, &call.arguments);
    }
    may_be_short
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
