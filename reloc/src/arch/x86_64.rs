//! x86-64: relocation numbers, the look of a PLT stub, and the system call instruction.
#![allow(unsafe_code)]

use libc::Elf64_Phdr;

pub const ABSOLUTE: u32 = 1;
pub const GLOBAL_DATA: u32 = 6;
pub const JUMP_SLOT: u32 = 7;

/// `-z mark-plt` stores the place of a slot's PLT jump in its addend, which the loader does not add.
pub const SLOTS_IGNORE_ADDEND: bool = true;

/// Half of a jump's reach, which leaves the other half for the data of a moved instruction.
pub const REACH: usize = 1 << 30;

pub const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

/// Whether `code` leads to the lazy binder: it pushes an index, as a constant or from `r11`.
pub fn is_lazy_stub(code: [u8; 8]) -> bool {
    let code = code.strip_prefix(&ENDBR64).unwrap_or(&code);
    matches!(code, [0x68, ..] | [0x41, 0x53, ..])
}

/// Protection bits beyond read, write and execute that the loader gave an object's code.
pub fn extra_code_protection(_base: usize, _headers: &[Elf64_Phdr]) -> i32 {
    0
}

/// Replaces eight bytes of live code in one store.
///
/// # Safety
/// They are writable, lie in one cache line, and are valid code for a thread at any point in them.
pub unsafe fn store_code(address: usize, code: u64) {
    // SAFETY: the bytes are writable, and an exchange within a line is seen whole.
    unsafe {
        core::arch::asm!("xchg [{}], {}", in(reg) address, inout(reg) code => _, options(nostack));
    }
}

/// Asks an indirect function's resolver for its choice.
///
/// # Safety
/// `resolver` is such a resolver, in a relocated object.
pub unsafe fn call_resolver(resolver: usize) -> usize {
    // SAFETY: resolvers take no arguments here and return an address.
    unsafe { core::mem::transmute::<usize, extern "C" fn() -> usize>(resolver)() }
}

/// A value, never zero, that no other live thread has.
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: by the ABI, the first word of a thread's control block is its own address.
    unsafe { core::arch::asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, readonly)) };
    pointer
}

/// Makes a system call; a failure is a negative errno.
///
/// # Safety
/// That of the call.
pub unsafe fn system_call(number: i64, arguments: [usize; 6]) -> isize {
    let result;
    // SAFETY: the kernel changes only rax, rcx and r11; the caller vouches for what the call does.
    unsafe {
        core::arch::asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}
