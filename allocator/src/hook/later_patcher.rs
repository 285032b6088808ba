//! A patcher that comes after us, such as UCX in its `bistro` mode.
//!
//! It asks `dlsym` for libc's function, gets our hook, and patches that. It then believes that it
//! sees libc's internal calls, so those that arrive by our own patch are passed to it as well.

use core::cell::Cell;
use core::ptr;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tapmalloc_reloc::Hook;

use super::chain::swap_known;
use crate::hub::Known;
use crate::os::tls::thread_area;

/// How each of the hooks began before anyone could find it.
pub(super) struct Prologues<const COUNT: usize> {
    hooks: &'static [&'static Hook; COUNT],
    words: [AtomicU64; COUNT],
}

#[repr(align(8))]
struct Thread {
    /// Whether a call is with the patcher, which may send it back to libc's entry point.
    is_passing: Cell<bool>,
}

thread_area!(mod current: Thread);

/// It reaches past a landing pad.
fn first_word(hook: &Hook) -> u64 {
    // SAFETY: a replacement is readable code, longer than this.
    u64::from_ne_bytes(unsafe { hook.replacement().cast::<[u8; 8]>().read_volatile() })
}

impl<const COUNT: usize> Prologues<COUNT> {
    pub(super) const fn new(hooks: &'static [&'static Hook; COUNT]) -> Self {
        let words = [const { AtomicU64::new(0) }; COUNT];
        Self { hooks, words }
    }

    /// Only the first call counts, which comes before the hooks are redirected.
    pub(super) fn record(&self) {
        for (hook, word) in self.hooks.iter().zip(&self.words) {
            let _ = word.compare_exchange(0, first_word(hook), Relaxed, Relaxed);
        }
    }

    /// Runs `invoke` on the function that should get `call`, which came by `hook`'s entry point.
    pub(super) fn pass_on<T>(
        &self,
        hook: &Hook,
        call: Known,
        invoke: impl FnOnce(*const ()) -> T,
    ) -> T {
        let mut recorded = self.hooks.iter().zip(&self.words);
        let is_patched =
            recorded.any(|(it, word)| ptr::eq(*it, hook) && word.load(Relaxed) != first_word(hook));
        current::with(|thread| {
            if !is_patched || thread.is_passing.replace(true) {
                return invoke(hook.original());
            }
            let outer = swap_known(call);
            let result = invoke(hook.replacement());
            swap_known(outer);
            thread.is_passing.set(false);
            result
        })
    }
}
