//! Makes a failed write an error for this command, and hands the program the dispositions of
//! `SIGPIPE` and `SIGXFSZ` that the command was started with.
//!
//! Rust ignores `SIGPIPE` before `main` and sets it to the default before `exec`. That would let it
//! kill a service that its manager had shielded.

#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const SIGNALS: [libc::c_int; 2] = [libc::SIGPIPE, libc::SIGXFSZ];
static INHERITED: [AtomicUsize; 2] = [const { AtomicUsize::new(libc::SIG_DFL) }; 2];

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = remember;

extern "C" fn remember() {
    for (signal, inherited) in SIGNALS.into_iter().zip(&INHERITED) {
        // SAFETY: no handler is installed.
        inherited.store(unsafe { libc::signal(signal, libc::SIG_IGN) }, Relaxed);
    }
}

pub fn pass_on(command: &mut Command) {
    // SAFETY: the closure makes calls that are safe anywhere, with dispositions that `exec` left.
    unsafe {
        command.pre_exec(|| {
            for (signal, inherited) in SIGNALS.into_iter().zip(&INHERITED) {
                libc::signal(signal, inherited.load(Relaxed));
            }
            Ok(())
        })
    };
}
