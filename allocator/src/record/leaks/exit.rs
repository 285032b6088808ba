//! Notes where a thread calls `exit`, so that the last scan takes no frame of `exit` for a root.
//!
//! Those frames have unwritten slots and pushed scratch registers, where the address of the program's
//! latest block lingers. The hooks end in a jump, so they add no frame to the stacks of exit handlers.

use core::arch::naked_asm;
use core::ffi::c_int;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tapmalloc_reloc::Hook;

use super::context::{thread_pointer, with_stack_pointer};
use crate::os::residue;

/// The words that a hook has pushed below its caller's frame, with the registers that calls keep.
const PUSHED: usize = if cfg!(target_arch = "x86_64") { 9 } else { 22 };

/// The first thread to have called `exit`, and its stack pointer at its latest call.
static THREAD: AtomicUsize = AtomicUsize::new(0);
static STACK_POINTER: AtomicUsize = AtomicUsize::new(0);
/// Its registers at that call. They are roots here, as all globals are.
#[used]
static REGISTERS: [AtomicUsize; PUSHED] = [const { AtomicUsize::new(0) }; PUSHED];

/// Defines a hook that calls `$body`, clears the stack that this used, and jumps to what it returned.
macro_rules! hook {
    ($name:ident = $body:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name(_: c_int) {
            #[cfg(target_arch = "x86_64")]
            naked_asm!(
                "endbr64",
                "push rdi; call {body}; pop rdi",
                ".rept 32; push 0; .endr",
                "add rsp, 256",
                "jmp rax",
                body = sym $body,
            );
            #[cfg(target_arch = "aarch64")]
            naked_asm!(
                "hint 34",
                "stp x0, x30, [sp, -16]!",
                "bl {body}",
                "mov x16, x0",
                "ldp x0, x30, [sp], 16",
                ".rept 24; stp xzr, xzr, [sp, -16]!; .endr",
                "add sp, sp, 384",
                "br x16",
                body = sym $body,
            );
        }
    };
}

pub(super) static EXIT: Hook = Hook::new(c"exit", exit as *const ());
pub(super) static QUICK_EXIT: Hook = Hook::new(c"quick_exit", quick_exit as *const ()).optional();

hook!(exit = with_registers);
hook!(quick_exit = before_quick_exit);
with_stack_pointer!(fn with_registers(c_int) -> usize = before_exit);

unsafe extern "C" fn before_exit(_: c_int, pushed: usize) -> usize {
    let thread = thread_pointer();
    let first = THREAD.compare_exchange(0, thread, Relaxed, Relaxed);
    if first.is_ok() || first == Err(thread) {
        // SAFETY: the hook and `with_registers` have pushed that many words there.
        let words = unsafe { &*core::ptr::with_exposed_provenance::<[usize; PUSHED]>(pushed) };
        (REGISTERS.iter().zip(words)).for_each(|(to, &from)| to.store(from, Relaxed));
        STACK_POINTER.store(pushed + size_of_val(words), Relaxed);
    }
    residue::clear(EXIT.original().expose_provenance())
}

/// Its scan is made at `_exit`, which a handler may call too. So its frames are roots, and start clean.
extern "C" fn before_quick_exit() -> usize {
    residue::clear(QUICK_EXIT.original().expose_provenance())
}

/// Where the stack's roots begin, for an exit handler that has `stack_pointer`.
pub(super) fn caller_of(stack_pointer: usize) -> usize {
    match THREAD.load(Relaxed) == thread_pointer() {
        true => stack_pointer.max(STACK_POINTER.load(Relaxed)),
        false => stack_pointer,
    }
}
