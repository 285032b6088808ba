//! A fault made on purpose, to learn whether this kernel says what caused one. gVisor does not.

use core::ffi::c_void;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use crate::os::{memory, raw, signals, trap};

/// The page that is being tried, or 0.
static PAGE: AtomicUsize = AtomicUsize::new(0);
static WAS_EXPLAINED: AtomicBool = AtomicBool::new(false);

/// Whether a read of a closed page is reported as that.
///
/// # Safety
/// The handler of `SIGSEGV` calls [`on_fault`], and no other thread is in here.
pub(super) unsafe fn faults_are_explained() -> bool {
    let length = memory::page_size();
    let Ok(page) = raw::map(length, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0) else {
        return false;
    };
    let address = page.addr().get();
    PAGE.store(address, SeqCst);
    let mask = signals::change_mask(libc::SIG_UNBLOCK, signals::only(libc::SIGSEGV));
    // SAFETY: the page is ours alone, and `on_fault` opens it.
    unsafe {
        trap::protect(address..address + length, libc::PROT_NONE);
        page.read_volatile();
        PAGE.store(0, SeqCst);
        raw::unmap(address, length);
    }
    signals::change_mask(libc::SIG_SETMASK, mask);
    WAS_EXPLAINED.load(SeqCst)
}

/// Whether this was the trial's fault, whose page is then open.
///
/// # Safety
/// The arguments are those that the kernel gave to a handler of `SIGSEGV`.
pub(super) unsafe fn on_fault(info: *mut libc::siginfo_t, context: *mut c_void) -> bool {
    let page = PAGE.load(SeqCst);
    // SAFETY: these are the kernel's arguments, a fault has an address, and the page is ours.
    unsafe {
        if page == 0 || !trap::is_fault(&*info) || (*info).si_addr().addr() != page {
            return false;
        }
        WAS_EXPLAINED.store(trap::denied(info, context).is_some(), SeqCst);
        trap::protect(page..page + memory::page_size(), libc::PROT_READ)
    }
}
