//! Runs code on a stack of its own, for when the caller's may have a few hundred bytes left.

use core::arch::asm;

use super::raw;

/// Runs `work` on a new stack of `size` bytes, which is whole pages. False if there is no memory.
///
/// # Safety
/// All signals are blocked: the kernel would take the caller's alternate stack, if it is on one, to
/// be free. `work` needs less than `size`.
pub(crate) unsafe fn on_new(size: usize, mut work: &mut dyn FnMut()) -> bool {
    unsafe extern "C" fn enter(work: *mut &mut dyn FnMut()) {
        // SAFETY: this is the address of `work`, whose frame is still there.
        unsafe { (*work)() }
    }
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK;
    let Ok(bottom) = raw::map(size, flags, -1, 0).map(|it| it.expose_provenance().get()) else {
        return false;
    };
    // SAFETY: the new stack is aligned, and the old pointer waits in a register that calls keep.
    // Nothing uses the mapping afterwards.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "xchg r12, rsp",
            "call {enter}",
            "mov rsp, r12",
            enter = sym enter,
            in("rdi") &raw mut work, inout("r12") bottom + size => _, clobber_abi("C"),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "mov x20, sp",
            "mov sp, x1",
            "bl {enter}",
            "mov sp, x20",
            enter = sym enter,
            in("x0") &raw mut work, in("x1") bottom + size, out("x20") _, clobber_abi("C"),
        );
        raw::unmap(bottom, size);
    }
    true
}
