//! Adds up a trace by stack, in one pass.

pub mod blocks;
pub mod buffers;
mod cost;

use std::io::{Read, Seek};

use anyhow::Result;

use self::blocks::{Blocks, Change, is_device};
pub use self::cost::{Amount, Cost, Measure};
use crate::reader::{Call, Item, Trace};

struct Account {
    stack: u32,
    cost: Cost,
    /// `cost.peak` is for the peak with this number. After a later one it is `cost.leaked`, which
    /// has not changed since; so a new peak costs nothing for the stacks that it does not touch.
    peak_number: u64,
}

impl Account {
    fn catch_up(&mut self, peak_number: u64) {
        if self.peak_number != peak_number {
            (self.cost.peak, self.peak_number) = (self.cost.leaked, peak_number);
        }
    }
}

/// The costs of the heap, or of device memory.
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
}

impl Profile {
    /// Each stack that allocated.
    pub fn costs(&mut self) -> impl Iterator<Item = (u32, Cost)> {
        self.accounts.iter_mut().map(|account| {
            account.catch_up(self.peak_number);
            (account.stack, account.cost)
        })
    }

    #[inline(always)]
    fn book(&mut self, change: Change, call: &Call) {
        let (Change::Allocated { block, .. } | Change::Freed { block, .. }) = change;
        let amount = Amount::of(&block, self.sample_interval);
        let cost = self.cost_of(block.stack);
        if let Change::Freed { temporary, .. } = change {
            cost.leaked += -amount;
            if temporary {
                cost.temporary += amount;
            }
            self.live_bytes -= amount.bytes;
        } else {
            cost.leaked += amount;
            cost.allocated += amount;
            self.live_bytes += amount.bytes;
            if self.live_bytes > self.peak_bytes {
                (self.peak_bytes, self.peak_time) = (self.live_bytes, call.end);
                self.peak_number += 1;
            }
        }
    }

    #[inline(always)]
    fn cost_of(&mut self, stack: u32) -> &mut Cost {
        let index = stack as usize;
        if index >= self.account_of.len() {
            self.account_of.resize(index + 1, 0);
        }
        if self.account_of[index] == 0 {
            self.accounts.push(Account {
                stack,
                cost: Cost::default(),
                peak_number: 0,
            });
            self.account_of[index] = self.accounts.len() as u32;
        }
        let account = &mut self.accounts[self.account_of[index] as usize - 1];
        account.catch_up(self.peak_number);
        &mut account.cost
    }
}

pub struct Analysis {
    pub heap: Profile,
    /// Device memory is never sampled.
    pub device: Profile,
    /// The number of events of all kinds.
    pub events: u64,
}

impl Analysis {
    pub fn of(trace: &mut Trace<impl Read + Seek>) -> Result<Self> {
        let sample_interval = trace.header.sample_interval;
        let mut heap = Profile {
            sample_interval,
            ..Profile::default()
        };
        let (mut device, mut events) = (Profile::default(), 0);
        let (mut heap_blocks, mut device_blocks) = (Blocks::default(), Blocks::default());
        trace.replay(|item| {
            if let Item::Call(call) = item {
                events += 1;
                let (blocks, profile) = match is_device(call) {
                    true => (&mut device_blocks, &mut device),
                    false => (&mut heap_blocks, &mut heap),
                };
                blocks.apply(call, |change| profile.book(change, call));
            }
            Ok(())
        })?;
        Ok(Self {
            heap,
            device,
            events,
        })
    }
}
