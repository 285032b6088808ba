//! The real fast and slow paths.

#[path = "../../../allocator/src/heap/front/fast.rs"]
mod fast;
#[path = "../../../allocator/src/heap/front/lookup.rs"]
mod lookup;
#[path = "../../../allocator/src/heap/front/resize.rs"]
mod resize;
#[path = "../../../allocator/src/heap/front/route.rs"]
mod route;
#[path = "../../../allocator/src/heap/front/slow.rs"]
mod slow;

pub(super) use self::fast::*;

pub(super) mod instrument;

mod foreign {
    use crate::slab::Block;

    pub(super) unsafe fn free(block: Block) {
        panic!("{block:?} is not the heap's")
    }

    pub(super) unsafe fn reallocate(
        block: Block,
        _: usize,
        _: &dyn Fn() -> Option<Block>,
    ) -> Option<Block> {
        panic!("{block:?} is not the heap's")
    }

    pub(super) unsafe fn usable_size(block: Block) -> usize {
        panic!("{block:?} is not the heap's")
    }
}
