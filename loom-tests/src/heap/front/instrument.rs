//! One instrument, which counts the calls of each thread that reach it.

use std::cell::Cell;

use super::lookup::Located;
use super::route;
use crate::fault::Fault;
use crate::heap::base::{FreedBy, Mode, Request};
use crate::slab::Block;
use crate::thread::TagLookup;

loom::thread_local! {
    static CALLS: Cell<usize> = Cell::new(0);
}

pub(crate) fn calls() -> usize {
    CALLS.with(Cell::get)
}

pub(super) mod general {
    use super::*;

    pub(crate) fn allocate(size: usize, align: usize, zeroed: bool) -> Option<Block> {
        CALLS.with(|calls| calls.set(calls.get() + 1));
        route::allocate(Request::new(size, align, zeroed))
    }

    pub(crate) unsafe fn free(block: Block, _: usize) {
        CALLS.with(|calls| calls.set(calls.get() + 1));
        // SAFETY: the block is live and given up.
        crate::heap::init::with_cache(|cache| unsafe {
            route::free(cache, block, Located::at(block, Fault::DoubleFree));
        });
    }

    pub(crate) unsafe fn reallocate(_: Block, _: Request, _: FreedBy) -> Option<Block> {
        unreachable!("no model resizes under an instrument")
    }

    pub(in crate::heap::front) unsafe fn usable_size(
        _: Mode,
        _: Block,
        _: Located,
        _: Fault,
    ) -> usize {
        unreachable!("no model asks for a size under an instrument")
    }
}

pub(super) use self::general as scrub;

/// No model checks.
pub(super) mod checked {
    pub(crate) use self::allocate as allocate_zeroed;
    pub(crate) use super::general::reallocate;
    use super::*;

    pub(crate) fn allocate(_: usize) -> Option<Block> {
        unreachable!()
    }

    pub(crate) unsafe fn free(_: Block, _: TagLookup<'_>, _: usize) {
        unreachable!()
    }
}
