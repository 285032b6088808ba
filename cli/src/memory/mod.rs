//! Ends the command with a message and its usual status when memory runs out.
//!
//! Rust would abort. And most systems would not even refuse the memory, but kill this process or
//! another once it is used; so a command that may need much first limits itself to what is there.

#![allow(unsafe_code)]

mod available;

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Mutex;

const MESSAGE: &str = "tapmalloc: out of memory. Reading a trace takes up to 32 bytes for each block \
    that is live at once. Give it more memory, stop earlier with --to, or record with --sample 512k\n";

/// A file that is being written, and is of no use unless that is finished.
static UNFINISHED: Mutex<Option<CString>> = Mutex::new(None);

/// The system's allocator, but it never returns null. The value is the exit status.
pub struct OrExit(pub u8);

impl OrExit {
    #[inline(always)]
    fn check(&self, block: *mut u8) -> *mut u8 {
        if block.is_null() {
            exit(self.0);
        }
        block
    }
}

// SAFETY: each call goes to `System` as it came, and exiting does not unwind.
unsafe impl GlobalAlloc for OrExit {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the layout's size is not 0.
        self.check(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the layout's size is not 0.
        self.check(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the block is `System`'s, with this layout.
        self.check(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block is `System`'s, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

#[cold]
fn exit(status: u8) -> ! {
    // SAFETY: the path is a C string, and the message is readable for its length.
    unsafe {
        if let Ok(Some(path)) = UNFINISHED.try_lock().as_deref() {
            libc::unlink(path.as_ptr());
        }
        libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
        libc::_exit(status.into())
    }
}

/// Has the temporary file at `path` removed if memory runs out, since no destructor runs then.
pub fn remove_on_exhaustion(path: &Path) {
    let path = CString::new(path.as_os_str().as_bytes()).ok();
    if let Ok(mut unfinished) = UNFINISHED.lock() {
        *unfinished = path;
    }
}

/// Makes an allocation fail if the memory for it is not there. The user's own `ulimit -d` stands.
pub fn limit_to_available() {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the call writes one `rlimit`.
    unsafe { libc::getrlimit(libc::RLIMIT_DATA, &mut limit) };
    if limit.rlim_cur == libc::RLIM_INFINITY
        && let Some(bytes) = available::bytes()
    {
        // The rest is for page tables and the pages of files.
        limit.rlim_cur = bytes - bytes / 16;
        // SAFETY: the call reads one `rlimit`.
        unsafe { libc::setrlimit(libc::RLIMIT_DATA, &limit) };
    }
}
