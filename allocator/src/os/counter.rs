//! One thread's hardware counter, from `perf_event_open`.
//!
//! Where the processor lets a thread read its counter, a mapped page keeps the counter alive and no
//! descriptor is left. Elsewhere one has to stay in the program's table.

use core::ptr::NonNull;

use linux_raw_sys::ioctl::PERF_EVENT_IOC_ID;

use super::file::{Failure, File};
use super::raw::{self, pointer};
use super::{isolated, memory, task};

/// The kernel's type and number of an event.
#[derive(Clone, Copy)]
pub(crate) struct Source(u32, u64);

impl Source {
    pub(crate) const CYCLES: Self = Self(0, 0);
    pub(crate) const INSTRUCTIONS: Self = Self(0, 1);
    pub(crate) const L1_DATA: Self = Self::read_misses(0);
    pub(crate) const L1_INSTRUCTIONS: Self = Self::read_misses(1);
    pub(crate) const TLB_DATA: Self = Self::read_misses(3);
    pub(crate) const TLB_INSTRUCTIONS: Self = Self::read_misses(4);

    const fn read_misses(cache: u64) -> Self {
        Self(3, cache | 1 << 16)
    }
}

// `linux-raw-sys` has neither `perf_event_attr` nor its flags.
const PINNED: u64 = 1 << 2;
/// `exclude_kernel` and `exclude_hv`.
const USER_ONLY: u64 = 1 << 5 | 1 << 6;
const CLOSE_ON_EXEC: usize = 8;

/// A pinned counter, which counts all the time or cannot be read. Zeros are one that is closed.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Counter {
    Closed,
    /// The counter's first page, which a fork does not inherit.
    Mapped(NonNull<u8>),
    /// Its descriptor, and the kernel's number for it, which no other counter has.
    Open(File, u64),
}

impl Counter {
    /// Counts for the calling thread, and is [`Self::Mapped`].
    pub(crate) fn map(source: Source, user_only: bool) -> Result<Self, Failure> {
        let thread = task::thread_id();
        isolated::run(None, |_| {
            let file = open(source, user_only, thread)?;
            let page = file.map(0, memory::page_size());
            file.close();
            page.map(Self::Mapped)
        })
    }

    /// Counts for the calling thread, and is [`Self::Open`].
    pub(crate) fn open(source: Source, user_only: bool) -> Result<Self, Failure> {
        let file = open(source, user_only, 0)?.out_of_the_way();
        Ok(Self::Open(file, id_of(file).unwrap_or(0)))
    }

    /// # Safety
    /// The calling thread made the counter, in this process, and has not closed it.
    #[inline]
    pub(crate) unsafe fn read(self) -> Option<u64> {
        match self {
            // SAFETY: the page is still mapped, and its counter is this thread's.
            #[cfg(target_arch = "x86_64")]
            Self::Mapped(page) => unsafe { read_register(page) },
            // The program may have closed the descriptor, and put a file of its own there.
            Self::Open(file, id) if id_of(file) == Some(id) => {
                let mut count = 0_u64;
                let arguments = [file.0 as usize, pointer(&raw mut count), size_of::<u64>()];
                // SAFETY: the count is writable for that length.
                let length = unsafe { raw::call(libc::SYS_read, arguments) };
                (length == Ok(size_of::<u64>())).then_some(count)
            }
            _ => None,
        }
    }

    /// # Safety
    /// A [`Self::Mapped`] counter was made in this process, and no copy of it is used again.
    pub(crate) unsafe fn close(self) {
        match self {
            // SAFETY: the page is this counter's alone.
            Self::Mapped(page) => unsafe { raw::unmap(page.addr().get(), memory::page_size()) },
            Self::Open(file, id) if id_of(file) == Some(id) => file.close(),
            _ => {}
        }
    }
}

/// `thread` is 0 for the calling one.
fn open(Source(kind, event): Source, user_only: bool, thread: u32) -> Result<File, Failure> {
    const ANY: usize = usize::MAX;
    let flags = PINNED | if user_only { USER_ONLY } else { 0 };
    // The first version of `perf_event_attr`, which has 64 bytes.
    let attributes = [u64::from(kind) | 64 << 32, event, 0, 0, 0, flags, 0, 0];
    let arguments = [
        pointer(&attributes),
        thread as usize,
        ANY,
        ANY,
        CLOSE_ON_EXEC,
    ];
    // SAFETY: the attributes have the size that they state.
    unsafe { File::from_call(libc::SYS_perf_event_open, arguments) }
}

fn id_of(file: File) -> Option<u64> {
    let mut id = 0_u64;
    // SAFETY: the request writes one word.
    unsafe { file.control(PERF_EVENT_IOC_ID, &mut id) }.ok()?;
    Some(id)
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
