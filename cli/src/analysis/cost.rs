//! What is added up for each stack.

use std::iter::Sum;
use std::ops::{AddAssign, Neg};

use super::blocks::{Block, weight};

/// Some blocks. Floating point holds the estimates of a sampled trace, and is exact otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    pub bytes: f64,
    pub blocks: f64,
}

impl Amount {
    /// What one recorded block stands for.
    #[inline(always)]
    pub fn of(block: &Block, sample_interval: u64) -> Self {
        let blocks = weight(block.size, sample_interval);
        // Whole bytes, so that taking a block away again leaves no residue.
        let bytes = match sample_interval {
            0 => block.size as f64,
            _ => (block.size as f64 * blocks).round(),
        };
        Self { bytes, blocks }
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.blocks += other.blocks;
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        let mut total = Self::default();
        amounts.for_each(|amount| total += amount);
        total
    }
}

impl Neg for Amount {
    type Output = Self;

    fn neg(self) -> Self {
        Self {
            bytes: -self.bytes,
            blocks: -self.blocks,
        }
    }
}

/// What a stack, or several, allocated.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub allocated: Amount,
    pub temporary: Amount,
    /// Live at the moment when the total was greatest.
    pub peak: Amount,
    /// Live at the end.
    pub leaked: Amount,
    /// Live at the end, less what was live at the start. It may be negative.
    pub grown: Amount,
    /// The parts of `leaked` in the processes that were scanned: what nothing points to, what only lost
    /// blocks lead to, and the rest.
    pub lost: Amount,
    pub indirect: Amount,
    pub reachable: Amount,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.allocated += other.allocated;
        self.temporary += other.temporary;
        self.peak += other.peak;
        self.leaked += other.leaked;
        self.grown += other.grown;
        self.lost += other.lost;
        self.indirect += other.indirect;
        self.reachable += other.reachable;
    }
}

impl Neg for Cost {
    type Output = Self;

    fn neg(self) -> Self {
        Self {
            allocated: -self.allocated,
            temporary: -self.temporary,
            peak: -self.peak,
            leaked: -self.leaked,
            grown: -self.grown,
            lost: -self.lost,
            indirect: -self.indirect,
            reachable: -self.reachable,
        }
    }
}

/// One way to weigh a [`Cost`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(fuzzing), derive(clap::ValueEnum))]
pub enum Measure {
    /// Bytes live at the heap's peak
    Peak,
    /// Bytes live at the end
    Leaked,
    /// Bytes allocated in all
    Allocated,
    /// Number of allocations
    Calls,
    /// Number of temporary allocations
    Temporary,
    /// Bytes live at --to, less those at --from
    Grown,
    /// Bytes that nothing points to at the end
    Lost,
    /// Bytes that only lost blocks lead to
    Indirect,
    /// Bytes that the program can still reach at the end
    Reachable,
}

impl Measure {
    pub fn amount(self, cost: &Cost) -> Amount {
        match self {
            Self::Peak => cost.peak,
            Self::Leaked => cost.leaked,
            Self::Allocated | Self::Calls => cost.allocated,
            Self::Temporary => cost.temporary,
            Self::Grown => cost.grown,
            Self::Lost => cost.lost,
            Self::Indirect => cost.indirect,
            Self::Reachable => cost.reachable,
        }
    }

    pub fn counts_calls(self) -> bool {
        matches!(self, Self::Calls | Self::Temporary)
    }

    pub fn value(self, amount: &Amount) -> f64 {
        if self.counts_calls() {
            amount.blocks
        } else {
            amount.bytes
        }
    }
}
