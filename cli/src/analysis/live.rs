//! The live blocks of one process, by address.
//!
//! One hash table of them all would miss the cache at every event of a large heap, and hold two
//! copies of itself while it grows. So each MiB of addresses has a table of its own. A slot takes
//! 12 bytes and a table is kept at least 2/5 full, which the standard one cannot promise: a block
//! costs at most 30 bytes, and each MiB that holds any some 200 more.

use std::mem;

use rustc_hash::FxHashMap;

const OFFSET_BITS: u32 = 20;
const OFFSET_MASK: u32 = (1 << OFFSET_BITS) - 1;
const FEWEST_SLOTS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub size: u64,
    /// Where it was allocated.
    pub stack: u32,
    pub queue: u32,
}

/// A memory type and an address.
pub type Place = (u32, u64);

#[derive(Default)]
pub struct Live {
    /// By memory type and the high bits of the address.
    regions: FxHashMap<Place, Region>,
    /// Empty regions are dropped when there are more regions than this.
    sweep_at: usize,
    /// Blocks whose size or queue does not fit in a slot.
    outsized: FxHashMap<Place, Block>,
}

impl Live {
    /// Returns the block that was there.
    #[inline(always)]
    pub fn insert(&mut self, place: Place, block: Block) -> Option<Block> {
        let (key, offset) = split(place);
        let Some(slot) = Slot::new(offset, block) else {
            let old = self.remove(place);
            self.outsized.insert(place, block);
            return old;
        };
        if self.regions.len() > self.sweep_at {
            self.regions.retain(|_, region| region.used > 0);
            self.sweep_at = 2 * self.regions.len() + 1024;
        }
        let old = self.regions.entry(key).or_default().insert(slot);
        old.map(Slot::block).or_else(|| self.remove_outsized(place))
    }

    #[inline(always)]
    pub fn remove(&mut self, place: Place) -> Option<Block> {
        let (key, offset) = split(place);
        let old = (self.regions.get_mut(&key)).and_then(|region| region.remove(offset));
        old.map(Slot::block).or_else(|| self.remove_outsized(place))
    }

    pub fn get(&self, place: Place) -> Option<Block> {
        let (key, offset) = split(place);
        let slot = self.regions.get(&key).map(|it| it.slots[it.find(offset)]);
        let usual = slot.filter(Slot::is_used).map(Slot::block);
        usual.or_else(|| self.outsized.get(&place).copied())
    }

    #[inline(always)]
    fn remove_outsized(&mut self, place: Place) -> Option<Block> {
        (!self.outsized.is_empty()).then(|| self.outsized.remove(&place))?
    }

    /// Each block with its address.
    pub fn into_blocks(self) -> impl Iterator<Item = (u64, Block)> {
        let usual = self.regions.into_iter().flat_map(|((_, high), region)| {
            let slots = region.slots.into_iter().filter(Slot::is_used);
            slots.map(move |slot| (high << OFFSET_BITS | u64::from(slot.offset()), slot.block()))
        });
        usual.chain((self.outsized.into_iter()).map(|((_, address), block)| (address, block)))
    }
}

/// The key of the region, and the offset in it.
#[inline(always)]
fn split((memory_type, address): Place) -> (Place, u32) {
    let offset = address as u32 & OFFSET_MASK;
    ((memory_type, address >> OFFSET_BITS), offset)
}

#[derive(Clone, Copy)]
struct Slot {
    /// The queue above the offset.
    place: u32,
    size: u32,
    stack: u32,
}

impl Slot {
    const EMPTY: Self = Self {
        place: 0,
        size: u32::MAX,
        stack: 0,
    };

    fn new(offset: u32, block: Block) -> Option<Self> {
        let slot = Self {
            place: block.queue.checked_mul(1 << OFFSET_BITS)? | offset,
            size: block.size.try_into().ok()?,
            stack: block.stack,
        };
        Some(slot).filter(Self::is_used)
    }

    fn is_used(&self) -> bool {
        self.size != Self::EMPTY.size
    }

    fn offset(self) -> u32 {
        self.place & OFFSET_MASK
    }

    fn block(self) -> Block {
        Block {
            size: self.size.into(),
            stack: self.stack,
            queue: self.place >> OFFSET_BITS,
        }
    }
}

/// A hash table with linear probing. It is at most 3/4 full.
struct Region {
    slots: Box<[Slot]>,
    used: usize,
}

impl Default for Region {
    fn default() -> Self {
        Self {
            slots: [Slot::EMPTY; FEWEST_SLOTS].into(),
            used: 0,
        }
    }
}

impl Region {
    /// Where the search for `offset` begins. One multiplication would bunch some strides.
    #[inline(always)]
    fn home(&self, offset: u32) -> usize {
        let mixed = offset.wrapping_mul(0x9e37_79b1);
        let mixed = (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b);
        ((u64::from(mixed) * self.slots.len() as u64) >> 32) as usize
    }

    #[inline(always)]
    fn after(&self, index: usize) -> usize {
        if index + 1 == self.slots.len() {
            0
        } else {
            index + 1
        }
    }

    /// The slot that holds `offset`, or the empty one that would.
    #[inline(always)]
    fn find(&self, offset: u32) -> usize {
        let mut index = self.home(offset);
        while self.slots[index].is_used() && self.slots[index].offset() != offset {
            index = self.after(index);
        }
        index
    }

    #[inline(always)]
    fn insert(&mut self, slot: Slot) -> Option<Slot> {
        let index = self.find(slot.offset());
        let old = Some(mem::replace(&mut self.slots[index], slot)).filter(Slot::is_used);
        self.used += usize::from(old.is_none());
        if self.used * 4 > self.slots.len() * 3 {
            self.resize(self.used * 2);
        }
        old
    }

    #[inline(always)]
    fn remove(&mut self, offset: u32) -> Option<Slot> {
        let mut hole = self.find(offset);
        let old = Some(self.slots[hole]).filter(Slot::is_used)?;
        // A later slot moves up if the search for it would pass the hole. So none is marked deleted.
        let mut index = self.after(hole);
        while self.slots[index].is_used() {
            let home = self.home(self.slots[index].offset());
            if index.wrapping_sub(home) >= index.wrapping_sub(hole) {
                (self.slots[hole], hole) = (self.slots[index], index);
            }
            index = self.after(index);
        }
        self.slots[hole] = Slot::EMPTY;
        self.used -= 1;
        if self.used * 5 < self.slots.len() * 2 && self.slots.len() > 2 * FEWEST_SLOTS {
            self.resize(self.used * 8 / 5);
        }
        Some(old)
    }

    #[cold]
    fn resize(&mut self, slots: usize) {
        let empty = vec![Slot::EMPTY; slots.max(2 * FEWEST_SLOTS)].into();
        let old = mem::replace(&mut self.slots, empty);
        for slot in old.into_iter().filter(Slot::is_used) {
            self.slots[self.find(slot.offset())] = slot;
        }
    }
}
