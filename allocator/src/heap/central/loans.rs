//! The memory that an arena has lent out to be purged, and to which thread.
//!
//! A purge runs with no lock held, so a `fork` can catch it halfway. The child has no such thread,
//! and finds here what it must take back.

use crate::chunk::Chunk;
use crate::os::process::thread_identity;

/// So many threads may purge one arena at once. Any more leave the work to those.
const MOST: usize = 4;

/// Each chunk with the identity of its borrower. Zero bytes are no loans.
pub(crate) struct Loans([(Option<Chunk>, usize); MOST]);

// SAFETY: the chunks belong to the arena that has this list, and are tied to no thread's memory.
unsafe impl Send for Loans {}

impl Loans {
    pub(crate) fn has_room(&self) -> bool {
        self.0.iter().any(|loan| loan.0.is_none())
    }

    /// Notes that the calling thread has `chunk`. There is room for that.
    pub(crate) fn open(&mut self, chunk: Chunk) {
        debug_assert!(self.has_room());
        if let Some(loan) = self.0.iter_mut().find(|loan| loan.0.is_none()) {
            *loan = (Some(chunk), thread_identity());
        }
    }

    pub(crate) fn close(&mut self, chunk: Chunk) {
        for loan in &mut self.0 {
            loan.0.take_if(|lent| *lent == chunk);
        }
    }

    /// A chunk that another thread than the caller has.
    pub(crate) fn of_another_thread(&self) -> Option<Chunk> {
        let others = self.0.iter().filter(|loan| loan.1 != thread_identity());
        others.filter_map(|loan| loan.0).next()
    }
}
