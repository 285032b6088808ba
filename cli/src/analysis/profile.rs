//! The costs of the heap, or of device memory, by stack.

use std::collections::{BTreeMap, BTreeSet};

use super::blocks::{Block, Blocks, Change};
use super::cost::{Amount, Cost};
use super::lost::{LostBlock, LostBlocks};
use crate::reader::{Call, ScanPart};

struct Account {
    stack: u32,
    /// Until the end, `leaked` is what is live, and `grown` is minus what was at the start.
    cost: Cost,
    /// `cost.peak` is for the peak with this number. After a later one it is `cost.leaked`, which
    /// has not changed since; so a new peak costs nothing for the stacks that it does not touch.
    peak_number: u64,
    /// What processes held when they ended.
    abandoned: Amount,
}

impl Account {
    fn catch_up(&mut self, peak_number: u64) {
        if self.peak_number != peak_number {
            (self.cost.peak, self.peak_number) = (self.cost.leaked, peak_number);
        }
    }
}

/// One process's part of a [`Profile`].
#[derive(Clone, Default)]
pub struct Part {
    live_bytes: f64,
    pub peak_bytes: f64,
    pub allocated: Amount,
    /// By stack. It is filled in only where there are several processes, or a scan.
    pub leaked: BTreeMap<u32, Amount>,
    /// It was scanned at its end, and `lost` is whole.
    pub is_scanned: bool,
    /// By stack, what was lost directly and indirectly.
    pub lost: BTreeMap<u32, [Amount; 2]>,
    /// The stacks of the lost blocks that lead to others.
    pub leading: BTreeSet<u32>,
    /// That of the last lost block.
    last_stack: Option<u32>,
    /// Each lost block, if that was asked for. They take more memory than the live ones did.
    pub graph: Option<LostBlocks>,
}

impl Part {
    pub(super) fn note_scan(&mut self, part: ScanPart, live: impl Fn(u64) -> Option<Block>) {
        match part {
            ScanPart::Lost {
                address,
                is_indirect,
            } => {
                let block = live(address).map(|block| LostBlock {
                    address,
                    size: block.size,
                    stack: block.stack,
                    is_indirect,
                });
                self.last_stack = block.map(|block| block.stack);
                if let Some(block) = block {
                    self.lost.entry(block.stack).or_default()[usize::from(is_indirect)] +=
                        block.amount();
                }
                self.graph.iter_mut().for_each(|graph| graph.push(block));
            }
            ScanPart::Pointer(address) => {
                self.leading.extend(self.last_stack);
                self.graph
                    .iter_mut()
                    .for_each(|graph| graph.point_to(address));
            }
            ScanPart::End => self.is_scanned = true,
        }
    }
}

#[derive(Default)]
pub struct Profile {
    sample_interval: u64,
    /// For each stack, one more than the index of its account. Most are only callers, and have 0.
    account_of: Vec<u32>,
    accounts: Vec<Account>,
    live_bytes: f64,
    peak_bytes: f64,
    peak_number: u64,
    pub peak_time: u64,
    pub processes: Vec<Part>,
}

impl Profile {
    pub(super) fn new(sample_interval: u64, processes: usize) -> Self {
        Self {
            sample_interval,
            processes: vec![Part::default(); processes],
            ..Self::default()
        }
    }

    /// Each stack that allocated.
    pub fn costs(&mut self) -> impl Iterator<Item = (u32, Cost)> {
        self.accounts.iter_mut().map(|account| {
            account.catch_up(self.peak_number);
            let mut cost = account.cost;
            cost.grown += cost.leaked;
            cost.leaked += account.abandoned;
            (account.stack, cost)
        })
    }

    /// Forgets all that came before `time`, but for what is live.
    pub(super) fn begin_at(&mut self, time: u64) {
        for Account { cost, .. } in &mut self.accounts {
            *cost = Cost {
                leaked: cost.leaked,
                grown: -cost.leaked,
                ..Cost::default()
            };
        }
        for part in &mut self.processes {
            (part.peak_bytes, part.allocated) = (part.live_bytes, Amount::default());
        }
        (self.peak_bytes, self.peak_time) = (self.live_bytes, time);
        self.peak_number += 1;
    }

