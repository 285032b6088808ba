//! Shares `SIGBUS` and `SIGSEGV` with the program.
//!
//! Once a signal is claimed, our handler stays the kernel's. The program's action is kept here,
//! where hooks on `sigaction` and `signal` read and replace it, and it gets every signal that is
//! not ours. The recorder and the guarded blocks both use this. It may call `os` and `sync`.

#![allow(unsafe_code)]

use core::cell::{Cell, UnsafeCell};
use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};
use core::{mem, ptr};

use libc::{SIG_DFL, SIG_IGN, sighandler_t, siginfo_t};
use tapmalloc_reloc::Hook;
use tapmalloc_trace::Position;

use crate::os::c_library::HAS_SYSV_SIGNAL;
use crate::os::tls::thread_area;
use crate::os::{errno, schedule, signals, trap};
use crate::sync::Turn;

type Action = libc::sigaction;
type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
type Sigaction = unsafe extern "C" fn(c_int, *const Action, *mut Action) -> c_int;
/// Takes a handler's last two arguments, and says whether it has dealt with the signal.
pub(crate) type Filter = unsafe fn(*mut siginfo_t, *mut c_void) -> bool;

static SIGACTION: Hook = Hook::new(c"sigaction", sigaction as *const ());
static SIGNAL: Hook = Hook::new(c"signal", signal::<false> as *const ());
/// What `signal` compiles to in strict ISO C.
static SYSV_SIGNAL: Hook = Hook::new(c"__sysv_signal", signal::<true> as *const ());
pub(crate) static HOOKS: [&Hook; 3] = [&SIGACTION, &SIGNAL, &SYSV_SIGNAL];

/// A handler that was set behind the hooks' back has saved ours, and may pass signals on to it. If
/// we then took over at the same address, the two would call each other for ever. It may also put the saved
/// one back. So there are several entry points, used in turn, each with its own copy of the program's action.
const ENTRIES: [Handler; 4] = [
    on_signal::<0>,
    on_signal::<1>,
    on_signal::<2>,
    on_signal::<3>,
];

/// One signal. Zeros are one that is not claimed.
pub(crate) struct Claim {
    /// The process whose actions these are. The child of a `vfork` has actions of its own.
    process: AtomicU32,
    /// A [`Filter`] or null, from `claim`.
    filter: AtomicPtr<()>,
    /// The same, from [`watch`].
    watcher: AtomicPtr<()>,
    /// The entry point that the kernel was last given, or 0.
    installed: AtomicUsize,
    turn: Turn,
    program: UnsafeCell<Versions>,
}

/// A change is written to the spare copy and takes effect in one store, so a `fork` on another
/// thread never copies half of it.
struct Versions {
    current: AtomicUsize,
    copies: [Program; 2],
}

#[derive(Clone, Copy)]
struct Program {
    /// The entry point that the kernel calls.
    entry: usize,
    actions: [Action; ENTRIES.len()],
}

// SAFETY: `program` is reached only by the holder of the turn.
unsafe impl Sync for Claim {}

// SAFETY: zeros are valid for each field.
static CLAIMS: [Claim; 2] = unsafe { mem::zeroed() };

impl Claim {
    fn of(number: c_int) -> Option<&'static Self> {
        match number {
            libc::SIGBUS => Some(&CLAIMS[0]),
            libc::SIGSEGV => Some(&CLAIMS[1]),
            _ => None,
        }
    }

    /// The signal's claim, if this process has made one.
    fn own(number: c_int) -> Option<&'static Self> {
        Self::of(number).filter(|claim| claim.process.load(Relaxed) == schedule::process_id())
    }

    fn make(&self, number: c_int, place: &AtomicPtr<()>, filter: Filter) {
        place.store(filter as *mut (), Relaxed);
        self.process.store(schedule::process_id(), Relaxed);
        reclaim(number);
    }

    fn locked<T>(&self, work: impl FnOnce(&mut Versions) -> T) -> T {
        // SAFETY: this thread holds the turn, and no signal handler can come between.
        signals::all_blocked(|| self.turn.take(|| work(unsafe { &mut *self.program.get() })))
    }
}

impl Versions {
    fn get(&self) -> Program {
        self.copies[self.current.load(Relaxed) % 2]
    }

    fn set(&mut self, program: Program) {
        let spare = (self.current.load(Relaxed) + 1) % 2;
        self.copies[spare] = program;
        self.current.store(spare, Release);
    }
}

impl Program {
    fn action(&mut self) -> &mut Action {
        &mut self.actions[self.entry % ENTRIES.len()]
    }

