//! Takes the suppressed blocks out of a run's leaks, and says what its scans could not see.

use rustc_hash::FxHashMap;
use tapmalloc_trace::{Obstacle, Scan};

use super::suppressions::Suppressions;
use crate::analysis::{Amount, Analysis, Cost, LostBlocks};
use crate::reader::{Catalog, Process};
use crate::symbols::Symbols;

/// A run's costs, without what is suppressed.
pub struct Leaks {
    /// For the heap and for devices: by stack of [`Symbols`], and in all.
    pub costs: [(FxHashMap<u32, Cost>, Cost); 2],
    /// What each process leaked on the heap, and what of that it lost directly and indirectly.
    pub of_processes: Vec<(Amount, [Amount; 2])>,
    pub suppressed: Amount,
}

impl Leaks {
    /// Whether a suppressed block leads to other lost ones, so that [`Self::sort`] needs to know each.
    pub fn need_lost_blocks(
        analysis: &Analysis,
        suppressions: &mut Suppressions,
        symbols: &Symbols,
        catalog: &Catalog,
        stacks: &[u32],
    ) -> bool {
        let mut matches = suppressions.matcher(symbols, catalog, stacks);
        let mut leading = analysis
            .heap
            .processes
            .iter()
            .flat_map(|part| &part.leading);
        leading.any(|&stack| matches(stack).is_some())
    }

    /// `stacks` is what `symbols` has just made of `catalog`.
    pub fn sort(
        analysis: &mut Analysis,
        suppressions: &mut Suppressions,
        symbols: &Symbols,
        catalog: &Catalog,
        stacks: &[u32],
    ) -> Self {
        let mut hidden = vec![Amount::default(); suppressions.list.len()];
        let mut matches = suppressions.matcher(symbols, catalog, stacks);
        let mut costs = [&mut analysis.heap, &mut analysis.device].map(|profile| {
            let mut costs = FxHashMap::<u32, Cost>::default();
            for (stack, mut cost) in profile.costs() {
                if let Some(index) = (cost.leaked.blocks >= 0.5)
                    .then(|| matches(stack))
                    .flatten()
                {
                    hidden[index] += cost.leaked;
                    (cost.leaked, cost.lost, cost.indirect, cost.reachable) = Default::default();
                }
                *costs.entry(stacks[stack as usize]).or_default() += cost;
            }
            costs
        });

        let mut of_processes = Vec::new();
        for part in &analysis.heap.processes {
            let kept = part
                .leaked
                .iter()
                .filter(|&(&stack, _)| matches(stack).is_none());
            let (mut leaked, mut lost): (Amount, _) =
                (kept.map(|(_, &it)| it).sum(), [Amount::default(); 2]);
            for (_, amounts) in part.lost.iter().filter(|&(&it, _)| matches(it).is_none()) {
                lost[0] += amounts[0];
                lost[1] += amounts[1];
            }
            let none = LostBlocks::default();
            let graph = part.graph.as_ref().unwrap_or(&none);
            let labels = graph.spread(|block| matches(block.stack));
            for (block, label) in graph.blocks.iter().zip(labels) {
                // Only a suppressed block leads to it.
                if let Some(index) = label.filter(|_| matches(block.stack).is_none()) {
                    let cost = costs[0].entry(stacks[block.stack as usize]).or_default();
                    let kind = if block.is_indirect {
                        &mut cost.indirect
                    } else {
                        &mut cost.lost
                    };
                    let of_process = &mut lost[usize::from(block.is_indirect)];
                    for amount in [kind, &mut cost.leaked, &mut leaked, of_process] {
                        *amount += -block.amount();
                    }
                    hidden[index] += block.amount();
                }
            }
            of_processes.push((leaked, lost));
        }
        drop(matches);

        let costs = costs.map(|costs| {
            let mut total = Cost::default();
            costs.values().for_each(|&cost| total += cost);
            (costs, total)
        });
        if let [(leaked, _)] = &mut of_processes[..] {
            *leaked = costs[0].1.leaked;
        }
        (suppressions.list.iter_mut().zip(&hidden))
            .for_each(|(entry, &amount)| entry.hidden += amount);
        Self {
            costs,
            of_processes,
            suppressed: hidden.into_iter().sum(),
        }
    }
}

/// Whether the process, whose trace has `allocated`, took its blocks from a `malloc` that is not tapmalloc's.
pub fn has_other_malloc(process: &Process, allocated: Amount) -> bool {
    // Without a table of blocks, the process could not tell that from a wrapper.
    let is_sure = |scan: Scan| scan.obstacle() != Some(Obstacle::Off) || allocated.blocks < 0.5;
    (process.facts.scan).is_some_and(|scan| scan.flags & Scan::OTHER_MALLOC != 0 && is_sure(scan))
}

/// One note for each thing that holds of any of the processes, which `allocated` that much.
pub fn notes(processes: &[Process], allocated: impl Iterator<Item = Amount>) -> Vec<String> {
    let mut notes = Vec::<(String, &Process)>::new();
    for (process, allocated) in processes.iter().zip(allocated) {
        let text = match process.facts.scan.map(|scan| (scan.obstacle(), scan.flags)) {
            _ if has_other_malloc(process, allocated) => {
                "is of a program with a malloc of its own, whose blocks are not recorded.".into()
            }
            Some((Some(obstacle), _)) if obstacle != Obstacle::Off => {
                format!("was not scanned for lost blocks, since {obstacle}.")
            }
            Some((None, flags)) if flags & Scan::LACKS_REGISTERS != 0 => {
                "had a thread asleep on a fiber or with all signals blocked. A block that only its registers held counts as lost.".into()
            }
            _ => continue,
        };
        if notes.iter().all(|(known, _)| *known != text) {
            notes.push((text, process));
        }
    }
    let note = |(text, process): (String, &Process)| format!("{} {text}", process.path.display());
    notes.into_iter().map(note).collect()
}