    #[inline(always)]
    pub(super) fn book(&mut self, change: Change, call: &Call) {
        let (Change::Allocated { block, .. } | Change::Freed { block, .. }) = change;
        let amount = Amount::of(&block, self.sample_interval);
        let cost = &mut self.account(block.stack).cost;
        if let Change::Freed { temporary, .. } = change {
            cost.leaked += -amount;
            if temporary {
                cost.temporary += amount;
            }
            self.live_bytes -= amount.bytes;
            self.processes[call.process as usize].live_bytes -= amount.bytes;
        } else {
            cost.leaked += amount;
            cost.allocated += amount;
            self.live_bytes += amount.bytes;
            if self.live_bytes > self.peak_bytes {
                (self.peak_bytes, self.peak_time) = (self.live_bytes, call.end);
                self.peak_number += 1;
            }
            let part = &mut self.processes[call.process as usize];
            part.allocated += amount;
            part.live_bytes += amount.bytes;
            part.peak_bytes = part.peak_bytes.max(part.live_bytes);
        }
    }

    /// The blocks of a process that has ended are no longer live. They count as leaked if `leaks`.
    pub(super) fn end(&mut self, blocks: &mut Blocks, process: u32, leaks: bool) {
        let held = self.take_held(blocks, process);
        for (&stack, &amount) in &held {
            let account = self.account(stack);
            account.cost.leaked += -amount;
            if leaks {
                account.abandoned += amount;
            }
            self.live_bytes -= amount.bytes;
        }
        let part = &mut self.processes[process as usize];
        part.live_bytes = 0.0;
        part.leaked.extend(held.into_iter().filter(|_| leaks));
    }

    /// Notes whose the blocks are that are still live.
    pub(super) fn finish(&mut self, mut blocks: Blocks) {
        for process in 0..self.processes.len() {
            if self.processes.len() > 1 || self.processes[process].is_scanned {
                let held = self.take_held(&mut blocks, process as u32);
                self.processes[process].leaked.extend(held);
            }
            self.sort_leaks(process);
        }
    }

    /// Books what a process leaked as lost or as reachable, if it was scanned.
    fn sort_leaks(&mut self, process: usize) {
        let mut part = std::mem::take(&mut self.processes[process]);
        if part.is_scanned {
            for (&stack, &amount) in &part.leaked {
                self.account(stack).cost.reachable += amount;
            }
            for (&stack, &[lost, indirect]) in &part.lost {
                let cost = &mut self.account(stack).cost;
                cost.lost += lost;
                cost.indirect += indirect;
                cost.reachable += -lost;
                cost.reachable += -indirect;
            }
        } else {
            (part.lost, part.leading, part.graph) = Default::default();
        }
        self.processes[process] = part;
    }

    fn take_held(&self, blocks: &mut Blocks, process: u32) -> BTreeMap<u32, Amount> {
        let mut held = BTreeMap::<u32, Amount>::new();
        blocks.end(process, |change| {
            let (Change::Allocated { block, .. } | Change::Freed { block, .. }) = change;
            *held.entry(block.stack).or_default() += Amount::of(&block, self.sample_interval);
        });
        held
    }

    #[inline(always)]
    fn account(&mut self, stack: u32) -> &mut Account {
        let index = stack as usize;
        if index >= self.account_of.len() {
            self.account_of.resize(index + 1, 0);
        }
        if self.account_of[index] == 0 {
            self.accounts.push(Account {
                stack,
                cost: Cost::default(),
                peak_number: 0,
                abandoned: Amount::default(),
            });
            self.account_of[index] = self.accounts.len() as u32;
        }
        let account = &mut self.accounts[self.account_of[index] as usize - 1];
        account.catch_up(self.peak_number);
        account
    }
}