    /// Makes `found`, which the kernel has, the program's action. It may be one of our entries, put back.
    fn follow(&mut self, found: Action) {
        if let Some(entry) = ENTRIES
            .iter()
            .position(|&it| it as usize == found.sa_sigaction)
        {
            self.entry = entry;
            return;
        }
        let known = self
            .actions
            .iter()
            .position(|it| it.sa_sigaction == found.sa_sigaction);
        self.entry = known.unwrap_or((self.entry + 1) % ENTRIES.len());
        *self.action() = found;
    }

    /// Has the kernel call our handler, on the stack that the program's would run on. Returns its address.
    fn install(&mut self, number: c_int) -> usize {
        let flags = match self.action().sa_sigaction {
            SIG_DFL | SIG_IGN => libc::SA_RESTART,
            _ => self.action().sa_flags & (libc::SA_ONSTACK | libc::SA_RESTART),
        };
        let entry = ENTRIES[self.entry % ENTRIES.len()];
        let mut ours = action(entry as usize, libc::SA_SIGINFO | flags);
        // Another handler that started inside ours would find this signal blocked.
        // SAFETY: the set is writable, and the handler takes what `SA_SIGINFO` gives.
        unsafe {
            libc::sigfillset(&raw mut ours.sa_mask);
            real_sigaction(number, &raw const ours, ptr::null_mut());
        }
        entry as usize
    }
}

/// From now on `filter` sees `SIGBUS` or `SIGSEGV` before the program does.
///
/// # Safety
/// `filter` may be called with the arguments of any handler of that signal.
#[cfg(feature = "record")]
pub(crate) unsafe fn claim(number: c_int, filter: Filter) {
    Claim::of(number).inspect(|claim| claim.make(number, &claim.filter, filter));
}

/// From now on `watcher` sees what the program is about to, and says whether the fault is a bug. The
/// program's handler then still runs, but cannot have the instruction tried again.
///
/// # Safety
/// `watcher` may be called with the arguments of any handler of that signal.
pub(crate) unsafe fn watch(number: c_int, watcher: Filter) {
    Claim::of(number).inspect(|claim| claim.make(number, &claim.watcher, watcher));
}

/// Puts our handler back if the program has replaced it in a way that the hooks do not see.
pub(crate) fn reclaim(number: c_int) {
    let Some(claim) = Claim::of(number) else {
        return;
    };
    let changed = || {
        let mut found = action(SIG_DFL, 0);
        // SAFETY: the action is writable.
        let is_known = unsafe { real_sigaction(number, ptr::null(), &raw mut found) } == 0;
        let is_ours =
            found.sa_sigaction != SIG_DFL && found.sa_sigaction == claim.installed.load(Relaxed);
        (is_known && !is_ours).then_some(found)
    };
    if changed().and_then(|_| Claim::own(number)).is_some() {
        claim.locked(|versions| {
            if let Some(found) = changed() {
                let mut program = versions.get();
                program.follow(found);
                versions.set(program);
                claim.installed.store(program.install(number), Relaxed);
            }
        });
    }
}

/// Makes the parent's claims those of this process, which is its fork.
pub(crate) fn inherit() {
    for claim in CLAIMS.iter().filter(|it| it.process.load(Relaxed) != 0) {
        claim.process.store(schedule::process_id(), Relaxed);
    }
}

fn restore_default(number: c_int) {
    // SAFETY: the action is readable.
    unsafe { real_sigaction(number, &action(SIG_DFL, 0), ptr::null_mut()) };
}

/// # Safety
/// `new` is null or readable, and `old` null or writable.
unsafe fn real_sigaction(number: c_int, new: *const Action, old: *mut Action) -> c_int {
    // SAFETY: the original is libc's `sigaction`, or null in a static program, which has no hooks.
    unsafe {
        let original = mem::transmute::<*const (), Option<Sigaction>>(SIGACTION.original());
        original.unwrap_or(libc::sigaction)(number, new, old)
    }
}

fn action(handler: sighandler_t, flags: c_int) -> Action {
    // SAFETY: zeros are an action with an empty mask.
    Action {
        sa_sigaction: handler,
        sa_flags: flags,
        ..unsafe { mem::zeroed() }
    }
}

/// Returns the program's action and puts `new` in its place, if the signal is claimed.
#[inline(never)]
fn exchange(number: c_int, new: Option<Action>) -> Option<Action> {
    let claim = Claim::own(number)?;
    reclaim(number);
    Some(claim.locked(|versions| {
        let mut program = versions.get();
        let old = *program.action();
        if let Some(new) = new {
            *program.action() = new;
            versions.set(program);
            claim.installed.store(program.install(number), Relaxed);
        }
        old
    }))
}

