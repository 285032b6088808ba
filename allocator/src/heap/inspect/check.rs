//! The checker for the whole heap: arenas, slabs, the page map, caches and direct maps.

use crate::chunk::{Chunk, Span};
use crate::fault::Corruption;
use crate::heap::base::tag::slab_owner;
use crate::heap::base::{Tag, role};
use crate::heap::central::{ArenaState, table};
use crate::heap::vm::page_map;
use crate::heap::{direct, tcache};
use crate::slab::class::GRANULE;
use crate::slab::{Block, SizeClass, run};

/// Walks the heap and verifies every invariant. It takes time in proportion to the heap, and may
/// run while other threads allocate; their caches are left out.
///
/// # Errors
/// The first invariant found broken, which means that the program has written where it must not.
pub fn check() -> Result<(), Corruption> {
    for arena in table::all() {
        check_arena(&arena.state.lock())?;
    }
    tcache::visit(|cache| {
        for (class, bin) in cache.iter().flat_map(|cache| cache.bins()) {
            for block in bin.blocks() {
                check_waiting(class, block)?;
                check_not_in_slab(&table::owner(block).state.lock(), block)?;
            }
        }
        Ok(())
    })?;
    let mut result = Ok(());
    direct::each(|range| {
        if let Err(address) = range {
            result = Corruption::unless(false, "a direct map's header is intact", address);
        }
    });
    result
}

fn check_arena(state: &ArenaState) -> Result<(), Corruption> {
    let (mut free_in_slabs, mut slab_granules) = (0, 0);
    state.chunks.check(|chunk| {
        if chunk.role() != role::SLAB {
            return check_role(chunk);
        }
        let (extent, mut end) = (
            Span::new(chunk.address(), chunk.address() + chunk.size()),
            0,
        );
        for (slab, class, span) in run::slabs_in(extent, page_map::describe) {
            let (expected, is_own) = (
                Tag::slab(state.index, class),
                slab.owner() == slab_owner(state.index, class),
            );
            let tagged = is_own && tags(span.start, span.length()).all(|tag| tag == expected);
            Corruption::unless(tagged, "all of a slab has its tag", span.start)?;
            slab_granules += span.length() / GRANULE;
            free_in_slabs += slab.check(chunk, span.start, class)?;
            end = span.end;
        }
        let is_whole = end == extent.end & !(GRANULE - 1);
        Corruption::unless(
            is_whole,
            "a run ends with a slab that has a descriptor",
            extent.start,
        )?;
        Ok(())
    })?;
    let owner = |class| slab_owner(state.index, class);
    state.slabs.check(free_in_slabs, owner)?;

    let all = (state.chunks.segments()).flat_map(|range| tags(range.address(), range.length));
    let others = all.filter(|&tag| tag != Tag::chunks(state.index)).count();
    let invariant = "what is not a slab is tagged as its arena's chunks";
    Corruption::unless(others == slab_granules, invariant, state.index.into())?;

    let mut in_transfer = 0;
    for class in SizeClass::all() {
        let blocks = state.transferred(class);
        for &block in blocks {
            check_waiting(class, block)?;
            check_not_in_slab(state, block)?;
        }
        in_transfer += blocks.len() * class.size();
    }
    let invariant = "an arena's count matches its transfer caches";
    Corruption::unless(
        in_transfer == state.in_transfer,
        invariant,
        state.index.into(),
    )
}

fn tags(address: usize, length: usize) -> impl Iterator<Item = Tag> {
    ((address..address + length).step_by(GRANULE)).map(|it| page_map::tag(it).unmarked())
}

fn check_role(chunk: Chunk) -> Result<(), Corruption> {
    let role = chunk.role();
    let sound = match role::class(role & !role::CACHED) {
        Some(class) => chunk.usable() >= class.size(),
        None => role::is_plain(role) || role == role::INTERNAL,
    };
    let invariant = "a chunk is large enough for its role";
    Corruption::unless(sound, invariant, chunk.address())
}

/// Verifies a block that waits in a cache bin or a transfer cache, and so is out of its slab or arena.
fn check_waiting(class: SizeClass, block: Block) -> Result<(), Corruption> {
    let (address, tag) = (block.addr().get(), page_map::tag(block.addr().get()));
    let sound = if !class.is_medium() {
        let actual = tag.class().filter(|actual| actual.stands_in_for(class));
        actual.is_some_and(|actual| actual.geometry().index_at(address).is_some())
    } else {
        // SAFETY: the tag says that the block is in an arena.
        tag.is_chunks() && unsafe { Chunk::of_block(block) }.role() == role::cached(class)
    };
    Corruption::unless(sound, "a waiting block is a free one of its class", address)
}

/// Verifies that a waiting block is not free in its slab too, if that is a slab of `state`.
fn check_not_in_slab(state: &ArenaState, block: Block) -> Result<(), Corruption> {
    let address = block.addr().get();
    let is_free = |class: SizeClass| {
        let geometry = class.geometry();
        let slab = page_map::describe(address & !(geometry.bytes as usize - 1))?;
        // Another arena's bitmap may be changing.
        let is_own = slab.owner() == slab_owner(state.index, class);
        Some(is_own && slab.is_free(geometry.index_at(address)?))
    };
    let twice = page_map::tag(address).class().and_then(is_free) == Some(true);
    Corruption::unless(!twice, "a block is freed only once", address)
}
