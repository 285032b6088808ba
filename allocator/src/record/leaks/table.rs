//! The live blocks, in a shadow of the address space.
//!
//! Each 16 bytes of the heap have one byte here, and a word for their [`Origin`] if stacks are kept.
//! Those belong to whoever has the block, so nothing is locked, and a `fork` or a stopped thread leaves
//! nothing half done. Memory follows the addresses that the heap has used, and the blocks come out in
//! order of address.
//!
//! ```text
//!   1sss ssss                     a live block of s bytes starts here, if s < 127
//!   1111 1111  0sss ssss × 7      a larger one, whose size follows in the bytes of its next granules
//! ```

use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32};

use crate::record::support::reserve;
use crate::sync::Slot;

const GRANULE: usize = 16;
const LEAF_SPAN: usize = 1 << 24;
const BRANCH_SPAN: usize = 1 << 36;
const ADDRESS_SPACE: usize = 1 << 48;
const GRANULES: usize = LEAF_SPAN / GRANULE;
/// A walk skips this many granules at once if no block ever started in them.
const STRETCH: usize = 4096;

const LIVE: u8 = 0x80;
const LARGE: usize = 0x7f;

/// Who allocated a block. Zero is nobody known.
#[derive(Clone, Copy, Default)]
pub(super) struct Origin(u32);

impl Origin {
    pub(super) const DEPOTS: usize = 16;
    const FRAME_BITS: u32 = 19;

    /// `entry` is a place in the trace crate's `ENTRIES`, and `generation` counts forks.
    pub(super) fn new((depot, frame): (usize, u32), entry: u8, generation: u32) -> Self {
        let high = depot as u32 | u32::from(entry) << 4 | generation << 8;
        Self(high << Self::FRAME_BITS | frame)
    }

    /// A depot, and a stack in it.
    pub(super) fn stack(self) -> (usize, u32) {
        let depot = (self.0 >> Self::FRAME_BITS) as usize % Self::DEPOTS;
        (depot, self.0 % (1 << Self::FRAME_BITS))
    }

    pub(super) fn entry(self) -> u32 {
        self.0 >> (Self::FRAME_BITS + 4) & 15
    }

    pub(super) fn is_of(self, generation: u32) -> bool {
        (self.0 ^ Self::new((0, 0), 0, generation).0) >> (Self::FRAME_BITS + 8) == 0
    }
}

static_assertions::const_assert!(tapmalloc_trace::Stacks::MOST_FRAMES <= 1 << Origin::FRAME_BITS);

#[repr(C)]
struct Leaf {
    is_used: [AtomicBool; GRANULES / STRETCH],
    origins: Slot<[AtomicU32; GRANULES]>,
    /// With room for the size of a block that starts in the last granule.
    sizes: [AtomicU8; GRANULES + 8],
}

type Branch = [Slot<Leaf>; BRANCH_SPAN / LEAF_SPAN];

/// Zeros are the empty table.
pub(super) struct Table {
    root: [Slot<Branch>; ADDRESS_SPACE / BRANCH_SPAN],
}

/// What `slot` leads to. Every node is reserved for good, and zeros are a valid one.
#[inline(always)]
fn follow<T>(slot: &Slot<T>) -> Option<&T> {
    // SAFETY: only `follow_or_make` publishes, and what it reserves is valid and stays.
    slot.get().map(|node| unsafe { node.as_ref() })
}

#[inline(always)]
fn follow_or_make<T>(slot: &Slot<T>) -> Option<&T> {
    #[cold]
    fn make<T>(slot: &Slot<T>) -> Option<&T> {
        // A node that loses a race stays untouched.
        let node: NonNull<T> = reserve().ok()?;
        slot.publish(node);
        follow(slot)
    }
    follow(slot).or_else(|| make(slot))
}

impl Table {
    #[inline(always)]
    fn place(&self, address: usize) -> Option<(&Leaf, usize)> {
        let branch = follow(self.root.get(address / BRANCH_SPAN)?)?;
        let leaf = follow(&branch[address % BRANCH_SPAN / LEAF_SPAN])?;
        Some((leaf, address % LEAF_SPAN / GRANULE))
    }

