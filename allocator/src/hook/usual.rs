//! The usual release: a `munmap` or `madvise` with one subscriber, who wants only `VM_UNMAPPED`.
//!
//! It has no branch but those that leave for [`observe`](super::observe), which does the same and
//! all else. Its budget is 125 instructions and one atomic operation above the call itself.

use super::call::Arguments;
use super::chain::{Function, is_known};
use super::effects::discards;
use crate::event::{self, Event, Kind, Release, pages};
use crate::hub::Known;

/// Announces a call of `kind` and makes it with `invoke`; or does neither, if it is not usual.
#[inline(always)]
pub(super) fn release(
    function: &Function,
    kind: Kind,
    [address, size, advice, ..]: Arguments,
    invoke: impl FnOnce(*const ()) -> isize,
) -> Option<isize> {
    let is_release = kind == Kind::MUNMAP || kind == Kind::MADVISE && discards(advice as i32);
    if !is_release
        || event::wanted(kind)
        || function.has_neighbour()
        || is_known(Known::new(kind, address, size))
    {
        return None;
    }
    let (start, length) = pages::covering_low(address, size)?;
    let make = || Event {
        size: length,
        ..Event::of_pages(Kind::VM_UNMAPPED, start..start, kind)
    };
    let release = Release::try_announce(start, length, make)?;
    let result = invoke(function.hook.previous());
    release.end();
    Some(result)
}
