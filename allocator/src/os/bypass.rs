//! System calls that go round libc, and so round everyone's hooks.

use core::arch::asm;
use core::array;
use core::ffi::{c_int, c_long, c_void};
use core::mem::MaybeUninit;

/// Returns the result or a negative `errno`, and leaves `errno` alone. Registers beyond `arguments`
/// keep whatever they hold.
///
/// # Safety
/// The system call may be made with these arguments, and reads no others.
#[inline(always)]
pub(crate) unsafe fn system_call<const COUNT: usize>(
    number: c_long,
    arguments: [usize; COUNT],
) -> isize {
    let given = |index: usize| arguments.get(index).copied();
    let [a, b, c, d, e, f] =
        array::from_fn(|index| given(index).map_or(MaybeUninit::uninit(), MaybeUninit::new));
    let result;
    // SAFETY: this is the kernel's calling convention, and the arguments are valid for the call.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
            lateout("rcx") _, lateout("r11") _, options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "svc 0",
            in("x8") number, in("x0") a, lateout("x0") result,
            in("x1") b, in("x2") c, in("x3") d, in("x4") e, in("x5") f,
            options(nostack),
        );
    }
    result
}

/// `munmap` as some language runtimes do it. Returns 0 or a negative `errno`.
///
/// # Safety
/// As for `munmap`.
pub(crate) unsafe extern "C" fn unmap(address: *mut c_void, size: usize) -> c_int {
    // SAFETY: the caller gives the range up.
    unsafe { system_call(libc::SYS_munmap, [address.expose_provenance(), size]) as c_int }
}

/// Whether `function`, libc's for the system call `number` or a trampoline for it, still begins by
/// loading that number. Then it does nothing but make the call: no patch or breakpoint is on it.
/// Only x86-64's code is known.
///
/// # Safety
/// Eight bytes at `function` are readable.
#[inline(always)]
pub(crate) unsafe fn is_untouched(function: *const (), number: c_long) -> bool {
    const ENDBR64: u64 = 0xfa1e_0ff3;
    const MOV_TO_EAX: u64 = 0xb8;
    if cfg!(not(target_arch = "x86_64")) {
        return false;
    }
    // SAFETY: eight bytes at `function` are readable.
    let code = unsafe { function.cast::<u64>().read_unaligned() };
    let load = MOV_TO_EAX | number.cast_unsigned() << 8;
    code << 24 == load << 24 || code == ENDBR64 | load << 32
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn a_patch_or_a_breakpoint_is_noticed_behind_a_landing_pad_too() {
        let is_munmap = |parts: &[&[u8]]| {
            let code = [&parts.concat()[..], &[0x0f, 0x05, 0x48]].concat();
            // SAFETY: each has eight bytes or more.
            unsafe { is_untouched(code.as_ptr().cast(), libc::SYS_munmap) }
        };
        for pad in [&[][..], &[0xf3, 0x0f, 0x1e, 0xfa]] {
            assert!(is_munmap(&[pad, &[0xb8, 11, 0, 0, 0]]));
            for (first, second) in [(0xb8, 28), (0xe9, 11), (0xcc, 11)] {
                assert!(!is_munmap(&[pad, &[first, second, 0, 0, 0]]));
            }
        }
        assert!(!is_munmap(&[&[0xcc, 0x0f, 0x1e, 0xfa, 0xb8, 11, 0, 0, 0]]));
    }
}
