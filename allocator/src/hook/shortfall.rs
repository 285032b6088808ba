//! Why the hooks do less than was asked, in words that C and other copies of the crate can read.

use core::ffi::{CStr, c_char};
use core::fmt::{self, Write};
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

use tapmalloc_reloc::{Error, Hook, is_bypassed};

use crate::os::line::Text;

/// Why hooks did not go in, or not everywhere.
pub(crate) enum Failure {
    Refused(Error),
    /// Some call of this function does not pass its hook.
    Bypassed(&'static CStr),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(error) => error.fmt(out),
            Self::Bypassed(name) => write!(
                out,
                "a loaded object reaches `{}` in a way that cannot be redirected; preload the \
                 library instead",
                name.to_str().unwrap_or_default()
            ),
        }
    }
}

/// Checks that no loaded object goes past `hooks`, which have been redirected.
pub(crate) fn confirm(hooks: &[&Hook]) -> Result<(), Failure> {
    let bypassed = hooks.iter().find(|hook| is_bypassed(hook.name()));
    bypassed.map_or(Ok(()), |hook| Err(Failure::Bypassed(hook.name())))
}

static REASON: AtomicPtr<c_char> = AtomicPtr::new(ptr::null_mut());

/// Null, or a string that stays as long as this object does.
pub(super) fn get() -> *const c_char {
    REASON.load(Acquire)
}

pub(super) fn set(reason: &'static CStr) {
    REASON.store(reason.as_ptr().cast_mut(), Release);
}

pub(super) fn clear() {
    REASON.store(ptr::null_mut(), Relaxed);
}

/// A step of installing. The words for its first failure are kept for good.
///
/// Only one thread writes them, and no other waits for it: a forked child might wait for ever.
pub(super) struct Step {
    is_claimed: AtomicBool,
    words: spin::Once<Text<256>>,
}

impl Step {
    pub(super) const fn new() -> Self {
        Self {
            is_claimed: AtomicBool::new(false),
            words: spin::Once::new(),
        }
    }

    pub(super) fn fail(&'static self, outcome: &str, error: impl fmt::Display) {
        if self.is_claimed.swap(true, Relaxed) && !self.words.is_completed() {
            return set(c"a step of installing the hooks failed, on two threads at once");
        }
        let text = self.words.call_once(|| {
            let mut text = Text::ending_in(0);
            // Writing to a `Text` cannot fail.
            let _ = write!(text, "{outcome}: {error}");
            text
        });
        set(CStr::from_bytes_until_nul(text.as_bytes()).unwrap_or_default());
    }
}
