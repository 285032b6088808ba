//! How many threads the process has now, which libc does not say once it has had two.

use core::mem;

use super::errno;

/// Whether the calling thread is known to be the only one. It opens no descriptor.
pub(crate) fn is_alone() -> bool {
    // The folder has two links of its own, and one for each thread.
    const LINKS_WITH_ONE_THREAD: libc::nlink_t = 3;
    // SAFETY: the path is a C string, and zeros are a valid `stat`, which the call only writes.
    errno::preserve(|| unsafe {
        let mut facts: libc::stat = mem::zeroed();
        libc::stat(c"/proc/self/task".as_ptr(), &raw mut facts) == 0
            && facts.st_nlink == LINKS_WITH_ONE_THREAD
    })
}
