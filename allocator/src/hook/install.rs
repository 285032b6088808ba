//! Choosing a mode, and putting the hooks in. They never come out again.
//!
//! There is no lock: installing waits for any `dlopen` under way, whose constructors may subscribe.
//! Threads that race each do the work, which comes to the same.

use core::ffi::{CStr, c_char};
use core::fmt::{self, Write};
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use tapmalloc_reloc::Error;

use super::functions::HOOKS;
use crate::config::{self, Key};
use crate::event::Kind;
use crate::os::process::Environment;

/// How other code's calls are caught.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u32)]
pub enum Mode {
    /// They are not. The heap still reports its own pages.
    None = 0,
    /// GOT slots, data relocations and libc's symbol table lead to the hooks.
    Reloc = 1,
    /// libc's entry points do too, which catches its internal calls.
    Patch = 2,
}

impl fmt::Display for Mode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::None => "none",
            Self::Reloc => "reloc",
            Self::Patch => "patch",
        })
    }
}

/// What is in, and why no more is.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Status {
    pub(crate) mode: Mode,
    /// Whether `dlsym` and objects loaded later reach the hooks.
    pub(crate) later_loads: bool,
    /// Null, or a static string: why `mode` is less than what was asked for, or is none.
    shortfall: *const c_char,
}

impl Status {
    pub(crate) fn shortfall(&self) -> Option<&'static CStr> {
        // SAFETY: it came from a `&'static CStr` in an object that is never unloaded.
        (!self.shortfall.is_null()).then(|| unsafe { CStr::from_ptr(self.shortfall) })
    }
}

static MODE: AtomicU32 = AtomicU32::new(Mode::None as u32);
static LATER_LOADS: AtomicBool = AtomicBool::new(false);
static SHORTFALL: AtomicPtr<c_char> = AtomicPtr::new(ptr::null_mut());
/// The kinds for which a subscription installs nothing.
static EXTERNAL: AtomicU32 = AtomicU32::new(0);

pub(crate) fn status() -> Status {
    Status {
        mode: match MODE.load(Acquire) {
            0 => Mode::None,
            1 => Mode::Reloc,
            _ => Mode::Patch,
        },
        later_loads: LATER_LOADS.load(Relaxed),
        shortfall: SHORTFALL.load(Acquire),
    }
}

/// Declares that the program emits `kinds` by hooks of its own, and no others.
pub(crate) fn set_external(kinds: Kind) {
    EXTERNAL.store(kinds.bits(), Relaxed);
}

/// Installs the hooks if a subscriber to `kinds` needs them.
pub(crate) fn install_for(kinds: Kind) {
    let external = Kind::from_bits(EXTERNAL.load(Relaxed));
    if kinds.without(external).intersects(Kind::HOOKED) {
        install();
    }
}

/// Installs the hooks in the mode that is asked for, or else in the best that works.
pub(crate) fn install() {
    // Where later loads are not covered, each call catches up with those since the last.
    if MODE.load(Acquire) != Mode::None as u32 && LATER_LOADS.load(Relaxed) {
        return;
    }
    match asked_mode() {
        Some(Mode::None) => fall_short(c"hooks are off: TAPMALLOC_MMAP_HOOK_MODE is none"),
        Some(Mode::Reloc) | None => relocate(),
        Some(Mode::Patch) => {
            relocate();
            if status().mode == Mode::Reloc {
                fall_short(c"patch mode is not available, so reloc mode is in use");
            }
        }
    }
}

fn asked_mode() -> Option<Mode> {
    // Another library's constructor may subscribe before ours has run.
    config::load(Environment::current());
    Key::HookMode.get().map(|choice| match choice {
        0 => Mode::None,
        1 => Mode::Reloc,
        _ => Mode::Patch,
    })
}

fn relocate() {
    // SAFETY: each replacement keeps its function's contract, and is pinned first.
    let redirect = |()| unsafe { tapmalloc_reloc::redirect(&HOOKS) };
    match tapmalloc_reloc::pin(relocate as *const ()).and_then(redirect) {
        Ok(report) => {
            SHORTFALL.store(ptr::null_mut(), Relaxed);
            LATER_LOADS.store(report.later_loads, Relaxed);
            MODE.fetch_max(Mode::Reloc as u32, Release);
        }
        Err(error) => fall_short(describe(error)),
    }
}

fn fall_short(reason: &'static CStr) {
    SHORTFALL.store(reason.as_ptr().cast_mut(), Release);
}

/// The first failure in words, which C and other copies of the crate can read.
fn describe(error: Error) -> &'static CStr {
    struct Text([u8; 256], usize);

    impl Write for Text {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            for (place, byte) in self.0[..255].iter_mut().skip(self.1).zip(text.bytes()) {
                *place = byte;
                self.1 += 1;
            }
            Ok(())
        }
    }

    static FIRST: spin::Once<Text> = spin::Once::new();
    let text = FIRST.call_once(|| {
        let mut text = Text([0; 256], 0);
        // Writing to a `Text` cannot fail.
        let _ = write!(text, "hooks are unavailable: {error}");
        text
    });
    CStr::from_bytes_until_nul(&text.0).unwrap_or_default()
}
