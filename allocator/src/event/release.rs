//! Marking a release as in flight, so that nobody caches pages between its event and its call.

use core::ops::Range;

use super::deliver::{Phase, deliver, send_to_sole, unusual};
use super::readers::{Claim, Span};
use super::registry::REGISTRY;
use super::thread::current;
use super::{Event, Kind, deferred, fork};

/// Marks a release as in flight, from before its event until after its system call.
#[must_use]
#[repr(transparent)]
pub(crate) struct Release(Claim);

impl Release {
    /// One that nobody has to hear of.
    pub(crate) const NONE: Self = Self(Claim::NONE);

    /// Marks `range`, whose events the caller sends next.
    #[inline(never)]
    pub(crate) fn begin(range: Range<usize>) -> Self {
        current::with(|thread| {
            let claim = REGISTRY
                .readers
                .enter(thread.reader_slot(), None, Span::covering(range));
            thread.remember(claim);
            Self(claim)
        })
    }

    /// Marks `range`, and sends its event as [`send`](super::send) does.
    #[inline(always)]
    pub(crate) fn announce(
        kind: Kind,
        range: Range<usize>,
        make: impl Fn() -> Event + Copy,
    ) -> Self {
        let slots = REGISTRY.listeners_of(kind.bits());
        if slots == 0 {
            return Self::NONE;
        }
        if let Some(claim) = send_to_sole::<false>(slots, kind, Span::covering(range.clone()), make)
        {
            return Self(claim);
        }
        unusual();
        let release = Self::begin(range);
        deliver(slots, &mut make(), Phase::Both);
        release
    }

    /// Announces a `VM_UNMAPPED` for a result of [`covering_low`](super::pages::covering_low), if
    /// the fast path applies. It is the start of a hooked call, as for [`deferred::begin_call`].
    #[inline(always)]
    pub(crate) fn try_announce(
        start: usize,
        length: usize,
        make: impl Fn() -> Event,
    ) -> Option<Self> {
        let kind = Kind::VM_UNMAPPED;
        let slots = Some(REGISTRY.listeners_of(kind.bits())).filter(|&slots| slots != 0)?;
        send_to_sole::<true>(slots, kind, Span::new(start, length - 1), make).map(Self)
    }

    #[inline(always)]
    pub(crate) fn is_announced(&self) -> bool {
        !self.0.is_none()
    }

    /// Not a destructor, since only the copy of the crate that began a release may end it.
    #[inline(always)]
    pub(crate) fn end(self) {
        if self.is_announced() {
            REGISTRY.readers.leave(self.0);
            deferred::end_call();
        }
    }
}

/// Whether a release that may touch `range` has been announced and has not finished.
pub(crate) fn in_flight(range: Range<usize>) -> bool {
    let is_releasing = || !range.is_empty() && REGISTRY.readers.is_releasing(range.clone());
    is_releasing() && (!fork::recover() || is_releasing())
}
