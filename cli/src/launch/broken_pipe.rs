//! Hands the program the disposition of `SIGPIPE` that this process was started with.
//!
//! Rust ignores the signal before `main` and sets it to the default before `exec`. That would let
//! it kill a service that its manager had shielded.

#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static INHERITED: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = remember;

extern "C" fn remember() {
    // SAFETY: no handler is installed.
    INHERITED.store(
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) },
        Relaxed,
    );
}

pub fn pass_on(command: &mut Command) {
    // SAFETY: the closure makes one call that is safe anywhere, with a disposition that `exec` left.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGPIPE, INHERITED.load(Relaxed));
            Ok(())
        })
    };
}
