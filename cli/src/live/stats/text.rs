//! Lays a reading out for a terminal.

use std::io::{self, Write};

use tapmalloc_trace::live::ClassFigures;

use super::reading::{PARTS, Reading, TOTALS};
use crate::live::process::Process;
use crate::units::{self, printable};

/// The text lists so many size classes. JSON has all that are in use.
const LISTED_CLASSES: usize = 10;

impl Reading {
    /// Rates are since `last`.
    pub fn write(
        &self,
        process: &Process,
        last: Option<&Self>,
        output: &mut impl Write,
    ) -> io::Result<()> {
        let bytes = |bytes: u64| units::bytes(bytes as f64);
        let resident = self.total(|it| it.resident);
        writeln!(
            output,
            "Process {}: {}\n",
            process.id,
            printable(&process.command)
        )?;
        writeln!(output, "{:<21}{:>10}", "resident heap", bytes(resident))?;
        for (_, label, meaning, figure) in PARTS {
            let part = self.total(figure);
            let share = 100.0 * part as f64 / resident.max(1) as f64;
            writeln!(
                output,
                "  {label:<19}{:>10} {share:>4.0}%  {meaning}",
                bytes(part)
            )?;
        }
        let releasable = bytes(self.total(|it| it.releasable));
        writeln!(output, "{:<21}{releasable:>10}\n", "a trim would release")?;
        self.write_kernel_s(resident, output)?;
        for (_, label, figure) in TOTALS {
            let total = self.total(figure) as f64;
            let rate = last.map(|last| {
                let growth = (total - last.total(figure) as f64).max(0.0);
                format!(
                    "  {} per second",
                    units::count(growth / (self.time - last.time).as_secs_f64())
                )
            });
            writeln!(
                output,
                "{label:<13}{:>18}{}",
                units::count(total),
                rate.unwrap_or_default()
            )?;
        }
        if self.sample_interval != 0 {
            writeln!(
                output,
                "{:<21}{:>10}",
                "sampling, every",
                bytes(self.sample_interval)
            )?;
        }
        self.write_classes(output)
    }

    /// Splits RSS as the kernel sees it. The heap's books came to `expected`.
    fn write_kernel_s(&self, expected: u64, output: &mut impl Write) -> io::Result<()> {
        let Some(all) = self.resident else {
            return Ok(());
        };
        let mut row = |label: &str, bytes: u64, remark: &str| {
            let text = format!(
                "{label:<21}{:>10}        {remark}",
                units::bytes(bytes as f64)
            );
            writeln!(output, "{}", text.trim_end())
        };
        row("RSS, by the kernel", all, "")?;
        if let (Some(anonymous), Some(heap)) = (self.anonymous, self.heap_resident) {
            let heap = heap.min(anonymous);
            let missing = expected.saturating_sub(heap);
            let remark = format!(
                "another {} was never written, or is swapped out",
                units::bytes(missing as f64)
            );
            row(
                "  the heap",
                heap,
                if missing > expected / 16 + (1 << 20) {
                    &remark
                } else {
                    ""
                },
            )?;
            row(
                "  other memory",
                anonymous - heap,
                "stacks, variables, and the program's own mappings",
            )?;
            row(
                "  files",
                all.saturating_sub(anonymous),
                "code, mapped files and shared memory",
            )?;
        }
        writeln!(output)
    }

    /// Lists the classes that take the most room.
    fn write_classes(&self, output: &mut impl Write) -> io::Result<()> {
        let mut classes = self.classes.clone();
        let room = |it: &ClassFigures| it.slab_blocks.max(it.live_blocks).saturating_mul(it.size);
        classes.sort_by_key(|class| std::cmp::Reverse(room(class)));
        let mut row = |[size, blocks, live, slabs, full]: [&str; 5]| {
            writeln!(
                output,
                "{}",
                format!("{size:<16}{blocks:>15}{live:>12}{slabs:>12}{full:>7}").trim_end()
            )
        };
        row([""; 5])?;
        row(["size class", "live blocks", "in those", "slabs", "full"])?;
        for class in classes.iter().take(LISTED_CLASSES) {
            let size =
                units::count(class.size as f64) + if class.is_aligned { " aligned" } else { "" };
            let blocks = class.live_blocks as f64;
            let [slabs, full] = match class.slabs {
                0 => Default::default(),
                slabs => [
                    units::count(slabs as f64),
                    format!("{:.0}%", 100.0 * blocks / class.slab_blocks as f64),
                ],
            };
            row([
                &size,
                &units::count(blocks),
                &units::bytes(blocks * class.size as f64),
                &slabs,
                &full,
            ])?;
        }
        // Classes that are not listed, and blocks that have none.
        let listed = classes.iter().take(LISTED_CLASSES);
        let [blocks, bytes] = listed.fold([0.0; 2], |[blocks, bytes], class| {
            let live = class.live_blocks as f64;
            [blocks + live, bytes + live * class.size as f64]
        });
        let blocks = (self.total(|it| it.live_blocks) as f64 - blocks).max(0.0);
        let bytes = (self.total(|it| it.live + it.rounding) as f64 - bytes).max(0.0);
        row([
            "all others",
            &units::count(blocks),
            &units::bytes(bytes),
            "",
            "",
        ])
    }
}
