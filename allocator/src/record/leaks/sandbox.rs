//! Notices a seccomp filter that the program adds, under which any system call of a scan may be fatal.
//!
//! To ask the kernel later may be fatal too, so the calls that add one are hooked.

use core::ffi::{c_int, c_long};
use core::mem;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use tapmalloc_reloc::Hook;
use tapmalloc_trace::{Obstacle, Scan};

use super::filter::Filter;
use super::findings;
use super::tracker::Tracker;
use crate::config::Key;
use crate::os::errno;
use crate::record::descendants;
use crate::record::support::{IS_SANDBOXED, MUST_NOT_OPEN};

static PRCTL: Hook = Hook::new(c"prctl", prctl as *const ());

pub(super) fn watch() {
    static LISTENER: crate::hook::Listener = before_call;
    crate::hook::ON_SECCOMP.publish(NonNull::from(&LISTENER));
    // SAFETY: the replacement keeps the function's contract, and is pinned.
    _ = unsafe { tapmalloc_reloc::redirect(&[&PRCTL]) };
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
    if adds_filter && program != 0 {
        errno::preserve(|| note_filter(program));
    }
}

#[cold]
#[inline(never)]
fn note_filter(program: usize) {
    let filter = Filter::at(program);
    let spares = |number| filter.as_ref().is_some_and(|it| it.spares(number));
    if !(spares(libc::SYS_openat) && spares(libc::SYS_pread64)) {
        MUST_NOT_OPEN.store(true, Relaxed);
    }
    if Key::Leaks.is_on() || IS_SANDBOXED.load(Relaxed) {
        return;
    }
    let command = Tracker::get().and_then(|tracker| Some((tracker, tracker.channel?)));
    if let Some((tracker, channel)) = command {
        if filter.is_some_and(|it| it.spares_all()) {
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
