//! What the recorder asks of the kernel about threads and processes. These set `errno`.

use core::ffi::{c_int, c_void};
use core::{mem, ptr};

use super::file::File;
use super::isolated::{self, Table};
use super::raw::{self, pointer};
pub(crate) use super::schedule::thread_id;

/// The calling thread's name, padded with zeros.
pub(crate) fn thread_name() -> [u8; 16] {
    let mut name = [0; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    name
}

pub(crate) fn parent_id() -> u32 {
    // SAFETY: the call has no arguments.
    unsafe { libc::getppid().cast_unsigned() }
}

pub(crate) fn is_alive(process: u32) -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::getpgid(process.cast_signed()) >= 0 }
}

/// The bytes of the resident set, now and at their greatest. gVisor keeps no greatest, so there
/// both are the present figure.
pub(crate) fn resident() -> Option<(u64, u64)> {
    // The figure is not worth a descriptor that another thread may be counting on.
    isolated::run(None, |table| {
        (table != Table::Shared).then(read_resident)?
    })
}

fn read_resident() -> Option<(u64, u64)> {
    const WINDOW: usize = 2048;
    let file = File::open(c"/proc/thread-self/status", libc::O_RDONLY).ok()?;
    // A user with hundreds of groups has a long line before those two.
    let (mut buffer, mut offset, mut peak) = ([0; WINDOW], 0, None);
    let resident = loop {
        let status = file.read_at(offset, &mut buffer);
        // The peak's line comes first.
        peak = status_bytes(status, b"VmHWM:").or(peak);
        let current = status_bytes(status, b"VmRSS:");
        if current.is_some() || status.len() < WINDOW {
            break current.map(|current| (current, peak.unwrap_or(current)));
        }
        offset += WINDOW / 2;
    };
    file.close();
    resident
}

/// The size on the line of `status` that starts with `name`.
fn status_bytes(status: &[u8], name: &[u8]) -> Option<u64> {
    let mut lines = status.split(|&byte| byte == b'\n');
    let value = lines.find_map(|line| line.strip_prefix(name))?;
    let kibibytes = str::from_utf8(value.strip_suffix(b"kB")?.trim_ascii()).ok()?;
    kibibytes.parse::<u64>().ok()?.checked_mul(1024)
}

/// The page faults that the calling thread has taken, if the kernel counts them.
pub(crate) fn page_faults() -> Option<u64> {
    // SAFETY: zeros are a valid `rusage`, which is the kernel's too.
    let usage = unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        let arguments = [libc::RUSAGE_THREAD as usize, pointer(&raw mut usage)];
        raw::call(libc::SYS_getrusage, arguments).ok()?;
        usage
    };
    Some((usage.ru_minflt + usage.ru_majflt) as u64)
}

/// Calls `handler` at `exit`, after every handler and destructor that is registered later.
pub(crate) fn at_exit(handler: unsafe extern "C" fn(*mut c_void)) {
    unsafe extern "C" {
        fn __cxa_atexit(
            handler: unsafe extern "C" fn(*mut c_void),
            argument: *mut c_void,
            object: *mut c_void,
        ) -> c_int;
    }
    // SAFETY: the handler ignores its argument, and the object that holds it is never unloaded.
    unsafe { __cxa_atexit(handler, ptr::null_mut(), ptr::null_mut()) };
}

/// Whether the system may have put pages in swap.
#[cfg(feature = "record")]
pub(crate) fn has_swap() -> bool {
    // SAFETY: zeros are a valid `sysinfo`, which the call only writes.
    unsafe {
        let mut facts: libc::sysinfo = mem::zeroed();
        raw::call(libc::SYS_sysinfo, [pointer(&raw mut facts)]).is_err() || facts.totalswap != 0
    }
}
