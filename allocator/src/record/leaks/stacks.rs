//! Finds the parts of stacks that hold only stale pointers: below a thread's stack pointer, and all of
//! the stacks that glibc keeps of threads that have ended.
//!
//! Whatever is in doubt counts as in use, which can hide a leak and never invents one.

use core::ops::Range;

use tapmalloc_trace::Obstacle;

use super::context::{self, TLS_TABLE_OFFSET};
use super::list::List;
use super::memory::{Memory, word_at};
use super::stop::Thread;
use crate::os::c_library::threads::{self, DESCRIPTOR_SIZE};

/// A stack that libc made for a thread, with the thread's descriptor and its TLS at the top.
struct Stack {
    whole: Range<usize>,
    /// The address of the mark in the descriptor.
    mark: usize,
}

pub(super) struct Stacks<'a> {
    memory: &'a Memory,
    /// In order of address.
    found: List<Stack>,
    /// From a descriptor's mark to its thread pointer, if that is known.
    to_thread_pointer: Option<usize>,
}

impl<'a> Stacks<'a> {
    pub(super) fn new(memory: &'a Memory) -> Self {
        let own = crate::os::process::thread_identity();
        let mut words = (own..own + DESCRIPTOR_SIZE).step_by(size_of::<usize>());
        let mark = words.find(|&address| threads::is_mark(address, &word_at));
        Self {
            memory,
            found: List::new(),
            to_thread_pointer: mark.map(|mark| context::thread_pointer().wrapping_sub(mark)),
        }
    }

    /// Looks for descriptors in `range`, which lies above all that was given before.
    pub(super) fn search(&mut self, range: Range<usize>) -> Result<(), Obstacle> {
        let mut result = Ok(());
        self.memory.each_word(range, |mark, word| {
            // Only a word on another page needs a second look at the page map.
            let read = |address: usize| match (address ^ mark) < 4096 && !self.memory.may_change {
                true => word_at(address),
                false => self.memory.touched_word(address),
            };
            if word == mark
                && threads::is_mark(mark, &read)
                && let Some(whole) = threads::stack_of(mark, &read)
            {
                result = result.and(self.found.push(Stack { whole, mark }));
            }
        });
        result
    }

    /// The index of the stack that holds `address`.
    fn at(&self, address: usize) -> Option<usize> {
        let index = self.found.partition_point(|it| it.whole.end <= address);
        (self.found.get(index)?.whole.contains(&address)).then_some(index)
    }

    /// Passes each stale range to `stale`, and to `root` the pointers in them that libc still needs.
    /// `main` is the first thread's stack.
    pub(super) fn each_stale<'t>(
        &self,
        threads: impl Iterator<Item = &'t Thread>,
        main: &Range<usize>,
        stale: &mut dyn FnMut(Range<usize>),
        root: &mut dyn FnMut(usize),
    ) -> Result<(), Obstacle> {
        let mut is_used = List::new();
        self.found.iter().try_for_each(|_| is_used.push(false))?;
        let mut note_use = |address| {
            self.at(address)
                .and_then(|it| is_used.get_mut(it))
                .map(|it| *it = true)
        };
        let (bottom, mut are_all_known) = (threads::bottom_of_context(), true);
        for thread in threads {
            are_all_known &= thread.thread_pointer != 0 || self.at(thread.stack_pointer).is_some();
            note_use(thread.thread_pointer);
            note_use(thread.stack_pointer);
            // A thread that is starting another has its descriptor in a register.
            self.memory
                .each_word(thread.registers[0].clone(), |_, word| {
                    if self.is_in_descriptor(word) {
                        note_use(word);
                    }
                });
            if thread.alternate_stack.contains(&thread.stack_pointer) {
                continue;
            }
            let own = self
                .at(thread.stack_pointer)
                .and_then(|it| self.found.get(it));
            let own = own.map_or(main, |stack| &stack.whole);
            // A fiber's stack may be an array in a frame, with suspended frames below it.
            if own.contains(&thread.stack_pointer) && !self.holds(thread.lowest..own.end, bottom) {
                stale(own.start..thread.lowest);
            }
            stale(thread.alternate_stack.clone());
        }
        let unused = self
            .found
            .iter()
            .zip(&*is_used)
            .filter(|(_, is_used)| !**is_used);
        for (stack, _) in unused.filter(|_| are_all_known) {
            // One without a guard page may be the program's own, and in use for something else.
            if let (Some(offset), None) = (self.to_thread_pointer, word_at(stack.whole.start)) {
                stale(stack.whole.clone());
                word_at(stack.mark.wrapping_add(offset) + TLS_TABLE_OFFSET).map(&mut *root);
            }
        }
        Ok(())
    }

    fn is_in_descriptor(&self, address: usize) -> bool {
        let stack = self.at(address).and_then(|it| self.found.get(it));
        stack.is_some_and(|stack| address.abs_diff(stack.mark) < DESCRIPTOR_SIZE)
    }

    fn holds(&self, range: Range<usize>, wanted: Option<usize>) -> bool {
        let mut is_found = false;
        if let Some(wanted) = wanted {
            (self.memory).each_word(range, |_, word| is_found |= word == wanted);
        }
        is_found
    }
}
