//! How many dirty bytes an arena may keep. `reclaim` purges the rest.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::chunk::{ChunkLayout, ChunkPool};
use crate::config::Key;
use crate::os::process::coarse_milliseconds;

/// An arena may keep this much until it decays, however little it has in use.
const FLOOR: usize = 64 << 20;
/// What never decays, even in an arena with nothing in use.
pub(crate) const ALWAYS_KEPT: usize = 512 << 10;
/// An arena that grows within this many milliseconds of an eager purge should have kept the pages.
const REGRET_WITHIN: u64 = 1500;

/// Set when some arena is over its [limit](Retention::limit), so that an eager purge is due.
pub(crate) static OVER_LIMIT: AtomicBool = AtomicBool::new(false);

/// What an arena takes beyond its need, and keeps when it shrinks.
pub(crate) fn top_pad() -> usize {
    Key::TopPad.get().unwrap_or(0).min(ChunkLayout::LIMIT)
}

/// The dirty bytes that `chunks` keep however long they go unused.
pub(crate) fn kept_by_decay(chunks: &ChunkPool) -> usize {
    let adaptive = ALWAYS_KEPT + chunks.occupied() / 8;
    (Key::TrimThreshold.get().unwrap_or(adaptive)).saturating_add(top_pad())
}

/// What an arena has learned about keeping dirty pages. Zero bytes are nothing yet.
pub(crate) struct Retention {
    /// By how much the floor has risen.
    raised: usize,
    /// Bytes purged eagerly since the arena last grew, and when the last of them were.
    purged: usize,
    purged_at: u64,
}

impl Retention {
    /// The most dirty bytes that `chunks` may have.
    #[inline]
    pub(crate) fn limit(&self, chunks: &ChunkPool) -> usize {
        let adaptive = || (FLOOR + self.raised).max(chunks.occupied());
        (Key::TrimThreshold.get()).map_or_else(adaptive, |most| most.saturating_add(top_pad()))
    }

    #[inline]
    pub(super) fn note_freed(&self, chunks: &ChunkPool) {
        if chunks.totals().dirty > self.limit(chunks) {
            OVER_LIMIT.store(true, Relaxed);
        }
    }

    pub(crate) fn note_eager_purge(&mut self, bytes: usize) {
        (self.purged, self.purged_at) = (self.purged + bytes, coarse_milliseconds());
    }

    pub(crate) fn note_decay(&mut self, bytes: usize) {
        self.raised = self.raised.saturating_sub(bytes);
    }

    /// Notes that the arena is taking fresh pages. Soon after an eager purge, that raises the floor.
    pub(crate) fn note_growth(&mut self) {
        let purged = core::mem::take(&mut self.purged);
        if purged > 0 && coarse_milliseconds() < self.purged_at + REGRET_WITHIN {
            self.raised += purged + purged / 4;
        }
    }
}
