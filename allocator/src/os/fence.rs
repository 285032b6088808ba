//! A memory fence on every core that runs this process, paid for by the one thread that asks.
//!
//! `membarrier` is made for this, but a seccomp filter that was written for glibc's malloc kills the
//! process for calling it, and nothing tells whether there is such a filter. So this uses only calls
//! that glibc's malloc makes too, in two ways that each suffice on most machines:
//!
//! - Write-protecting a page makes the kernel interrupt each core that runs the process, to flush its
//!   TLB. An interrupt is a full fence.
//! - Arm and newer AMD processors flush TLBs without an interrupt. There the thread then sleeps
//!   far longer than a core takes to drain its store buffer. Elsewhere it spins for about that long,
//!   in case it is being emulated on such a processor.

use core::ptr;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU8, fence};
use core::time::Duration;

use super::memory::page_size;
use super::{bypass, futex};

/// Stores drain within microseconds.
const WAIT: Duration = Duration::from_micros(500);
const SPINS: usize = 500;
const LARGEST_PAGE: usize = 64 << 10;

/// Room for a whole page that nothing else uses.
static SCRATCH: [AtomicU8; 2 * LARGEST_PAGE] = [const { AtomicU8::new(0) }; _];

/// Acts as a full fence at some point of each other thread. False if the kernel refuses.
///
/// # Safety
/// No other thread is in this function.
#[must_use]
pub(crate) unsafe fn heavy_fence() -> bool {
    let size = page_size().min(LARGEST_PAGE);
    let skipped = ptr::from_ref(&SCRATCH).addr().wrapping_neg() & (size - 1);
    let page = &SCRATCH[skipped % LARGEST_PAGE];
    let protect = |protection: libc::c_int| {
        let arguments = [ptr::from_ref(page).addr(), size, protection as usize];
        // SAFETY: only this function touches the page, and only while it is writable.
        unsafe { bypass::system_call(libc::SYS_mprotect, arguments) == 0 }
    };
    // The page stays protected in between, so that a refusal cannot make the write fault.
    if !protect(libc::PROT_READ | libc::PROT_WRITE) {
        return false;
    }
    // The kernel flushes nothing for a page that was never written.
    page.store(1, Relaxed);
    fence(SeqCst);
    let is_fenced =
        protect(libc::PROT_READ) && (flushes_by_interrupt() || futex::sleep(WAIT).is_ok());
    (0..SPINS).for_each(|_| core::hint::spin_loop());
    fence(SeqCst);
    is_fenced
}

/// True on x86-64, but for processors that have `INVLPGB`.
fn flushes_by_interrupt() -> bool {
    // Asking is slow in a virtual machine.
    #[cfg(target_arch = "x86_64")]
    {
        static ANSWER: AtomicU8 = AtomicU8::new(0);
        if ANSWER.load(Relaxed) == 0 {
            let has_invlpgb = core::arch::x86_64::__cpuid(0x8000_0008).ebx & 1 << 3 != 0;
            ANSWER.store(1 + u8::from(has_invlpgb), Relaxed);
        }
        ANSWER.load(Relaxed) == 1
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}
