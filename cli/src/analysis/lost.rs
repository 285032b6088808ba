//! The blocks that one scan found lost, and the pointers among them.

use super::cost::Amount;

#[derive(Clone, Copy)]
pub struct LostBlock {
    pub address: u64,
    pub size: u64,
    /// One of the catalog's.
    pub stack: u32,
    /// Whether another lost block leads to it.
    pub is_indirect: bool,
}

impl LostBlock {
    pub fn amount(&self) -> Amount {
        Amount {
            bytes: self.size as f64,
            blocks: 1.0,
        }
    }
}

#[derive(Clone, Default)]
pub struct LostBlocks {
    /// In order of address.
    pub blocks: Vec<LostBlock>,
    /// The index of a block, and an address that it holds. In order of the first.
    pointers: Vec<(u32, u64)>,
    /// The last block was left out, and so are its pointers.
    is_skipping: bool,
}

impl LostBlocks {
    /// `None` stands for a block that the trace does not know, as one from before a fork.
    pub fn push(&mut self, block: Option<LostBlock>) {
        let is_in_order =
            |new: &LostBlock| self.blocks.last().is_none_or(|it| it.address < new.address);
        let block = block.filter(is_in_order);
        self.is_skipping = block.is_none();
        self.blocks.extend(block);
    }

    /// The last block holds a pointer to the one at `address`.
    pub fn point_to(&mut self, address: u64) {
        if let Some(last) = self
            .blocks
            .len()
            .checked_sub(1)
            .filter(|_| !self.is_skipping)
        {
            self.pointers.push((last as u32, address));
        }
    }

    /// For each block, the label that `label` gives it, or else that of a block that leads to it.
    pub fn spread<T: Copy>(&self, label: impl FnMut(&LostBlock) -> Option<T>) -> Vec<Option<T>> {
        let mut labels: Vec<_> = self.blocks.iter().map(label).collect();
        let mut waiting: Vec<_> = (0..labels.len())
            .filter(|&it| labels[it].is_some())
            .collect();
        while let Some(from) = waiting.pop() {
            let first = self.pointers.partition_point(|it| (it.0 as usize) < from);
            for &(_, address) in
                (self.pointers[first..].iter()).take_while(|it| it.0 as usize == from)
            {
                if let Ok(to) = self.blocks.binary_search_by_key(&address, |it| it.address)
                    && labels[to].is_none()
                {
                    labels[to] = labels[from];
                    waiting.push(to);
                }
            }
        }
        labels
    }
}
