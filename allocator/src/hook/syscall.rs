//! `syscall`, through which any system call may come.
//!
//! Some, such as `vfork` and `rt_sigreturn`, cannot have a frame of ours above them. So the hook
//! asks where a call should go, and jumps there with the caller's registers and stack as they were.

use core::arch::naked_asm;
use core::ffi::c_long;
use core::mem;

use tapmalloc_reloc::Hook;

use super::call::Arguments;
use super::chain::Function;
use super::observe::observe;
use super::process_madvise;
use crate::event::Kind;
use crate::hub::Known;
use crate::os::{errno, others};
use crate::sync::Slot;

/// Takes a call's number and its first arguments.
pub(crate) type Listener = fn(c_long, [usize; 3]);
/// Hears of each call that may add a seccomp filter, before it is made.
pub(crate) static ON_SECCOMP: Slot<Listener> = Slot::empty();

pub(super) static SYSCALL: Function = Function {
    hook: Hook::new(c"syscall", entry::<false> as *const ()).at_entry(entry::<true> as *const ()),
    number: 31,
};

#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn entry<const AT_ENTRY: bool>() {
    naked_asm!(
        ".cfi_startproc",
        "endbr64",
        "sub rsp, 56",
        ".cfi_adjust_cfa_offset 56",
        "mov [rsp], rdi", "mov [rsp + 8], rsi", "mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx", "mov [rsp + 32], r8", "mov [rsp + 40], r9",
        "call {route}",
        "mov r11, rax",
        "mov rdi, [rsp]", "mov rsi, [rsp + 8]", "mov rdx, [rsp + 16]",
        "mov rcx, [rsp + 24]", "mov r8, [rsp + 32]", "mov r9, [rsp + 40]",
        "add rsp, 56",
        ".cfi_adjust_cfa_offset -56",
        // A variadic function is told how many vector registers hold arguments.
        "xor eax, eax",
        "jmp r11",
        ".cfi_endproc",
        route = sym route::<AT_ENTRY>,
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
unsafe extern "C" fn entry<const AT_ENTRY: bool>() {
    naked_asm!(
        ".cfi_startproc",
        "hint #34", // bti c
        "stp x0, x1, [sp, #-80]!",
        ".cfi_adjust_cfa_offset 80",
        "stp x2, x3, [sp, #16]", "stp x4, x5, [sp, #32]", "stp x6, x7, [sp, #48]",
        "str x30, [sp, #64]",
        ".cfi_offset x30, -16",
        "bl {route}",
        "mov x16, x0",
        "ldr x30, [sp, #64]",
        ".cfi_restore x30",
        "ldp x2, x3, [sp, #16]", "ldp x4, x5, [sp, #32]", "ldp x6, x7, [sp, #48]",
        "ldp x0, x1, [sp], #80",
        ".cfi_adjust_cfa_offset -80",
        "br x16",
        ".cfi_endproc",
        route = sym route::<AT_ENTRY>,
    )
}

extern "C" fn route<const AT_ENTRY: bool>(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
) -> *const () {
    if matches!(number, libc::SYS_seccomp | libc::SYS_prctl)
        && let Some(listener) = ON_SECCOMP.get()
    {
        // SAFETY: what is published there is a static.
        (unsafe { listener.read() })(number, [a, b, c]);
    }
    let is_ours = kind_of(number).is_some() || number == libc::SYS_process_madvise;
    match is_ours || (!AT_ENTRY && SYSCALL.has_neighbour()) {
        true => handle::<AT_ENTRY> as *const (),
        false => SYSCALL.onward::<AT_ENTRY>(SYSCALL.hook.previous()),
    }
}

fn kind_of(number: c_long) -> Option<Kind> {
    Some(match number {
        libc::SYS_mmap => Kind::MMAP,
        libc::SYS_munmap => Kind::MUNMAP,
        libc::SYS_mremap => Kind::MREMAP,
        libc::SYS_madvise => Kind::MADVISE,
        libc::SYS_shmat => Kind::SHMAT,
        libc::SYS_shmdt => Kind::SHMDT,
        libc::SYS_brk => Kind::BRK,
        _ => return None,
    })
}

unsafe extern "C" fn handle<const AT_ENTRY: bool>(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> isize {
    let invoke = |target: *const (), [a, b, c, d, e, f]: Arguments| {
        type Syscall = unsafe extern "C" fn(c_long, ...) -> isize;
        let target = SYSCALL.onward::<AT_ENTRY>(target);
        // SAFETY: the target is a `syscall`, and the caller answers for the arguments.
        unsafe { mem::transmute::<*const (), Syscall>(target)(number, a, b, c, d, e, f) }
    };
    let arguments = [a, b, c, d, e, f];
    let unchanged = |target| invoke(target, arguments);
    match kind_of(number) {
        Some(Kind::BRK) if a != 0 => raw_brk(arguments, invoke),
        Some(kind) if kind != Kind::BRK => observe(&SYSCALL, kind, arguments, invoke),
        _ if number == libc::SYS_process_madvise => {
            process_madvise::observe(&SYSCALL, arguments, unchanged)
        }
        _ => SYSCALL.pass_on(Known::new(Kind::NONE, 0, 0), unchanged),
    }
}

/// The kernel answers with the break, moved or not. Handlers get the outcome as libc's `brk` has it.
fn raw_brk(arguments: Arguments, invoke: impl Fn(*const (), Arguments) -> isize) -> isize {
    errno::preserve(|| {
        observe(&SYSCALL, Kind::BRK, arguments, |target, arguments| {
            let moved = invoke(target, arguments).cast_unsigned() == arguments[0];
            errno::set(libc::ENOMEM);
            if moved { 0 } else { -1 }
        })
    });
    others::kernel_break().cast_signed()
}
