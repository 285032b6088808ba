//! Uses descriptors where the program can neither notice them nor replace them.
//!
//! `open` takes the lowest free number, which another thread may be counting on. And between our
//! check of a descriptor and our use of it, another thread may close it and open a file of its own
//! on that number. In a process with one thread, blocking signals rules both out. In any other, the
//! work is done by a short-lived thread that has a descriptor table of its own.

use core::arch::asm;
use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicU32;

use super::{process, raw, signals, threads};

/// The descriptor table in which some work finds itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Table {
    /// The program's, and none of the program's code can run meanwhile.
    Exclusive,
    /// One that ends with the work. Standard error is not in it.
    Private,
    /// The program's, while its other threads run: the kernel has refused us a thread.
    Shared,
}

/// Those of `pthread_create`, which is what seccomp filters, emulators and valgrind accept.
const THREAD: c_int = libc::CLONE_VM
    | libc::CLONE_FS
    | libc::CLONE_FILES
    | libc::CLONE_SIGHAND
    | libc::CLONE_THREAD
    | libc::CLONE_SYSVSEM
    | libc::CLONE_SETTLS
    | libc::CLONE_PARENT_SETTID
    | libc::CLONE_CHILD_CLEARTID;

/// Runs `work` with all signals blocked. Of the program's descriptors it may use only `keep`.
///
/// `work` makes [`raw`] calls only, raises no event, and closes what it opens.
pub(crate) fn run<T>(keep: Option<c_int>, mut work: impl FnMut(Table) -> T) -> T {
    let mut result = None;
    signals::all_blocked(|| {
        if process::is_single_threaded() || threads::is_alone() {
            return work(Table::Exclusive);
        }
        in_private_table(keep, &mut || result = Some(work(Table::Private)));
        result.unwrap_or_else(|| work(Table::Shared))
    })
}

/// Runs `work` unless the kernel refuses. Signals are blocked.
#[inline(never)]
fn in_private_table(keep: Option<c_int>, work: &mut dyn FnMut()) {
    // A new table holds the program's files open until they are dropped from it. `close_range`
    // copies the fewest, so a thread that starts with a copy of all is the last resort.
    for flags in [THREAD, THREAD & !libc::CLONE_FILES] {
        let mut is_private = flags != THREAD;
        let mut body = || {
            is_private = is_private || leave_table(keep);
            if is_private {
                work();
            }
        };
        // SAFETY: `run` has blocked all signals.
        if !unsafe { on_new_thread(flags, &mut body) } || is_private {
            return;
        }
    }
}

/// Gives the calling thread a table of its own, with no more than `keep` in it if the kernel can.
fn leave_table(keep: Option<c_int>) -> bool {
    let kept = keep.and_then(|number| usize::try_from(number).ok());
    let (first, last) = (kept.map_or(0, |number| number + 1), u32::MAX as usize);
    let unshare = libc::CLOSE_RANGE_UNSHARE as usize;
    // SAFETY: the calls take no pointer, and close only the copies that the first one makes.
    unsafe {
        if raw::call(libc::SYS_close_range, [first, last, unshare]).is_err() {
            return raw::call(libc::SYS_unshare, [libc::CLONE_FILES as usize]).is_ok();
        }
        if let Some(number @ 1..) = kept {
            _ = raw::call(libc::SYS_close_range, [0, number - 1]);
        }
    }
    true
}

/// Runs `work` on a new thread, and waits for that to end. False if it could not be started.
///
/// As after `vfork`, the new thread borrows the caller's stack and thread-local storage, while the
/// caller waits without touching either.
///
/// # Safety
/// All signals are blocked, since a handler would use that stack too. `flags` are [`THREAD`], with
/// or without `CLONE_FILES`.
unsafe fn on_new_thread(flags: c_int, mut work: &mut dyn FnMut()) -> bool {
    unsafe extern "C" fn enter(work: *mut c_void) {
        // SAFETY: this is the address of `work`, whose owner waits until the thread has ended.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() }
    }
    // The kernel writes the thread's id here, and 0 when the thread has ended.
    let running = AtomicU32::new(0);
    let id: isize;
    // SAFETY: the new thread never leaves this block, and uses only stack that is free. The caller
    // stays in registers until `running` is 0, and so sees all that the thread wrote.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "lea rsi, [rsp - 256]",
            "mov r8, qword ptr fs:[0]",
            "mov rdx, r12",
            "mov r10, r12",
            "mov eax, {clone}",
            "syscall",
            "mov r9, rax",
            "test rax, rax",
            "js 3f",
            "jnz 2f",
            "mov rdi, r13",
            "call {enter}",
            "xor edi, edi",
            "mov eax, {exit}",
            "syscall",
            "ud2",
            "2:",
            "mov edx, dword ptr [r12]",
            "test edx, edx",
            "jz 3f",
            "mov rdi, r12",
            "mov esi, {wait}",
            "xor r10d, r10d",
            "mov eax, {futex}",
            "syscall",
            "jmp 2b",
            "3:",
            clone = const libc::SYS_clone,
            exit = const libc::SYS_exit,
            futex = const libc::SYS_futex,
            wait = const libc::FUTEX_WAIT,
            enter = sym enter,
            in("rdi") flags as usize, in("r12") running.as_ptr(), in("r13") &raw mut work,
            out("r9") id, clobber_abi("C"),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "sub x1, sp, 256",
            "mov x2, x20",
            "mrs x3, tpidr_el0",
            "mov x4, x20",
            "mov x8, {clone}",
            "svc 0",
            "mov x9, x0",
            "tbnz x0, 63, 3f",
            "cbnz x0, 2f",
            "mov x0, x21",
            "bl {enter}",
            "mov x0, 0",
            "mov x8, {exit}",
            "svc 0",
            "udf 0",
            "2:",
            "ldar w2, [x20]",
            "cbz w2, 3f",
            "mov x0, x20",
            "mov x1, {wait}",
            "mov x3, 0",
            "mov x8, {futex}",
            "svc 0",
            "b 2b",
            "3:",
            clone = const libc::SYS_clone,
            exit = const libc::SYS_exit,
            futex = const libc::SYS_futex,
            wait = const libc::FUTEX_WAIT,
            enter = sym enter,
            in("x0") flags as usize, in("x20") running.as_ptr(), in("x21") &raw mut work,
            out("x9") id, clobber_abi("C"),
        );
    }
    id > 0
}
