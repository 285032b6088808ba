//! One thread's performance counter, from `perf_event_open`. These calls set `errno`.

use core::ffi::c_long;
use core::ptr::NonNull;

use super::errno;
use super::file::{Failure, File};

/// The kernel's type and number of an event.
#[derive(Clone, Copy)]
pub(crate) struct Source(u32, u64);

impl Source {
    pub(crate) const CYCLES: Self = Self(0, 0);
    pub(crate) const INSTRUCTIONS: Self = Self(0, 1);
    pub(crate) const PAGE_FAULTS: Self = Self(1, 2);
    pub(crate) const L1_DATA: Self = Self::read_misses(0);
    pub(crate) const L1_INSTRUCTIONS: Self = Self::read_misses(1);
    pub(crate) const TLB_DATA: Self = Self::read_misses(3);
    pub(crate) const TLB_INSTRUCTIONS: Self = Self::read_misses(4);

    const fn read_misses(cache: u64) -> Self {
        Self(3, cache | 1 << 16)
    }

    /// Whether the counter's page could let us read it without a system call.
    pub(crate) fn has_register(self) -> bool {
        cfg!(target_arch = "x86_64") && self.0 != Self::PAGE_FAULTS.0
    }
}

const PINNED: u64 = 1 << 2;
/// `exclude_kernel` and `exclude_hv`.
const USER_ONLY: u64 = 1 << 5 | 1 << 6;
const CLOSE_ON_EXEC: c_long = 8;
const GET_ID: usize = 0x8008_2407;

/// Zeros are a counter that is not open.
#[derive(Clone, Copy)]
pub(crate) struct Counter {
    pub(crate) file: File,
    /// The kernel's number for it, which no other counter has.
    id: u64,
    /// The start of `file`, if it is mapped. A fork does not inherit that.
    pub(crate) page: Option<NonNull<u8>>,
}

impl Counter {
    pub(crate) const CLOSED: Self = Self {
        file: File(0),
        id: 0,
        page: None,
    };

    /// Counts for the calling thread. It is pinned, so it counts all the time or cannot be read.
    pub(crate) fn open(Source(kind, event): Source, user_only: bool) -> Result<Self, Failure> {
        let flags = PINNED | if user_only { USER_ONLY } else { 0 };
        // The first version of `perf_event_attr`, which has 64 bytes.
        let attributes = [u64::from(kind) | 64 << 32, event, 0, 0, 0, flags, 0, 0];
        let (this_thread, any): (c_long, c_long) = (0, -1);
        // SAFETY: the attributes have the size that they state.
        let number = unsafe {
            libc::syscall(
                libc::SYS_perf_event_open,
                &raw const attributes,
                this_thread,
                any,
                any,
                CLOSE_ON_EXEC,
            )
        };
        if number < 0 {
            return Err(Failure(errno::get()));
        }
        let file = File(number).out_of_the_way();
        Ok(Self {
            file,
            id: id_of(file),
            page: None,
        })
    }

    /// False also if the program has closed the descriptor, or put a file of its own there.
    pub(crate) fn is_open(self) -> bool {
        self.id != 0 && id_of(self.file) == self.id
    }

    #[inline]
    pub(crate) fn read(self) -> Option<u64> {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: it is the mapped page of a counter of this thread.
        if let Some(count) = self.page.and_then(|page| unsafe { read_register(page) }) {
            return Some(count);
        }
        let mut count = 0_u64;
        // SAFETY: the count is writable for that length.
        let read =
            || unsafe { libc::syscall(libc::SYS_read, self.file.0, &raw mut count, 8_usize) };
        (self.is_open() && { read }() == 8).then_some(count)
    }
}

fn id_of(file: File) -> u64 {
    let mut id = 0_u64;
    // SAFETY: the request writes one word, and any other file refuses it.
    unsafe { libc::syscall(libc::SYS_ioctl, file.0, GET_ID, &raw mut id) };
    id
}

/// Reads the counter with `rdpmc`, if the kernel allows that and has it in a register.
///
/// # Safety
/// `page` is the first of a counter of the calling thread.
#[cfg(target_arch = "x86_64")]
#[inline]
unsafe fn read_register(page: NonNull<u8>) -> Option<u64> {
    /// The start of `perf_event_mmap_page`.
    #[repr(C)]
    struct Page {
        versions: [u32; 2],
        /// It changes whenever the rest does.
        sequence: u32,
        /// One more than the register's number, or 0.
        index: u32,
        offset: i64,
        times: [u64; 2],
        capabilities: u64,
        width: u16,
    }
    const MAY_READ: u64 = 1 << 2;
    let page = page.cast::<Page>().as_ptr();
    // SAFETY: the page is mapped, and says whether the instruction is allowed. The kernel changes
    // it only while this thread is interrupted, so volatile reads need no fence.
    unsafe {
        loop {
            let sequence = (&raw const (*page).sequence).read_volatile();
            let Page {
                index,
                offset,
                capabilities,
                width,
                ..
            } = page.read_volatile();
            let register = index
                .checked_sub(1)
                .filter(|_| capabilities & MAY_READ != 0)?;
            let (low, high): (u32, u32);
            core::arch::asm!("lfence", "rdpmc", "lfence", in("ecx") register, out("eax") low, out("edx") high, options(nostack));
            let unused = 64_u32.wrapping_sub(width.into());
            let count = (i64::from(high) << 32 | i64::from(low))
                .wrapping_shl(unused)
                .wrapping_shr(unused);
            if (&raw const (*page).sequence).read_volatile() == sequence {
                return Some(offset.wrapping_add(count) as u64);
            }
        }
    }
}
