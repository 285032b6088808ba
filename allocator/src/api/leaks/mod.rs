//! Finds the blocks that nothing points to, now.
//!
//! That takes a table of all blocks, from the start of the process. There is one under `tapmalloc leaks`
//! and `tapmalloc record`, and with the `record` feature and `TAPMALLOC_LEAKS=1`.
//!
//! ```
//! match tapmalloc::leaks::scan() {
//!     Ok(leaks) => assert_eq!(leaks.lost_blocks, 0),
//!     Err(error) => eprintln!("{error}"),
//! }
//! ```

#![allow(unsafe_code)]

mod error;

use tapmalloc_trace::Obstacle;

pub use self::error::Error;
use crate::hub;
pub use crate::hub::profiler::Leaks;

/// Stops the other threads, sorts the live blocks by what points to them, and lets the threads go on.
///
/// Under `tapmalloc leaks`, suppressed blocks do not count as lost, and the command prints the stacks.
///
/// # Errors
/// [`Error::Off`] if no table is kept, and the others if the scan could not see everything.
#[inline(always)]
pub fn scan() -> Result<Leaks, Error> {
    let mut leaks = Leaks::default();
    // SAFETY: the totals are writable.
    let code = unsafe { (hub::get().scan_leaks)(&raw mut leaks) };
    match Obstacle::from_code(code) {
        None => Ok(leaks),
        Some(Obstacle::NoProc) => Err(Error::NoProc),
        Some(Obstacle::NoMemory) => Err(Error::NoMemory),
        Some(Obstacle::Thread | Obstacle::Busy) => Err(Error::ThreadRuns),
        Some(Obstacle::Off | Obstacle::Other | Obstacle::Sandbox | Obstacle::Fork) => {
            Err(Error::Off)
        }
    }
}
