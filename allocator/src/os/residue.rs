//! Clears what finished calls have left behind, in which a leak check would find stale pointers.

use core::arch::asm;

/// The calls that deliver a block's event keep its address within this many bytes of stack.
const DEPTH: usize = 1024;

/// Clears the stack just below the caller's frame, and the scratch registers. Returns `kept`.
#[inline(always)]
pub(crate) fn clear(mut kept: usize) -> usize {
    // SAFETY: without `nostack`, nothing below the stack pointer is in use. It is moved first, so that
    // the stores are within the stack.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "xorps xmm0, xmm0; xorps xmm1, xmm1; xorps xmm2, xmm2; xorps xmm3, xmm3",
            "mov rcx, rsp",
            "sub rsp, {depth}",
            "2:",
            "movups [rsp], xmm0; movups [rsp + 16], xmm0; movups [rsp + 32], xmm0; movups [rsp + 48], xmm0",
            "add rsp, 64",
            "cmp rsp, rcx",
            "jne 2b",
            "xor ecx, ecx; xor edx, edx; xor esi, esi; xor edi, edi",
            "xor r8d, r8d; xor r9d, r9d; xor r10d, r10d; xor r11d, r11d",
            depth = const DEPTH,
            inout("rax") kept, clobber_abi("C"),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "mov x1, sp",
            "sub sp, sp, {depth}",
            "2:",
            "stp xzr, xzr, [sp], 16",
            "cmp sp, x1",
            "b.ne 2b",
            ".irp n,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17",
            "mov x\\n, 0",
            ".endr",
            depth = const DEPTH,
            inout("x0") kept, clobber_abi("C"),
        );
    }
    kept
}
