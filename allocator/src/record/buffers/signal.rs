//! Shares `SIGSEGV` with the program.
//!
//! Our handler stays the kernel's. The program's action is kept in the table, where hooks on
//! `sigaction` and `signal` read and replace it, and it gets every signal that is not ours.

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::{mem, ptr};

use libc::{SIG_DFL, SIG_IGN, SIGSEGV, sighandler_t, siginfo_t};
use tapmalloc_reloc::Hook;

use super::Tracker;
use super::table::Table;
use crate::os::tls::thread_area;
use crate::os::{line, schedule, trap};

type Action = libc::sigaction;
type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

static SIGACTION: Hook = Hook::new(c"sigaction", sigaction as *const ());
static SIGNAL: Hook = Hook::new(c"signal", signal::<false> as *const ());
/// What `signal` compiles to in strict ISO C.
static SYSV_SIGNAL: Hook = Hook::new(c"__sysv_signal", signal::<true> as *const ());

// The table's count of openings at this thread's last fault that was not ours.
thread_area!(mod openings: Cell<u64>);

#[cold]
pub(super) fn install(tracker: &Tracker) {
    static HOOKS: [&Hook; 3] = [&SIGACTION, &SIGNAL, &SYSV_SIGNAL];
    // SAFETY: each replacement keeps its function's contract, and the recorder has pinned them.
    if let Err(error) = unsafe { tapmalloc_reloc::redirect(&HOOKS) } {
        return line::report(format_args!("TAPMALLOC_TRACK_READS is ignored: {error}"));
    }
    tracker.change(&mut |table, _| {
        // SAFETY: the action is writable.
        unsafe { real_sigaction(SIGSEGV, ptr::null(), &raw mut table.action) };
        table.catches_faults = true;
        table.stand_in();
    });
}

/// # Safety
/// As for libc's, and the hooks are in.
unsafe fn real_sigaction(number: c_int, new: *const Action, old: *mut Action) -> c_int {
    type Sigaction = unsafe extern "C" fn(c_int, *const Action, *mut Action) -> c_int;
    // SAFETY: the caller's promise.
    unsafe { mem::transmute::<*const (), Sigaction>(SIGACTION.original())(number, new, old) }
}

fn action(handler: sighandler_t, flags: c_int) -> Action {
    // SAFETY: zeros are an action with an empty mask.
    Action {
        sa_sigaction: handler,
        sa_flags: flags,
        ..unsafe { mem::zeroed() }
    }
}

impl Table {
    /// Has the kernel call our handler, on the stack that the program's would run on.
    fn stand_in(&self) {
        let kept = self.action.sa_flags & (libc::SA_ONSTACK | libc::SA_RESTART);
        let mut ours = action(on_fault as Handler as usize, libc::SA_SIGINFO | kept);
        // SAFETY: the handler takes what `SA_SIGINFO` gives. No other may start inside it, since
        // that would find `SIGSEGV` blocked.
        unsafe {
            libc::sigfillset(&raw mut ours.sa_mask);
            real_sigaction(SIGSEGV, &raw const ours, ptr::null_mut());
        }
    }
}

/// Returns the program's action and puts `new` in its place, if the table holds it.
#[inline(never)]
fn exchange(number: c_int, new: Option<Action>) -> Option<Action> {
    let mut old = None;
    let tracker = Tracker::get().filter(|_| number == SIGSEGV)?;
    tracker.locked(&mut |table, _| {
        // A child of `vfork` has its parent's table, and actions of its own.
        if table.catches_faults && table.process == schedule::process_id() {
            old = Some(table.action);
            if let Some(new) = new {
                table.action = new;
                table.stand_in();
            }
        }
    });
    old
}

unsafe extern "C" fn sigaction(number: c_int, new: *const Action, old: *mut Action) -> c_int {
    // SAFETY: the caller lends both, unless they are null.
    unsafe {
        let Some(previous) = exchange(number, new.as_ref().copied()) else {
            return real_sigaction(number, new, old);
        };
        if !old.is_null() {
            old.write(previous);
        }
    }
    0
}

unsafe extern "C" fn signal<const SYSV: bool>(
    number: c_int,
    handler: sighandler_t,
) -> sighandler_t {
    type Signal = unsafe extern "C" fn(c_int, sighandler_t) -> sighandler_t;
    let (hook, flags) = match SYSV {
        true => (&SYSV_SIGNAL, libc::SA_RESETHAND | libc::SA_NODEFER),
        false => (&SIGNAL, libc::SA_RESTART),
    };
    match exchange(number, Some(action(handler, flags))) {
        Some(previous) => previous.sa_sigaction,
        // SAFETY: the original is this function, and the caller answers for the arguments.
        None => unsafe { mem::transmute::<*const (), Signal>(hook.original())(number, handler) },
    }
}

unsafe extern "C" fn on_fault(_: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let Some(tracker) = Tracker::get() else {
        return;
    };
    // SAFETY: these are the kernel's arguments.
    let denied = unsafe { trap::denied(info, context) };
    let mut theirs = None;
    tracker.locked(&mut |table, spans| {
        // The buffer may have ended since the fault. If so, another try will succeed.
        let may_be_stale = |now| openings::with(|seen| seen.replace(now) != now);
        if !denied.is_some_and(|(address, needed)| {
            table.admit(spans, address, needed) || may_be_stale(table.openings)
        }) {
            theirs = Some(table.action);
            if table.action.sa_flags & libc::SA_RESETHAND != 0 {
                table.action.sa_sigaction = SIG_DFL;
            }
        }
    });
    if let Some(theirs) = &mut theirs {
        // SAFETY: these are the kernel's arguments.
        unsafe { forward(theirs, info, context) };
    }
}

/// Does what the kernel would have done with `theirs`.
///
/// # Safety
/// `info` and `context` are those of the running handler.
unsafe fn forward(theirs: &mut Action, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the caller's promise. A handler of one argument ignores the others, and the kernel
    // has only the first word of a mask.
    unsafe {
        let was_sent = (*info).si_code <= 0;
        match theirs.sa_sigaction {
            SIG_IGN if was_sent => {}
            SIG_DFL | SIG_IGN => {
                real_sigaction(SIGSEGV, &action(SIG_DFL, 0), ptr::null_mut());
                // A fault comes again by itself, and leaves a core that shows it.
                if was_sent {
                    trap::raise();
                }
            }
            handler => {
                let interrupted = &raw const (*context.cast::<libc::ucontext_t>()).uc_sigmask;
                let is_deferred = theirs.sa_flags & libc::SA_NODEFER == 0;
                let mask = &raw mut theirs.sa_mask;
                *mask.cast::<u64>() |=
                    *interrupted.cast::<u64>() | u64::from(is_deferred) << (SIGSEGV - 1);
                libc::pthread_sigmask(libc::SIG_SETMASK, mask, ptr::null_mut());
                mem::transmute::<sighandler_t, Handler>(handler)(SIGSEGV, info, context);
            }
        }
    }
}
