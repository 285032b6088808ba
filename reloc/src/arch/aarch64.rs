//! aarch64: relocation numbers, the look of a PLT stub, BTI, and the system call instruction.
#![allow(unsafe_code)]

use libc::Elf64_Phdr;

pub const ABSOLUTE: u32 = 257;
pub const GLOBAL_DATA: u32 = 1025;
pub const JUMP_SLOT: u32 = 1026;

pub const SLOTS_IGNORE_ADDEND: bool = false;

/// A branch's reach, less a page of the largest size.
pub const REACH: usize = (1 << 27) - (1 << 17);

pub const BTI_C: u32 = 0xd503_245f;

/// Whether `code` leads to the lazy binder: the head of a PLT saves `x16` and `x30`.
pub fn is_lazy_stub(code: [u8; 8]) -> bool {
    const SAVE_X16_X30: u32 = 0xa9bf_7bf0;
    let words = u64::from_le_bytes(code);
    matches!(
        (words as u32, (words >> 32) as u32),
        (SAVE_X16_X30, _) | (BTI_C, SAVE_X16_X30)
    )
}

/// Protection bits beyond read, write and execute that the loader gave an object's code.
pub fn extra_code_protection(base: usize, headers: &[Elf64_Phdr]) -> i32 {
    const PT_GNU_PROPERTY: u32 = 0x6474_e553;
    const FEATURE_1_AND: u32 = 0xc000_0000;
    const HWCAP2_BTI: u64 = 1 << 17;
    const PROT_BTI: i32 = 0x10;
    const NOTE_HEADER_WORDS: usize = 4;

    // SAFETY: the call reads a table that the loader filled at start.
    let enforced = unsafe { libc::getauxval(libc::AT_HWCAP2) } & HWCAP2_BTI != 0;
    let note = headers.iter().find(|it| it.p_type == PT_GNU_PROPERTY);
    let Some(note) = note.filter(|_| enforced) else {
        return 0;
    };
    let start = base.wrapping_add(note.p_vaddr as usize) as *const u32;
    // SAFETY: the note lies in a loaded segment, aligned to eight.
    let words = unsafe { core::slice::from_raw_parts(start, note.p_memsz as usize / 4) };
    let mut rest = words.get(NOTE_HEADER_WORDS..);
    while let Some([kind, size, data @ ..]) = rest {
        if *kind == FEATURE_1_AND && data.first().is_some_and(|bits| bits & 1 != 0) {
            return PROT_BTI;
        }
        rest = data.get((*size as usize).div_ceil(8) * 2..);
    }
    0
}

/// Asks an indirect function's resolver for its choice.
///
/// # Safety
/// `resolver` is such a resolver, in a relocated object.
pub unsafe fn call_resolver(resolver: usize) -> usize {
    const SECOND_ARGUMENT_IS_VALID: u64 = 1 << 62;
    type Resolver = extern "C" fn(u64, &[u64; 3]) -> usize;
    // SAFETY: these are the arguments that the loader passes: the capabilities, and a record of
    // its own size and both words of them.
    unsafe {
        let [first, second] = [libc::AT_HWCAP, libc::AT_HWCAP2].map(|key| libc::getauxval(key));
        let resolver = core::mem::transmute::<usize, Resolver>(resolver);
        resolver(first | SECOND_ARGUMENT_IS_VALID, &[24, first, second])
    }
}

/// A value, never zero, that no other live thread has.
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: this reads a register.
    unsafe { core::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, nomem)) };
    pointer
}

/// Makes a system call; a failure is a negative errno.
///
/// # Safety
/// That of the call.
pub unsafe fn system_call(number: i64, arguments: [usize; 6]) -> isize {
    let result;
    // SAFETY: the kernel changes only x0; the caller vouches for what the call does.
    unsafe {
        core::arch::asm!(
            "svc 0",
            in("x8") number,
            inlateout("x0") arguments[0] => result,
            in("x1") arguments[1], in("x2") arguments[2], in("x3") arguments[3],
            in("x4") arguments[4], in("x5") arguments[5],
            options(nostack),
        );
    }
    result
}
