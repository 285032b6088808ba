//! Choosing a mode, and putting the hooks in. They never come out again.
//!
//! There is no lock: installing waits for any `dlopen` under way, whose constructors may subscribe.
//! Threads that race each do the work, which comes to the same.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32};

use super::functions::{HOOKS, PROLOGUES};
use super::host::{self, Malloc};
use super::shortfall::{self, Failure, Step};
use crate::config::{self, Key};
use crate::event::Kind;
use crate::hub::{Mode, Status};
use crate::os::process::Environment;
use crate::os::{c_library, tls};

static MODE: AtomicU32 = AtomicU32::new(Mode::None as u32);
static LATER_LOADS: AtomicBool = AtomicBool::new(false);
/// The kinds for which a subscription installs nothing.
static EXTERNAL: AtomicU32 = AtomicU32::new(0);

static REDIRECTING: Step = Step::new();
static PATCHING: Step = Step::new();
static WRAPPING: Step = Step::new();

pub(crate) fn status() -> Status {
    let mode = match MODE.load(Acquire) {
        0 => Mode::None,
        1 => Mode::Reloc,
        _ => Mode::Patch,
    };
    // SAFETY: the reason is static, and the owner is never unloaded.
    unsafe { Status::new(mode, LATER_LOADS.load(Relaxed), shortfall::get()) }
}

/// Declares that the program emits `kinds` by hooks of its own, and no others.
pub(crate) fn set_external(kinds: Kind) {
    EXTERNAL.store(kinds.bits(), Relaxed);
}

/// Whether a subscriber to `kinds` needs the hooks.
pub(crate) fn are_needed_for(kinds: Kind) -> bool {
    let external = Kind::from_bits(EXTERNAL.load(Relaxed));
    kinds.without(external).intersects(Kind::HOOKED)
}

/// Installs the hooks in the mode that is asked for, or else in the best that works. Before that
/// counts as done, `wrap_malloc` puts in what the mode needs around a malloc that is not ours.
pub(crate) fn install(wrap_malloc: fn(Malloc, Mode) -> Result<(), Failure>) {
    // Where later loads are not covered, each call catches up with those since the last.
    if MODE.load(Acquire) != Mode::None as u32 && LATER_LOADS.load(Relaxed) {
        return;
    }
    let asked = asked_mode().unwrap_or(Mode::Patch);
    if asked == Mode::None {
        return shortfall::set(c"hooks are off: TAPMALLOC_MMAP_HOOK_MODE is none");
    }
    PROLOGUES.record();
    // SAFETY: each replacement keeps its function's contract, and is pinned first.
    let redirect = |()| unsafe { tapmalloc_reloc::redirect(&HOOKS) };
    let report = match tapmalloc_reloc::pin(install as *const ()).and_then(redirect) {
        Ok(report) => report,
        Err(error) => return REDIRECTING.fail("hooks are unavailable", error),
    };
    shortfall::clear();
    let malloc = host::malloc();
    let mode = if asked == Mode::Patch && patch() {
        Mode::Patch
    } else {
        Mode::Reloc
    };
    if let Err(error) = wrap_malloc(malloc, mode) {
        WRAPPING.fail("libc's malloc could not be wrapped", error);
    }
    // A patched entry point catches later loads whatever they are bound to.
    LATER_LOADS.store(report.later_loads || mode == Mode::Patch, Relaxed);
    MODE.fetch_max(mode as u32, Release);
}

/// Patches libc's entry points, on top of the slots: those keep calls from outside libc going
/// through wrappers and other hookers.
fn patch() -> bool {
    // A thread's first hook would have the loader allocate its storage, from inside that malloc.
    if c_library::ALLOCATES_TLS_LAZILY && !tls::is_static() && host::malloc() != Malloc::Tapmalloc {
        shortfall::set(
            c"patch mode fell back to reloc: under another malloc it needs the feature static-tls",
        );
        return false;
    }
    // SAFETY: as for the slots; and the hooks take no lock and allocate nothing.
    let result = unsafe { tapmalloc_reloc::patch(&HOOKS) };
    if let Err(error) = result {
        PATCHING.fail("patch mode fell back to reloc", error);
    }
    result.is_ok()
}

pub(crate) fn asked_mode() -> Option<Mode> {
    // Another library's constructor may subscribe before ours has run.
    config::load(Environment::current());
    Key::HookMode.get().map(|choice| match choice {
        0 => Mode::None,
        1 => Mode::Reloc,
        _ => Mode::Patch,
    })
}
