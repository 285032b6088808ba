//! A heap profile of this process: which stacks allocated what is live now.
//!
//! It samples blocks, so it may be left on. It needs no file, thread or other process. The crate
//! `tapmalloc-pprof` adds the names of functions.
//!
//! ```
//! #[global_allocator]
//! static GLOBAL: tapmalloc::Tapmalloc = tapmalloc::Tapmalloc;
//!
//! tapmalloc::profile::start(512 << 10)?;
//! let buffer = std::hint::black_box(vec![0_u8; 50 << 20]);
//! let mut pprof = Vec::new();
//! tapmalloc::profile::write(|bytes| pprof.extend_from_slice(bytes))?;
//! # Ok::<(), tapmalloc::profile::Error>(())
//! ```

mod error;

use tapmalloc_trace::live::{Names, write_pprof};

pub use self::error::Error;
use crate::heap::sampler::profile;
use crate::heap::{self, survey};
use crate::os::process;

/// Starts to sample one block for each `interval` bytes that are allocated, on average. If the profile is
/// running, this changes its interval, and it keeps its samples.
///
/// Blocks that were allocated before it started are no part of it.
///
/// # Errors
/// [`Error::ZeroInterval`] or [`Error::OutOfMemory`].
pub fn start(interval: usize) -> Result<(), Error> {
    if interval == 0 {
        return Err(Error::ZeroInterval);
    }
    heap::start();
    profile::start(interval).ok_or(Error::OutOfMemory)
}

/// Ends the profile, if there is one, and gives its memory back.
pub fn stop() {
    profile::with(profile::Profile::stop);
}

/// The sample interval, if a profile is running.
pub fn interval() -> Option<usize> {
    Some(profile::interval()).filter(|&interval| interval != 0)
}

/// Passes the profile to `output` in pprof's format, piece by piece and not compressed. It has addresses
/// and build ids, from which `pprof` finds the names. No lock is held while `output` runs, so it may allocate.
///
/// # Errors
/// [`Error::NotRunning`] or [`Error::OutOfMemory`], before any output.
pub fn write(mut output: impl FnMut(&[u8])) -> Result<(), Error> {
    write_named(&mut |_, _, _| {}, &mut output)
}

/// As [`write()`], with the functions that `names` finds.
#[doc(hidden)]
pub fn write_named(names: Names<'_>, output: &mut dyn FnMut(&[u8])) -> Result<(), Error> {
    let snapshot = survey::snapshot().map_err(|errno| match errno {
        libc::ENOMEM => Error::OutOfMemory,
        _ => Error::NotRunning,
    })?;
    write_pprof(&snapshot, process::unix_nanoseconds(), names, output);
    Ok(())
}
