//! Turns a fault in the pool into a report.
//!
//! The signal then goes where it would have gone without us: to the program's handler, which may be a
//! crash reporter, or to the default action, which leaves a core at the faulty instruction.
//!
//! A handler may also go on elsewhere, as the JVM's does when it probes whether an address is readable.
//! Nothing tells that beforehand. So each instruction is reported once.

use core::ffi::c_void;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use libc::SIGSEGV;

use super::pool::Pool;
use crate::actions;
use crate::crash::{self, Position};
use crate::os::{schedule, trap};

static IS_CLAIMED: AtomicBool = AtomicBool::new(false);
/// The addresses of instructions that have been reported, each at its remainder.
static REPORTED: [AtomicU64; 31] = [const { AtomicU64::new(0) }; 31];

/// Shares the signal with the program. For a constructor.
pub(super) fn install() {
    extern "C" fn nothing() {}
    extern "C" fn in_child() {
        actions::inherit();
    }
    schedule::at_fork(nothing, nothing, in_child);
    // Without hooks, as in a static program, our handler is there for the program to see. Rust's
    // runtime would then install none, so ours waits for the first guarded block.
    // SAFETY: each replacement keeps its function's contract, and the heap has pinned them.
    if unsafe { tapmalloc_reloc::redirect(&actions::HOOKS) }.is_ok() {
        renew();
    }
}

/// Makes sure that the kernel has our handler, even if the program has gone round the hooks.
pub(super) fn renew() {
    if IS_CLAIMED.load(Relaxed) || IS_CLAIMED.swap(true, Relaxed) {
        return actions::reclaim(SIGSEGV);
    }
    // SAFETY: the watcher takes any `SIGSEGV`.
    unsafe { actions::watch(SIGSEGV, on_fault) };
}

/// Whether the fault is a misuse of a guarded block.
///
/// # Safety
/// The arguments are those that the kernel gave to a handler of `SIGSEGV`.
unsafe fn on_fault(info: *mut libc::siginfo_t, context: *mut c_void) -> bool {
    // SAFETY: these are the kernel's arguments, and a fault has an address.
    let (address, access, position) = unsafe {
        if !trap::is_fault(&*info) {
            return false;
        }
        let access = trap::denied(info, context).map(|(_, access)| access);
        (
            (*info).si_addr().addr(),
            access,
            Position::interrupted(&*context.cast()),
        )
    };
    let Some(slot) = Pool::get().and_then(|pool| pool.nearest(address)) else {
        return false;
    };
    let fault = match slot.is_live() {
        false => "use after free",
        // Whoever closed a live block's own pages has a use for the fault.
        true if slot.pages().contains(&address) => return false,
        true if address < slot.block().start => "underflow before the start of a block",
        true => "overflow past the end of a block",
    };
    let access = match access {
        Some(libc::PROT_READ) => ", by a read",
        Some(libc::PROT_WRITE) => ", by a write",
        _ => "",
    };
    let reported = &REPORTED[position.address() as usize % REPORTED.len()];
    if reported.load(Relaxed) != position.address() {
        crash::report(format_args!("{fault}{access}"), address, position);
        // Only now, or another thread could end the process from here before the report is out.
        reported.store(position.address(), Relaxed);
    }
    true
}
