//! All that unwinding needs to know of the processor.

use core::arch::asm;
use gimli::{Register, Vendor};

/// The state of one frame.
#[derive(Clone, Copy)]
pub(super) struct Registers {
    /// An address within the instruction that the frame is executing.
    pub address: u64,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
}

#[cfg(target_arch = "x86_64")]
mod processor {
    use super::*;

    pub const STACK_POINTER: Register = gimli::X86_64::RSP;
    pub const FRAME_POINTER: Register = gimli::X86_64::RBP;
    pub const VENDOR: Vendor = Vendor::Default;
    pub const ADDRESS_BITS: u64 = u64::MAX;

    /// The registers that a signal interrupted, and the link register or 0.
    pub fn interrupted(machine: &libc::mcontext_t) -> (Registers, u64) {
        let register = |index: libc::c_int| machine.gregs[index as usize].cast_unsigned();
        let registers = Registers {
            address: register(libc::REG_RIP),
            stack_pointer: register(libc::REG_RSP),
            frame_pointer: register(libc::REG_RBP),
        };
        (registers, 0)
    }

    /// The registers of the function that this is inlined into.
    #[inline(always)]
    pub fn current() -> Registers {
        let (address, stack_pointer, frame_pointer);
        // SAFETY: it only copies registers. Without `nostack` it stands after the prologue.
        unsafe {
            asm!(
                "mov rcx, rbp",
                "mov rdx, rsp",
                "2: lea rax, [rip + 2b]",
                out("rcx") frame_pointer,
                out("rdx") stack_pointer,
                out("rax") address,
            );
        }
        Registers {
            address,
            stack_pointer,
            frame_pointer,
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod processor {
    use super::*;

    pub const STACK_POINTER: Register = gimli::AArch64::SP;
    pub const FRAME_POINTER: Register = gimli::AArch64::X29;
    pub const VENDOR: Vendor = Vendor::AArch64;
    /// The bits above these hold a return address's signature.
    pub const ADDRESS_BITS: u64 = (1 << 48) - 1;

    /// The registers that a signal interrupted, and the link register or 0.
    pub fn interrupted(machine: &libc::mcontext_t) -> (Registers, u64) {
        let registers = Registers {
            address: machine.pc,
            stack_pointer: machine.sp,
            frame_pointer: machine.regs[29],
        };
        (registers, machine.regs[30])
    }

    /// The registers of the function that this is inlined into.
    #[inline(always)]
    pub fn current() -> Registers {
        let (address, stack_pointer, frame_pointer);
        // SAFETY: it only copies registers. Claiming `lr` makes the prologue save it beforehand.
        unsafe {
            asm!(
                "mov x1, x29",
                "mov x2, sp",
                "adr x0, .",
                out("x1") frame_pointer,
                out("x2") stack_pointer,
                out("x0") address,
                out("lr") _,
            );
        }
        Registers {
            address,
            stack_pointer,
            frame_pointer,
        }
    }
}

pub(super) use processor::*;
