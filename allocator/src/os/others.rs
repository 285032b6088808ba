//! Questions about memory that other code manages: the break, System V segments, mapped files,
//! and arrays that it passes to the kernel.

use core::ffi::{c_int, c_long};
use core::{mem, ptr};

use super::{c_library, errno};

/// The program break.
pub(crate) fn kernel_break() -> usize {
    // SAFETY: asking for 0 moves nothing, and cannot fail.
    unsafe { libc::syscall(libc::SYS_brk, 0_usize) as usize }
}

/// The break that `sbrk` counts from. A raw `brk` call leaves it behind the kernel's.
pub(crate) fn libc_break() -> usize {
    c_library::remembered_break().unwrap_or_else(kernel_break)
}

/// The size of a System V segment, if it exists and may be read.
pub(crate) fn shared_size(segment: c_int) -> Option<usize> {
    // SAFETY: zeros are a valid `shmid_ds`, which the call only writes.
    errno::preserve(|| unsafe {
        let mut facts: libc::shmid_ds = mem::zeroed();
        (libc::shmctl(segment, libc::IPC_STAT, &raw mut facts) == 0).then_some(facts.shm_segsz)
    })
}

/// The size of the pages in which a file is mapped, which are huge on `hugetlbfs`.
pub(crate) fn page_size_of(file: c_int) -> usize {
    // SAFETY: zeros are a valid `statfs`, which the call only writes.
    errno::preserve(|| unsafe {
        let mut facts: libc::statfs = mem::zeroed();
        let (file, get_seals) = (c_long::from(file), c_long::from(libc::F_GET_SEALS));
        // Only files in memory have seals. For another, `fstatfs` might wait for a server.
        if libc::syscall(libc::SYS_fcntl, file, get_seals) >= 0 {
            libc::syscall(libc::SYS_fstatfs, file, &raw mut facts);
        }
        match facts.f_type as u32 == linux_raw_sys::general::HUGETLBFS_MAGIC {
            true => facts.f_bsize as usize,
            false => super::memory::page_size(),
        }
    })
}

/// Fills `words` from `address`, which may be any number. Fails with `EFAULT` if that memory is
/// unreadable, and with another `errno` if the kernel does not offer this.
pub(crate) fn read_words(address: usize, words: &mut [usize]) -> Result<(), c_int> {
    let iov_len = size_of_val(words);
    let places = [
        ptr::with_exposed_provenance_mut(address),
        words.as_mut_ptr().cast(),
    ];
    let [source, target] = places.map(|iov_base| libc::iovec { iov_base, iov_len });
    // SAFETY: the target is `words`, and the kernel checks the source.
    errno::preserve(|| unsafe {
        // The thread's id, which unlike the process's is good after the first thread has exited.
        let this_thread = libc::syscall(libc::SYS_gettid) as libc::pid_t;
        match usize::try_from(libc::process_vm_readv(
            this_thread,
            &target,
            1,
            &source,
            1,
            0,
        )) {
            Ok(count) if count == iov_len => Ok(()),
            Ok(_) => Err(libc::EFAULT),
            Err(_) => Err(errno::get()),
        }
    })
}
