//! Page protection, and the signals that a memory access raises.

use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::ptr::{self, NonNull};

use linux_raw_sys::general::{BUS_MCEERR_AO, SEGV_ACCERR};

use super::{raw, schedule};

/// The protection of ordinary memory.
pub(crate) const OPEN: c_int = libc::PROT_READ | libc::PROT_WRITE;
/// Zeros that cost nothing until they are touched. From Linux 6.7 on, the last flag refuses huge pages.
const SPARSE: c_int =
    libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;

/// Maps `length` bytes of zeros for good, unseen by any hook: at `hint`, if that is not 0 and nothing is there.
pub(crate) fn reserve(hint: usize, length: usize, protection: c_int) -> Option<NonNull<u8>> {
    let arguments = [
        hint,
        length,
        protection as usize,
        SPARSE as usize,
        usize::MAX,
    ];
    // SAFETY: without `MAP_FIXED` the kernel replaces nothing.
    let address = unsafe { raw::call(libc::SYS_mmap, arguments) }.ok()?;
    NonNull::new(ptr::with_exposed_provenance_mut(address))
}

/// Puts new zeros in the place of `pages`, unless the kernel refuses.
///
/// # Safety
/// The pages came from [`reserve`], and nothing needs their contents or what `protection` forbids.
pub(crate) unsafe fn renew(pages: Range<usize>, protection: c_int) -> bool {
    let flags = (SPARSE | libc::MAP_FIXED) as usize;
    let arguments = [
        pages.start,
        pages.len(),
        protection as usize,
        flags,
        usize::MAX,
    ];
    // SAFETY: the pages that this replaces are the caller's.
    unsafe { raw::call(libc::SYS_mmap, arguments) }.is_ok()
}

/// # Safety
/// Whatever `protection` forbids and the program still does, a handler makes good.
pub(crate) unsafe fn protect(pages: Range<usize>, protection: c_int) -> bool {
    let arguments = [pages.start, pages.len(), protection as usize];
    // SAFETY: an access that this forbids faults, and the caller's handler lets it go on.
    pages.is_empty() || unsafe { raw::call(libc::SYS_mprotect, arguments) }.is_ok()
}

/// Has the kernel fault in the page at `address` as for a write, if it is writable. No byte changes.
#[cfg(feature = "record")]
pub(crate) fn fault_in(address: usize) {
    add_to_word(address, 0);
}

/// Has the kernel add a small number to the word at `address` atomically, if that is writable.
#[cfg(feature = "record")]
pub(crate) fn add_to_word(address: usize, number: i32) {
    // It wakes a thread that may sleep there, which is allowed.
    let operation = (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG) as usize;
    let add = libc::FUTEX_OP(libc::FUTEX_OP_ADD, number, libc::FUTEX_OP_CMP_EQ, -1) as usize;
    let (unused, word) = (0_u32, address & !3);
    let arguments = [raw::pointer(&unused), operation, 0, 0, word, add];
    // SAFETY: the kernel checks the address, and callers add only to their own words, or add 0.
    _ = unsafe { raw::call(libc::SYS_futex, arguments) };
}

/// Sends `signal` to the calling thread, or to whichever thread of the process takes it.
pub(crate) fn raise(signal: c_int, to_thread: bool) {
    let (process, signal) = (schedule::process_id() as usize, signal as usize);
    // SAFETY: neither call takes a pointer.
    _ = unsafe {
        match to_thread {
            true => raw::call(
                libc::SYS_tgkill,
                [process, schedule::thread_id() as usize, signal],
            ),
            false => raw::call(libc::SYS_kill, [process, signal]),
        }
    };
}

/// Whether an instruction raised the signal, and will again if the handler changes nothing.
pub(crate) fn is_fault(info: &libc::siginfo_t) -> bool {
    info.si_code > 0 && (info.si_signo, info.si_code as u32) != (libc::SIGBUS, BUS_MCEERR_AO)
}

/// If a `SIGSEGV` came of a page's protection, the address and the `PROT_` bit that was lacking.
///
/// # Safety
/// The arguments are those that the kernel gave to a handler.
pub(crate) unsafe fn denied(
    info: *const libc::siginfo_t,
    context: *const c_void,
) -> Option<(usize, c_int)> {
    // SAFETY: the kernel gave a valid `siginfo_t` and `ucontext_t`, and this code has an address.
    unsafe {
        let machine = &raw const (*context.cast::<libc::ucontext_t>()).uc_mcontext;
        ((*info).si_code == SEGV_ACCERR as c_int)
            .then(|| ((*info).si_addr().addr(), access(machine)))
    }
}

/// # Safety
/// `machine` is the context of a page fault.
#[cfg(target_arch = "x86_64")]
unsafe fn access(machine: *const libc::mcontext_t) -> c_int {
    const WRITE: i64 = 1 << 1;
    const FETCH: i64 = 1 << 4;
    // SAFETY: the context of a page fault holds the processor's error code.
    match unsafe { (*machine).gregs[libc::REG_ERR as usize] } {
        error if error & FETCH != 0 => libc::PROT_EXEC,
        error if error & WRITE != 0 => libc::PROT_WRITE,
        _ => libc::PROT_READ,
    }
}

/// # Safety
/// `machine` is the context of a page fault.
#[cfg(target_arch = "aarch64")]
unsafe fn access(machine: *const libc::mcontext_t) -> c_int {
    /// Tagged records follow the registers. One holds the exception syndrome.
    const RECORDS: usize = 288;
    const SYNDROME: u32 = 0x4553_5201;
    const INSTRUCTION_ABORT: u64 = 0x20;
    const WRITE: u64 = 1 << 6;
    // SAFETY: each record has a tag and its length, and the last has zeros for both.
    unsafe {
        let mut record = machine.byte_add(RECORDS).cast::<[u32; 2]>();
        while let [tag, length @ 1..=u32::MAX] = record.read() {
            if tag == SYNDROME {
                return match record.add(1).cast::<u64>().read() {
                    syndrome if syndrome >> 26 & 0x3f == INSTRUCTION_ABORT => libc::PROT_EXEC,
                    syndrome if syndrome & WRITE != 0 => libc::PROT_WRITE,
                    _ => libc::PROT_READ,
                };
            }
            record = record.byte_add(length as usize);
        }
    }
    // An emulator may leave it out. Taken for a read, a write would fault for ever.
    libc::PROT_READ | libc::PROT_WRITE
}

/// The emulator writes no syndrome, so this stands in for the kernel.
#[cfg(all(test, target_arch = "aarch64"))]
mod tests {
    use super::*;

    #[test]
    fn the_syndrome_is_found_behind_the_vector_registers() {
        let access_of = |syndrome: Option<u64>| {
            let mut machine = [0_u64; size_of::<libc::mcontext_t>() / 8];
            // After the fault address, 31 registers, sp, pc and pstate, aligned to 16 bytes.
            machine[36] = 528 << 32 | 0x4650_8001;
            if let Some(syndrome) = syndrome {
                machine[102..104].copy_from_slice(&[16 << 32 | 0x4553_5201, syndrome]);
            }
            // SAFETY: that is the layout of the kernel's `struct sigcontext`.
            unsafe { access(machine.as_ptr().cast()) }
        };
        assert_eq!(access_of(Some(0x9200_000f)), libc::PROT_READ);
        assert_eq!(access_of(Some(0x9200_004f)), libc::PROT_WRITE);
        assert_eq!(access_of(Some(0x8200_000f)), libc::PROT_EXEC);
        assert_eq!(access_of(None), libc::PROT_READ | libc::PROT_WRITE);
    }
}
