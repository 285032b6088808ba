//! All that the leak check knows of the processor: registers, and the handler of a signal.

use core::arch::naked_asm;
use core::ffi::c_void;
use core::ops::Range;

pub(super) type Context = libc::ucontext_t;

/// Defines `$name(argument)`, which pushes the registers that calls keep and calls
/// `$body(argument, stack_pointer)`. From that address up, the stack holds all that the thread can still
/// use, and no frame of ours whose unwritten slots might hold stale pointers.
macro_rules! with_stack_pointer {
    ($(#[$attribute:meta])* $visibility:vis fn $name:ident($argument:ty) $(-> $result:ty)? = $body:path) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name(_: $argument) $(-> $result)? {
            const _: unsafe extern "C" fn($argument, usize) $(-> $result)? = $body;
            #[cfg(target_arch = "x86_64")]
            core::arch::naked_asm!(
                "endbr64",
                "push rbp; push rbx; push r12; push r13; push r14; push r15; push 0",
                "mov rsi, rsp",
                "call {body}",
                "add rsp, 56",
                "ret",
                body = sym $body,
            );
            #[cfg(target_arch = "aarch64")]
            core::arch::naked_asm!(
                "hint 34",
                "stp x29, x30, [sp, -160]!",
                "stp x19, x20, [sp, 16]; stp x21, x22, [sp, 32]; stp x23, x24, [sp, 48]",
                "stp x25, x26, [sp, 64]; stp x27, x28, [sp, 80]",
                "stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]",
                "stp d12, d13, [sp, 128]; stp d14, d15, [sp, 144]",
                "mov x1, sp",
                "bl {body}",
                "ldp x29, x30, [sp], 160",
                "ret",
                body = sym $body,
            );
        }
    };
}

pub(super) use with_stack_pointer;

#[cfg(target_arch = "x86_64")]
mod processor {
    use super::*;

    /// The bytes below the stack pointer that a function may use.
    pub const RED_ZONE: usize = 128;
    /// From the thread pointer to the pointer to the thread's table of TLS blocks.
    pub const TLS_TABLE_OFFSET: usize = 8;

    pub fn thread_pointer() -> usize {
        let pointer;
        // SAFETY: the first word at the thread pointer is that pointer.
        unsafe { core::arch::asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, readonly)) };
        pointer
    }

    /// The stack pointer and the address of the next instruction.
    pub fn place(context: &Context) -> [usize; 2] {
        [libc::REG_RSP, libc::REG_RIP].map(|it| context.uc_mcontext.gregs[it as usize] as usize)
    }

    pub fn result(context: &Context) -> isize {
        context.uc_mcontext.gregs[libc::REG_RAX as usize] as isize
    }

    /// Where the general registers are saved, and where the vector registers are.
    pub fn registers(context: &Context) -> [Range<usize>; 2] {
        const XMM: usize = 160;
        const EXTENDED: (usize, u32) = (464, 0x4650_5853);
        let general = context.uc_mcontext.gregs[..=libc::REG_RSP as usize].as_ptr_range();
        let words = (&raw const context.uc_mcontext).cast::<*const u8>();
        // SAFETY: the pointer to the vector registers follows the general ones. musl gives it no name.
        let state = unsafe { words.add(context.uc_mcontext.gregs.len()).read() };
        // SAFETY: the kernel saved 512 bytes there, or more if these two words say so.
        let length = match (!state.is_null())
            .then(|| unsafe { state.add(EXTENDED.0).cast::<[u32; 2]>().read() })
        {
            Some([magic, length]) if magic == EXTENDED.1 => length as usize,
            Some(_) => 512,
            None => 0,
        };
        [
            general.start.addr()..general.end.addr(),
            state.addr() + XMM..state.addr() + length,
        ]
    }

    /// Has the thread make a system call again, if its other arguments are still these.
    pub fn repeat(context: &mut Context, number: usize, arguments: &[usize]) {
        let registers = &mut context.uc_mcontext.gregs;
        let now =
            [libc::REG_RDI, libc::REG_RSI, libc::REG_RDX].map(|it| registers[it as usize] as usize);
        if arguments.starts_with(&now) {
            registers[libc::REG_RAX as usize] = number as i64;
            registers[libc::REG_RIP as usize] -= 2;
        }
    }

    /// Where a handler returns to. Debuggers and unwinders know it by these very bytes.
    #[unsafe(naked)]
    pub extern "C" fn restorer() {
        naked_asm!(".byte 0x48, 0xc7, 0xc0, 15, 0, 0, 0", "syscall");
    }
}

#[cfg(target_arch = "aarch64")]
mod processor {
    use super::*;

    pub const RED_ZONE: usize = 0;
    pub const TLS_TABLE_OFFSET: usize = 0;

    pub fn thread_pointer() -> usize {
        let pointer;
        // SAFETY: it only copies a register.
        unsafe { core::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, nomem)) };
        pointer
    }

    pub fn place(context: &Context) -> [usize; 2] {
        [
            context.uc_mcontext.sp as usize,
            context.uc_mcontext.pc as usize,
        ]
    }

    pub fn result(context: &Context) -> isize {
        context.uc_mcontext.regs[0] as isize
    }

    pub fn registers(context: &Context) -> [Range<usize>; 2] {
        // The first record after the general registers has 16 bytes of header and 32 vector registers.
        const VECTORS: usize = 288 + 16;
        let start = (&raw const context.uc_mcontext).addr();
        let general = (&raw const context.uc_mcontext.regs).addr()
            ..(&raw const context.uc_mcontext.pc).addr();
        [general, start + VECTORS..start + VECTORS + 512]
    }

    pub fn repeat(context: &mut Context, number: usize, arguments: &[usize]) {
        let machine = &mut context.uc_mcontext;
        if let [first, second, third, ..] = *arguments
            && [8, 1, 2].map(|it| machine.regs[it] as usize) == [number, second, third]
        {
            machine.regs[0] = first as u64;
            machine.pc -= 4;
        }
    }

    #[unsafe(naked)]
    pub extern "C" fn restorer() {
        naked_asm!("mov x8, 139", "svc 0");
    }
}

pub(super) use self::processor::*;

/// The kernel's `struct sigaction`. libc's function refuses the signals that it reserves.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Action {
    pub(super) handler: usize,
    pub(super) flags: u64,
    restorer: usize,
    mask: u64,
}

pub(super) type Handler = unsafe extern "C" fn(i32, *mut libc::siginfo_t, *mut c_void);

impl Action {
    /// Runs `handler` with all signals blocked, and with `flags`.
    pub(super) fn of(handler: Handler, flags: i32) -> Self {
        const SA_RESTORER: i32 = 0x0400_0000;
        Self {
            handler: handler as usize,
            flags: (libc::SA_SIGINFO | libc::SA_RESTART | flags | SA_RESTORER) as u64,
            restorer: restorer as *const () as usize,
            mask: !0,
        }
    }
}
