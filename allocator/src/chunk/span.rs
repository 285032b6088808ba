//! Ranges of addresses.

/// The addresses from `start` up to `end`. It is empty unless `start < end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Span {
    pub(crate) start: usize,
    pub(crate) end: usize,
}

impl Span {
    /// The one empty span that [`hull`](Self::hull) ignores.
    pub(crate) const EMPTY: Self = Self::new(usize::MAX, 0);

    #[inline]
    pub(crate) const fn new(start: usize, end: usize) -> Self {
        Self { start, end }
    }

    #[inline]
    pub(crate) fn length(self) -> usize {
        self.end.saturating_sub(self.start)
    }

    /// The part within `bounds`, or [`EMPTY`](Self::EMPTY).
    #[inline]
    pub(crate) fn clip(self, bounds: Self) -> Self {
        let part = Self::new(self.start.max(bounds.start), self.end.min(bounds.end));
        if part.start < part.end {
            part
        } else {
            Self::EMPTY
        }
    }

    /// The least span that covers both.
    #[inline]
    pub(crate) fn hull(self, other: Self) -> Self {
        Self::new(self.start.min(other.start), self.end.max(other.end))
    }
}
