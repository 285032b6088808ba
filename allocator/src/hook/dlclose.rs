//! `dlclose`, whose releases the loader makes with system calls of its own.
//!
//! Which objects will go depends on counts that the loader keeps to itself, and one call may take
//! others than the handle's dependencies. So every object that could go is announced, as tentative.

use core::ops::Range;

use tapmalloc_reloc::{Object, for_each_object};

use super::observe::send_released;
use crate::event::{Flags, Kind, Release, pages};

/// Announces each object that a `dlclose` could unmap.
pub(super) fn announce() -> Release {
    let mut all = 0..0;
    each_unloadable(|span| all = pages::hull(all.clone(), span));
    let release = Release::begin(all);
    // Handlers must not run under the loader's lock, so the spans are fetched a batch at a time.
    let mut done = 0;
    loop {
        let batch = lowest_from(done);
        for span in batch.iter().cloned() {
            send_released(span, Kind::NONE, Flags::TENTATIVE);
        }
        match batch {
            [.., last] if last != UNUSED => done = last.end,
            _ => return release,
        }
    }
}

const UNUSED: Range<usize> = usize::MAX..usize::MAX;

/// The lowest spans that start at `floor` or above, in order.
fn lowest_from(floor: usize) -> [Range<usize>; 16] {
    let mut batch = [UNUSED; 16];
    each_unloadable(|mut span| {
        if span.start >= floor {
            for place in &mut batch {
                if span.start < place.start {
                    core::mem::swap(place, &mut span);
                }
            }
        }
    });
    batch
}

/// The loader was in the list before any `dlopen`, so it and all before it are there to stay.
fn each_unloadable(mut visit: impl FnMut(Range<usize>)) {
    let mut past_loader = false;
    for_each_object(|object| {
        if past_loader && !object.is_nodelete() {
            let span = object.span();
            visit(pages::covering(span.start, span.len()));
        }
        past_loader = past_loader || is_loader(object);
    });
}

fn is_loader(object: &Object) -> bool {
    let name = object.soname();
    name.is_some_and(|name| name.to_bytes().starts_with(b"ld-linux"))
}