    /// Adds the caller's block, or changes it. `None` if there is no memory for that.
    #[inline(always)]
    pub(super) fn insert(&self, address: usize, size: usize, origin: Option<Origin>) -> Option<()> {
        debug_assert!(address.is_multiple_of(GRANULE));
        let branch = follow_or_make(self.root.get(address / BRANCH_SPAN)?)?;
        let leaf = follow_or_make(&branch[address % BRANCH_SPAN / LEAF_SPAN])?;
        let index = address % LEAF_SPAN / GRANULE;
        if !leaf.is_used[index / STRETCH].load(Relaxed) {
            leaf.is_used[index / STRETCH].store(true, Relaxed);
        }
        if let Some(Origin(origin)) = origin {
            follow_or_make(&leaf.origins)?[index].store(origin, Relaxed);
        }
        if size < LARGE {
            leaf.sizes[index].store(LIVE | size as u8, Relaxed);
            return Some(());
        }
        let digit = |place: usize| (size >> (7 * place) & LARGE) << (8 * place + 8);
        let word = (0..7).map(digit).fold(0xff, |word, digit| word | digit);
        #[repr(C, packed)]
        struct Unaligned(usize);
        // SAFETY: the block spans eight granules, so their bytes are the caller's. It is one store, since
        // the thread may be stopped at any instruction.
        unsafe {
            let place = leaf.sizes.as_ptr().add(index).cast::<Unaligned>();
            ptr::write_volatile(place.cast_mut(), Unaligned(word.to_le()));
        }
        Some(())
    }

    /// Ends the caller's block. Its size and origin stay until the address is used again.
    #[inline(always)]
    pub(super) fn remove(&self, address: usize) {
        if let Some((leaf, index)) = self.place(address) {
            let byte = &leaf.sizes[index];
            byte.store(byte.load(Relaxed) & !LIVE, Relaxed);
        }
    }

    /// The size of the last block that started at `address`, and whether it is live.
    pub(super) fn size(&self, address: usize) -> Option<(usize, bool)> {
        let (leaf, index) = self.place(address)?;
        Some((leaf.size(index), leaf.is_live(index))).filter(|_| address.is_multiple_of(GRANULE))
    }

    /// Who allocated the last block that started at `address`, if origins are kept.
    pub(super) fn origin(&self, address: usize) -> Option<Origin> {
        let (leaf, index) = self.place(address)?;
        Some(Origin(follow(&leaf.origins)?[index].load(Relaxed)))
    }

    /// Visits the address and the size of each live block, lowest first.
    pub(super) fn each(&self, mut visit: impl FnMut(usize, usize)) {
        for (high, branch) in self.root.iter().enumerate() {
            let leaves = follow(branch).into_iter().flatten().enumerate();
            for (low, leaf) in leaves.filter_map(|(low, leaf)| Some((low, follow(leaf)?))) {
                let base = high * BRANCH_SPAN + low * LEAF_SPAN;
                let used = (0..GRANULES / STRETCH).filter(|&it| leaf.is_used[it].load(Relaxed));
                for index in used.flat_map(|it| it * STRETCH..(it + 1) * STRETCH) {
                    if leaf.is_live(index) {
                        visit(base + index * GRANULE, leaf.size(index));
                    }
                }
            }
        }
    }
}

impl Leaf {
    #[inline(always)]
    fn is_live(&self, index: usize) -> bool {
        self.sizes[index % GRANULES].load(Relaxed) & LIVE != 0
    }

    fn size(&self, index: usize) -> usize {
        let digit = |place: usize| {
            usize::from(self.sizes[index % GRANULES + place % 8].load(Relaxed)) & LARGE
        };
        match digit(0) {
            LARGE => (0..7).map(|place| digit(place + 1) << (7 * place)).sum(),
            size => size,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    #[test]
    fn blocks_of_any_size_come_out_in_order_and_spare_their_neighbours() {
        // SAFETY: the mapping lasts for good, and zeros are an empty table.
        let table = unsafe { reserve::<Table>().ok().unwrap().as_ref() };
        let end = 3 * BRANCH_SPAN + LEAF_SPAN;
        let blocks = [
            (16, 0),
            (32, 126),
            (160, 127),
            (288, 1),
            (end - 16, 1 << 40),
        ];
        for &(address, size) in blocks.iter().rev().chain(&[(4096, 500)]) {
            table.insert(address, size, None).unwrap();
        }
        table.remove(4096);
        let mut found = Vec::new();
        table.each(|address, size| found.push((address, size)));
        assert_eq!(found, blocks);
        assert_eq!(table.size(4096), Some((500, false)));
    }
}
