//! Recognises what libc keeps for a thread, by the parts that every version has.
//!
//! glibc's descriptor, `struct pthread`, lies at the top of the thread's stack. It holds the head of the
//! list of robust mutexes, its *mark* here, and after that the start and the size of the whole stack.
//! musl's has such a head too, but with no offset until it is needed, and musl keeps no stack of an
//! ended thread. So there, nothing is recognised.

use core::ops::Range;

/// No descriptor is larger.
pub(crate) const DESCRIPTOR_SIZE: usize = 4096;
/// The smallest page of any supported machine.
const PAGE: usize = 4096;
const WORD: usize = size_of::<usize>();

/// Gives the word at an address, if that can be read.
type Read<'a> = &'a dyn Fn(usize) -> Option<usize>;

/// Whether `address` is that of the head of an empty list: the last entry, the first entry, and the
/// distance from a mutex's link to its lock.
pub(crate) fn is_mark(address: usize, read: Read<'_>) -> bool {
    let expected = [address, address, 32_usize.wrapping_neg()];
    (0..3).all(|index| read(address - WORD + index * WORD) == Some(expected[index]))
}

/// The stack, with its guard pages, of the descriptor that has its mark there. The first thread's has none.
pub(crate) fn stack_of(mark: usize, read: Read<'_>) -> Option<Range<usize>> {
    // The descriptor is aligned as the program's most demanding TLS is.
    const FURTHEST_END: usize = 4 * DESCRIPTOR_SIZE;
    let mut words = (mark..mark + DESCRIPTOR_SIZE).step_by(WORD).map_while(read);
    let mut start = words.next()?;
    words.enumerate().find_map(|(index, size)| {
        let start = core::mem::replace(&mut start, size);
        let end = start.checked_add(size)?;
        let is_stack = start != 0 && start < mark && start.is_multiple_of(PAGE);
        (is_stack && (mark + index * WORD..mark + FURTHEST_END).contains(&end))
            .then_some(start..end)
    })
}

/// The return address at the bottom of each stack that `makecontext` prepares.
#[cfg(target_env = "gnu")]
pub(crate) fn bottom_of_context() -> Option<usize> {
    extern "C" fn never_run() {}
    let mut stack = [0_usize; 64];
    // SAFETY: the call only fills in the context and the top of its stack, and nothing switches to them.
    unsafe {
        let mut context: libc::ucontext_t = core::mem::zeroed();
        (context.uc_stack.ss_sp, context.uc_stack.ss_size) =
            (stack.as_mut_ptr().cast(), size_of_val(&stack));
        libc::makecontext(&raw mut context, never_run, 0);
        #[cfg(target_arch = "x86_64")]
        let address = *(context.uc_mcontext.gregs[libc::REG_RSP as usize] as *const usize);
        #[cfg(target_arch = "aarch64")]
        let address = context.uc_mcontext.regs[30] as usize;
        Some(address)
    }
}

/// musl has no `makecontext`.
#[cfg(target_env = "musl")]
pub(crate) fn bottom_of_context() -> Option<usize> {
    None
}
