//! Notices a seccomp filter that the program adds, under which any system call of a scan may be fatal.
//!
//! To ask the kernel later may be fatal too, so the calls that add one are hooked.

use core::ffi::{c_int, c_long};
use core::mem;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use tapmalloc_reloc::Hook;
use tapmalloc_trace::{Obstacle, Scan};

use super::findings;
use super::tracker::Tracker;
use crate::config::Key;
use crate::os::{errno, others};
use crate::record::descendants;
use crate::record::support::IS_SANDBOXED;

static PRCTL: Hook = Hook::new(c"prctl", prctl as *const ());

pub(super) fn watch() {
    static LISTENER: crate::hook::Listener = before_call;
    if !Key::Leaks.is_on() {
        crate::hook::ON_SECCOMP.publish(NonNull::from(&LISTENER));
        // SAFETY: the replacement keeps the function's contract, and is pinned.
        _ = unsafe { tapmalloc_reloc::redirect(&[&PRCTL]) };
    }
}

unsafe extern "C" fn prctl(option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int {
    type Prctl = unsafe extern "C" fn(c_int, ...) -> c_int;
    before_call(libc::SYS_prctl, [option as usize, a, b]);
    // SAFETY: the original is libc's `prctl`, and gets the program's arguments.
    unsafe { mem::transmute::<*const (), Prctl>(PRCTL.original())(option, a, b, c, d) }
}

fn before_call(number: c_long, [first, second, program]: [usize; 3]) {
    let adds_filter = match number {
        libc::SYS_prctl => {
            (first as c_int, second as u32) == (libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER)
        }
        _ => first as u32 == libc::SECCOMP_SET_MODE_FILTER,
    };
    // libseccomp passes no program to learn what the kernel offers.
    if adds_filter && program != 0 && !IS_SANDBOXED.load(Relaxed) {
        errno::preserve(|| note_filter(program));
    }
}

#[cold]
#[inline(never)]
fn note_filter(program: usize) {
    let command = Tracker::get().and_then(|tracker| Some((tracker, tracker.channel?)));
    if let Some((tracker, channel)) = command {
        if is_mild(program) == Some(true) {
            return;
        }
        // This is the last chance to tell the command.
        let scan = Scan {
            obstacle: Obstacle::Sandbox as u32,
            flags: Scan::AT_END,
            ..Scan::default()
        };
        tracker.enter();
        findings::send(channel, tracker, None, scan);
    }
    // A fork cannot say later that it has ended with no need of a trace.
    descendants::settle_fork();
    IS_SANDBOXED.store(true, Relaxed);
}

/// Whether the `sock_fprog` at `program` does no worse to any call than to have it fail.
fn is_mild(program: usize) -> Option<bool> {
    let mut head = [0; 2];
    others::read_words(program, &mut head).ok()?;
    for index in 0..usize::from(head[0] as u16) {
        let mut word = [0];
        others::read_words(head[1].wrapping_add(index * 8), &mut word).ok()?;
        let (code, value) = (u32::from(word[0] as u16), (word[0] >> 32) as u32);
        let is_mild = matches!(
            value & libc::SECCOMP_RET_ACTION_FULL,
            libc::SECCOMP_RET_ALLOW | libc::SECCOMP_RET_LOG | libc::SECCOMP_RET_ERRNO
        );
        if code & 7 == libc::BPF_RET && (code != libc::BPF_RET | libc::BPF_K || !is_mild) {
            return Some(false);
        }
    }
    Some(true)
}
