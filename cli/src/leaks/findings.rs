//! Reads what one scan found, names its stacks, and applies the suppressions.
//!
//! The process waits for that, so its files are still there.

use std::collections::BTreeMap;

use tapmalloc_trace::{Decoder, Record, Scan};

use crate::analysis::{Amount, LostBlock, LostBlocks};
use crate::reader::Catalog;
use crate::report::suppressions::Suppressions;
use crate::symbols::Symbols;

/// The blocks that one stack lost in one way.
pub struct Leak {
    /// One of [`Symbols`].
    pub stack: u32,
    /// The function that gave them.
    pub entry: &'static str,
    pub is_indirect: bool,
    pub amount: Amount,
}

#[derive(Default)]
pub struct Findings {
    /// The direct ones first, and the greatest first. Suppressed ones are left out.
    pub leaks: Vec<Leak>,
    pub reachable: Amount,
    /// By its place in the list of suppressions.
    pub suppressed: BTreeMap<usize, Amount>,
    pub lacks_registers: bool,
}

impl Findings {
    pub fn lost(&self, is_indirect: bool) -> Amount {
        let leaks = self
            .leaks
            .iter()
            .filter(|leak| leak.is_indirect == is_indirect);
        leaks.map(|leak| leak.amount).sum()
    }

    /// As [`Notice::Findings`](tapmalloc_trace::Notice) has it.
    pub fn answer(&self) -> Vec<u8> {
        let words = [false, true]
            .map(|it| self.lost(it))
            .map(|it| [it.bytes as u64, it.blocks as u64]);
        words
            .as_flattened()
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .collect()
    }
}

pub struct Judge {
    pub symbols: Symbols,
    pub suppressions: Suppressions,
}

impl Judge {
    pub fn new(suppressions: Suppressions) -> Self {
        let mut symbols = Symbols::default();
        (symbols.wrappers, symbols.keeps_no_builds) =
            (crate::symbols::Wrappers::new(&[], true), true);
        Self {
            symbols,
            suppressions,
        }
    }

    /// `None` if the records are damaged or cut short.
    pub fn read(&mut self, records: &[u8]) -> Option<(Findings, Scan)> {
        let (catalog, lost, scan) = decode(records)?;
        let stacks = self.symbols.resolve(&catalog);
        let mut matches = self.suppressions.matcher(&self.symbols, &catalog, &stacks);
        let mut findings = Findings {
            reachable: Amount {
                bytes: scan.reachable_bytes as f64,
                blocks: scan.reachable_blocks as f64,
            },
            lacks_registers: scan.flags & Scan::LACKS_REGISTERS != 0,
            ..Findings::default()
        };
        let mut leaks = BTreeMap::<_, Amount>::new();
        for (block, suppression) in lost
            .blocks
            .iter()
            .zip(lost.spread(|block| matches(block.stack)))
        {
            let key = (
                block.is_indirect,
                stacks[block.stack as usize],
                catalog.entry(block.stack),
            );
            match suppression {
                Some(index) => *findings.suppressed.entry(index).or_default() += block.amount(),
                None => *leaks.entry(key).or_default() += block.amount(),
            }
        }
        let leak = |((is_indirect, stack, entry), amount)| Leak {
            stack,
            entry,
            is_indirect,
            amount,
        };
        findings.leaks = leaks.into_iter().map(leak).collect();
        (findings.leaks).sort_by_key(|leak| (leak.is_indirect, -(leak.amount.bytes as i64)));
        Some((findings, scan))
    }
}

fn decode(mut records: &[u8]) -> Option<(Catalog, LostBlocks, Scan)> {
    let (mut catalog, mut lost, mut decoder) = (
        Catalog::default(),
        LostBlocks::default(),
        Box::<Decoder>::default(),
    );
    // The catalog's numbers, by the sender's. The decoder lets no frame with an undefined one through.
    let (mut stacks, mut modules) = (vec![0], vec![0]);
    loop {
        match decoder.decode(&mut records).ok()?.1 {
            Record::Module(module) => modules.push(catalog.module(&module)),
            Record::Frame {
                caller,
                module,
                address,
            } => {
                stacks.push(catalog.stack(
                    stacks[caller as usize],
                    modules[module as usize],
                    address,
                ));
            }
            Record::Lost(block) => {
                let stack = *stacks.get(block.stack as usize)?;
                catalog.note_entry(stack, block.entry);
                lost.push(Some(LostBlock {
                    address: block.address,
                    size: block.size,
                    stack,
                    is_indirect: block.is_indirect,
                }));
            }
            Record::Pointer(address) => lost.point_to(address),
            Record::Scan(scan) => return Some((catalog, lost, scan)),
            _ => {}
        }
    }
}