// The hook whose call this thread is passing on to another library's wrapper, or null.
thread_area!(mod passing: Cell<*const Hook>);

/// Gives `call` the function to which `hook` passes calls on. That is a preloaded wrapper if there
/// is one, and libc's own when the wrapper comes back to us.
pub(crate) fn pass_on<T>(hook: &'static Hook, call: impl FnOnce(*const ()) -> T) -> T {
    passing::with(|passing| {
        if hook.previous() == hook.original() || ptr::eq(passing.get(), hook) {
            return call(hook.original());
        }
        let outer = passing.replace(hook);
        let result = call(hook.previous());
        passing.set(outer);
        result
    })
}

unsafe extern "C" fn sigaction(number: c_int, new: *const Action, old: *mut Action) -> c_int {
    // SAFETY: the caller lends both actions, unless they are null. The next function is a `sigaction`.
    unsafe {
        let Some(previous) = exchange(number, new.as_ref().copied()) else {
            return pass_on(&SIGACTION, |next| {
                mem::transmute::<*const (), Sigaction>(next)(number, new, old)
            });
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
        true if HAS_SYSV_SIGNAL => (&SYSV_SIGNAL, libc::SA_RESETHAND | libc::SA_NODEFER),
        true => (&SYSV_SIGNAL, libc::SA_RESTART),
        false => (&SIGNAL, libc::SA_RESTART),
    };
    match exchange(number, Some(action(handler, flags))) {
        Some(previous) => previous.sa_sigaction,
        // SAFETY: the next function is a `signal`, and gets the arguments that the program gave.
        None => pass_on(hook, |next| unsafe {
            mem::transmute::<*const (), Signal>(next)(number, handler)
        }),
    }
}

unsafe extern "C" fn on_signal<const ENTRY: usize>(
    number: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
) {
    // SAFETY: these are the kernel's arguments to a handler.
    unsafe { dispatch(ENTRY, number, info, context) }
}

/// # Safety
/// The last three arguments are those of the running handler.
#[inline(never)]
unsafe fn dispatch(entry: usize, number: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let Some(claim) = Claim::of(number) else {
        return;
    };
    // SAFETY: it is null, or a filter that was given for this signal.
    let ask = |filter: &AtomicPtr<()>| unsafe {
        let filter = mem::transmute::<*mut (), Option<Filter>>(filter.load(Relaxed));
        filter.is_some_and(|filter| errno::preserve(|| filter(info, context)))
    };
    if ask(&claim.filter) {
        return;
    }
    // SAFETY: the kernel gave a valid `ucontext_t`.
    let instruction = || Position::interrupted(unsafe { &*context.cast() }).address();
    let bug = ask(&claim.watcher).then(instruction);
    let theirs = claim.locked(|versions| {
        let mut program = versions.get();
        let action = &mut program.actions[entry % ENTRIES.len()];
        let theirs = *action;
        if action.sa_flags & libc::SA_RESETHAND != 0 {
            action.sa_sigaction = SIG_DFL;
            versions.set(program);
        }
        theirs
    });
    // SAFETY: the arguments are still those of the running handler.
    unsafe { forward(&theirs, number, info, context) };
    if bug == Some(instruction()) && theirs.sa_sigaction > SIG_IGN {
        // Blocked, the signal arrives as this handler returns, and a core shows the instruction.
        signals::change_mask(libc::SIG_BLOCK, !0);
        restore_default(number);
        trap::raise(number, true);
    }
}

/// Does what the kernel would have done with `theirs`.
///
/// # Safety
/// The last three arguments are those of the running handler.
unsafe fn forward(theirs: &Action, number: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel gave a valid `siginfo_t` and `ucontext_t`. A handler of one argument
    // ignores the others, and the kernel has only the first word of a mask.
    unsafe {
        let is_fault = trap::is_fault(&*info);
        match theirs.sa_sigaction {
            SIG_IGN if !is_fault => {}
            SIG_DFL | SIG_IGN => {
                restore_default(number);
                // A fault comes again by itself, and leaves a core that shows it.
                if !is_fault {
                    trap::raise(number, true);
                }
            }
            handler => {
                let interrupted = &raw const (*context.cast::<libc::ucontext_t>()).uc_sigmask;
                let mut mask =
                    *interrupted.cast::<u64>() | *(&raw const theirs.sa_mask).cast::<u64>();
                if theirs.sa_flags & libc::SA_NODEFER == 0 {
                    mask |= signals::only(number);
                }
                signals::change_mask(libc::SIG_SETMASK, mask);
                mem::transmute::<sighandler_t, Handler>(handler)(number, info, context);
            }
        }
    }
}
