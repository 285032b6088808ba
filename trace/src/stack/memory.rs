//! Reads words of the stack without faulting.
//!
//! Hand-written code, and code that switches stacks, can have unwind rules that lead off the end
//! of the stack. So the kernel vouches for each page once before it is read.

use core::ptr;

/// The smallest page of any supported machine.
const PAGE_BITS: u32 = 12;
const SLOTS: usize = 256;

/// Pages known to be readable. Zeros are the empty set.
pub(super) struct ReadablePages([u64; SLOTS]);

impl ReadablePages {
    pub fn new() -> Self {
        Self([0; SLOTS])
    }

    pub fn clear(&mut self) {
        self.0.fill(0);
    }

    /// Notes that `address`, which is in the caller's own frame, can be read.
    #[inline(always)]
    pub fn trust(&mut self, address: u64) {
        self.0[(address >> PAGE_BITS) as usize % SLOTS] = key(address & !7);
    }

    /// How far up from `address` memory is known to be readable, looking at two pages; or 0.
    #[inline(always)]
    pub fn end_of_run(&self, address: u64) -> u64 {
        let next = |address: u64| (address | ((1 << PAGE_BITS) - 1)).wrapping_add(1);
        match (self.knows(address), self.knows(next(address))) {
            (false, _) => 0,
            (true, false) => next(address),
            (true, true) => next(next(address)),
        }
    }

    /// False also for an address that is not aligned.
    #[inline(always)]
    fn knows(&self, address: u64) -> bool {
        self.0[(address >> PAGE_BITS) as usize % SLOTS] == key(address)
    }

    #[inline(always)]
    pub fn read(&mut self, address: u64) -> Option<u64> {
        if !self.knows(address) {
            if !address.is_multiple_of(8) || address >> PAGE_BITS == 0 || !is_readable(address) {
                return None;
            }
            self.trust(address);
        }
        // SAFETY: the address is aligned, and its page was found readable.
        Some(unsafe { load(address) })
    }
}

/// The same for all aligned words of a page, and never 0, so one comparison checks everything.
#[inline(always)]
fn key(address: u64) -> u64 {
    address | ((1 << PAGE_BITS) - 8)
}

/// # Safety
///
/// `address` is aligned and readable.
#[inline(always)]
pub(super) unsafe fn load(address: u64) -> u64 {
    // SAFETY: the address is aligned and readable. Volatile, since the word belongs to no Rust object of ours.
    unsafe { ptr::with_exposed_provenance::<u64>(address as usize).read_volatile() }
}

/// Asks with a signal-mask call that must fail: the kernel copies the mask before it rejects the
/// operation, so the error tells the two faults apart. Every seccomp filter allows this call.
#[cold]
pub(super) fn is_readable(address: u64) -> bool {
    let arguments = [usize::MAX, address as usize, 0, size_of::<u64>(), 0, 0];
    // SAFETY: the call reads eight bytes at `address` or fails, and changes nothing. It goes round libc,
    // where a wrapper could wait for the loader's lock.
    unsafe {
        tapmalloc_reloc::system_call(libc::SYS_rt_sigprocmask, arguments) == -libc::EINVAL as isize
    }
}

#[cfg(test)]
mod tests {
    use super::is_readable;

    #[test]
    fn null_is_not_readable_whatever_errno_holds() {
        // SAFETY: it is this thread's `errno`.
        unsafe { *libc::__errno_location() = libc::EINVAL };
        assert!(!is_readable(0) && !is_readable(8));
        assert!(is_readable(core::ptr::from_ref(&0_u64).addr() as u64));
    }
}
