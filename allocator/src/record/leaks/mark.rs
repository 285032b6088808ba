//! Sorts the blocks by what leads to them. Each is read once, and a lost one once more for its pointers.

use core::ops::Range;

use tapmalloc_trace::Obstacle;

use super::blocks::{Block, Blocks, State};
use super::list::List;
use super::memory::{self, Memory};

/// The smallest page of any supported machine.
const PAGE: usize = 4096;

/// One lost block holds a pointer to another. Both are given by their index.
#[derive(Clone, Copy)]
pub(super) struct Pointer {
    pub(super) from: u32,
    pub(super) to: u32,
}

pub(super) struct Marker<'a> {
    blocks: &'a mut Blocks,
    memory: &'a Memory,
    readable: &'a [Range<usize>],
    /// How many of the process's own blocks no root has led to so far.
    unreached: usize,
    /// The blocks that have changed their state, and have yet to be read.
    waiting: List<u32>,
    result: Result<(), Obstacle>,
}

impl<'a> Marker<'a> {
    pub(super) fn new(
        blocks: &'a mut Blocks,
        memory: &'a Memory,
        readable: &'a [Range<usize>],
    ) -> Self {
        Self {
            unreached: blocks.all.len(),
            readable,
            blocks,
            memory,
            waiting: List::new(),
            result: Ok(()),
        }
    }

    /// Marks all that `range` leads to. The blocks that lie in it are no part of it.
    pub(super) fn add_roots(&mut self, mut range: Range<usize>) {
        let mut next = (self.blocks.all).partition_point(|block| block.end <= range.start);
        self.follow();
        while !range.is_empty() && self.unreached > 0 {
            let block = self.blocks.all.get(next);
            let block = block.map_or(usize::MAX..usize::MAX, |block| block.range());
            self.add_words(range.start..range.end.min(block.start));
            (range.start, next) = (block.end, next + 1);
        }
    }

    /// Marks all that the words in `range` lead to.
    pub(super) fn add_words(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            (self.memory).each_word(range, |_, word| self.add_root(word));
        }
    }

    #[inline(always)]
    pub(super) fn add_root(&mut self, word: usize) {
        if let Some(index) = self.blocks.find(word) {
            self.change(index, State::Reachable);
        }
    }

    /// Makes roots of the blocks that `is_inherited` picks by their address.
    pub(super) fn add_inherited(&mut self, is_inherited: impl Fn(usize) -> bool) {
        for index in 0..self.blocks.all.len() {
            if is_inherited(self.blocks.all[index].start) {
                self.blocks.states[index] = State::Inherited;
                self.unreached -= 1;
            }
        }
    }

    /// Gives a block that counts as lost another state.
    #[inline(always)]
    fn change(&mut self, index: usize, new: State) {
        if let Some(state @ State::Lost) = self.blocks.states.get_mut(index) {
            *state = new;
            self.unreached -= usize::from(new == State::Reachable);
            self.result = self.result.and(self.waiting.push(index as u32));
        }
    }

    /// Visits the index of each block that a word of block `index` points to.
    #[inline(always)]
    fn each_target(&mut self, index: usize, mut visit: impl FnMut(&mut Self, usize)) {
        let Some(&block @ Block { start, end }) = self.blocks.all.get(index) else {
            return;
        };
        let (memory, readable) = (self.memory, self.readable);
        let visit = |_, word| {
            if let Some(target) = self.blocks.find(word) {
                visit(self, target);
            }
        };
        let mapping = readable.get(readable.partition_point(|it| it.end <= start));
        let is_mapped =
            !memory.may_change && mapping.is_some_and(|it| it.start <= start && end <= it.end);
        // The program may have put a guard on any page that is all its own.
        if !is_mapped || start.is_multiple_of(PAGE) || start.next_multiple_of(PAGE) + PAGE <= end {
            memory.each_word(block.range(), visit);
        } else {
            // SAFETY: the block lies in a readable mapping, and shares each of its pages with the heap.
            unsafe { memory::each_word_unchecked(block.range(), visit) };
        }
    }

    /// Marks all that the waiting blocks lead to.
    fn follow(&mut self) {
        while let Some(index) = self.waiting.pop() {
            if self.unreached > 0 {
                self.each_target(index as usize, |this, to| this.change(to, State::Reachable));
            }
        }
    }

    /// Follows the roots, and then tells the indirect blocks from the other lost ones. Of a cycle that
    /// nothing else leads to, the lowest block stays lost. Returns the pointers among them, in order.
    pub(super) fn finish(mut self) -> Result<List<Pointer>, Obstacle> {
        self.follow();
        for index in 0..self.blocks.states.len() {
            if self.unreached > 0 && self.blocks.states.get(index) == Some(&State::Inherited) {
                self.result = self.result.and(self.waiting.push(index as u32));
                self.follow();
            }
        }
        for leader in 0..self.blocks.states.len() {
            let mut next = (self.blocks.states.get(leader) == Some(&State::Lost)).then_some(leader);
            while let Some(index) = next {
                self.each_target(index, |this, to| match this.blocks.states.get_mut(to) {
                    // An earlier leader has been read already.
                    Some(state @ State::Lost) if to < leader => *state = State::Indirect,
                    _ if to > leader => this.change(to, State::Indirect),
                    _ => {}
                });
                next = self.waiting.pop().map(|index| index as usize);
            }
        }
        let mut pointers = List::new();
        for from in 0..self.blocks.states.len() {
            if matches!(
                self.blocks.states.get(from),
                Some(State::Lost | State::Indirect)
            ) {
                let mut last = from;
                self.each_target(from, |this, to| {
                    let is_lost = matches!(
                        this.blocks.states.get(to),
                        Some(State::Lost | State::Indirect)
                    );
                    if is_lost && to != last && to != from {
                        let pointer = Pointer {
                            from: from as u32,
                            to: to as u32,
                        };
                        (this.result, last) = (this.result.and(pointers.push(pointer)), to);
                    }
                });
            }
        }
        self.result.map(|()| pointers)
    }
}
