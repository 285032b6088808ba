//! `dlclose`, whose releases the loader makes with system calls of its own.
//!
//! Which objects will go depends on counts that the loader keeps to itself, and one call may take
//! others than the handle's dependencies. So every object that could go is announced, as tentative.
//! Where they cannot be listed, every address is.

use core::ops::Range;

use super::link_map;
use super::observe::send_released;
use crate::event::{Flags, Kind, Release, deferred, pages};

/// A walk fails if another thread unloads an object meanwhile, and may well succeed next time.
const ATTEMPTS: usize = 3;

/// Announces each object that closing `handle` could unmap.
pub(super) fn announce(handle: usize) -> Release {
    deferred::begin_call();
    let release = announce_objects(handle);
    deferred::end_call();
    release
}

fn announce_objects(handle: usize) -> Release {
    let send = |range| send_released(range, Kind::NONE, Flags::TENTATIVE);
    let mut all = 0..0;
    if each_unloadable(handle, |range| all = pages::hull(all.clone(), range)) {
        let release = Release::begin(all);
        if each_unloadable(handle, send) {
            return release;
        }
        release.end();
    }
    let everything = pages::covering(0, usize::MAX);
    let release = Release::begin(everything.clone());
    send(everything);
    release
}

/// Visits the pages of each at least once, or else returns false.
fn each_unloadable(handle: usize, mut visit: impl FnMut(Range<usize>)) -> bool {
    let mut visit = |span: Range<usize>| visit(pages::covering(span.start, span.len()));
    (0..ATTEMPTS).any(|_| link_map::each_unloadable(handle, &mut visit).is_some())
}
