//! The allocator's own heap, from the fast paths down to the page map, under loom.
//!
//! Only its edges are stood in for: the system calls with their events, start-up, the instruments
//! and glibc's blocks.

#![allow(dead_code, unsafe_code, unused_imports)]

#[path = "../../../allocator/src/heap/base/mod.rs"]
mod base;
#[path = "../../../allocator/src/heap/central/mod.rs"]
mod central;
#[path = "../../../allocator/src/heap/direct.rs"]
mod direct;
mod front;
/// No model guards.
mod guard {
    use crate::fault::Fault;
    use crate::heap::base::Request;
    use crate::slab::Block;
    use crate::thread::Cache;

    #[derive(Clone, Copy)]
    pub(super) enum Guarded {}

    impl Guarded {
        pub(super) fn usable(self) -> usize {
            match self {}
        }
    }

    pub(super) fn is_on() -> bool {
        false
    }

    pub(super) fn holds(_: usize) -> bool {
        false
    }

    pub(super) fn allocate(_: Option<&Cache>, _: Request) -> Option<Block> {
        None
    }

    pub(super) fn find(_: Block, _: Fault) -> Option<Guarded> {
        None
    }

    pub(super) fn count_calls(_: &Cache, _: usize) {}

    pub(super) unsafe fn free(block: Guarded) {
        match block {}
    }
}
#[path = "../../../allocator/src/heap/inspect/mod.rs"]
mod inspect;
#[path = "../../../allocator/src/heap/reclaim/mod.rs"]
mod reclaim;
#[path = "../../../allocator/src/heap/tcache/mod.rs"]
mod tcache;
mod vm;

mod models;

/// No model samples.
mod sampler {
    pub(super) fn attend() {}

    pub(super) fn passes(_: usize) -> bool {
        false
    }

    pub(super) fn may_have(_: crate::slab::Block) -> bool {
        false
    }
}

mod init {
    use crate::thread::{self, Cache};

    pub(super) fn with_cache<T>(work: impl FnOnce(Option<&Cache>) -> T) -> T {
        if thread::with_cache(|cache| cache.is_none()) {
            super::tcache::lifetime::create().unwrap();
        }
        super::tcache::visit(work)
    }
}
