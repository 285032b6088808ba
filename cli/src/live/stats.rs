//! `tapmalloc stats`: where the resident memory of a running process is.

use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tapmalloc_trace::live::{CLASSES, ClassFigures, Figures, Memory, Status, Survey};

use super::process::Process;
use super::residency;
use crate::units::{self, printable};

/// The text lists so many size classes. JSON has all that are in use.
const LISTED_CLASSES: usize = 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// The process
    #[arg(value_name = "PID")]
    process: u32,
    /// Print them again every second, until the process exits
    #[arg(long)]
    watch: bool,
    /// Print JSON, on one line for each reading
    #[arg(long)]
    json: bool,
}

type Figure = fn(&Figures) -> u64;

/// The parts of the resident heap: the key in JSON, the label, the meaning and the figure.
const PARTS: [(&str, &str, &str, Figure); 6] = [
    ("live_bytes", "live", "what the program asked for", |it| {
        it.live
    }),
    (
        "rounding_bytes",
        "rounding",
        "headers, and sizes rounded up (estimated)",
        |it| it.rounding,
    ),
    (
        "cached_bytes",
        "thread caches",
        "free blocks that threads keep at hand",
        |it| it.cached,
    ),
    (
        "slab_free_bytes",
        "free inside slabs",
        "pinned by the live blocks beside it",
        |it| it.slab_free,
    ),
    (
        "dirty_bytes",
        "dirty and free",
        "between larger blocks, or not yet given back",
        |it| it.dirty,
    ),
    (
        "metadata_bytes",
        "metadata",
        "the heap's own records",
        |it| it.metadata,
    ),
];

/// What only grows: the key in JSON, the label and the figure.
const TOTALS: [(&str, &str, Figure); 4] = [
    ("allocations", "allocations", |it| it.allocations),
    ("frees", "frees", |it| it.frees),
    ("purges", "purges", |it| it.purges),
    ("system_calls", "system calls", |it| it.system_calls),
];

/// The other keys of JSON.
const OTHERS: [(&str, Figure); 8] = [
    ("resident_bytes", |it| it.resident),
    ("releasable_bytes", |it| it.releasable),
    ("mapped_bytes", |it| it.mapped),
    ("direct_bytes", |it| it.direct),
    ("direct_blocks", |it| it.direct_blocks),
    ("arenas", |it| it.arenas),
    ("live_blocks", |it| it.live_blocks),
    ("purged_bytes", |it| it.purged),
];

/// All heaps of the process at one moment.
struct Reading {
    time: Instant,
    heaps: Vec<Figures>,
    classes: Vec<ClassFigures>,
    sample_interval: u64,
    /// The kernel's figures: all of RSS, and the part that no file backs.
    resident: Option<u64>,
    anonymous: Option<u64>,
    /// The part of that in the heaps.
    heap_resident: Option<u64>,
}

pub fn stats(arguments: &Arguments) -> Result<()> {
    let process = Process::open(arguments.process, false)?;
    let (mut output, mut last) = (io::stdout().lock(), None);
    loop {
        let reading = Reading::of(&process);
        if reading.is_none() && last.is_some() && !process.is_running() {
            eprintln!(
                "tapmalloc: process {} has exited, or started another program",
                process.id
            );
            return Ok(());
        }
        let reading = reading.with_context(|| {
            format!(
                "cannot read the heap of process {}: it has exited, or is damaged",
                process.id
            )
        })?;
        let mut text = Vec::new();
        if arguments.json {
            writeln!(text, "{}", reading.json(&process))?;
        } else {
            match (arguments.watch && output.is_terminal(), &last) {
                (true, _) => write!(text, "\x1b[H\x1b[2J")?,
                (false, Some(_)) => writeln!(text)?,
                (false, None) => {}
            }
            reading.write(&process, last.as_ref(), &mut text)?;
        }
        output.write_all(&text)?;
        output.flush()?;
        if !arguments.watch {
            return Ok(());
        }
        last = Some(reading);
        thread::sleep(Duration::from_secs(1));
    }
}

impl Reading {
    fn of(process: &Process) -> Option<Self> {
        let mut reading = Self {
            time: Instant::now(),
            heaps: Vec::new(),
            classes: vec![ClassFigures::default(); CLASSES],
            sample_interval: 0,
            resident: process.kernel_figure("VmRSS"),
            anonymous: process.kernel_figure("RssAnon"),
            heap_resident: residency::resident_bytes(process),
        };
        let memory = process.reader();
        for heap in &process.heaps {
            let mut survey = Survey::new(&memory, heap);
            survey.add_all()?;
            reading.heaps.push(survey.figures()?);
            for (index, sum) in reading.classes.iter_mut().enumerate().skip(1) {
                let class = survey.class(index)?;
                *sum = ClassFigures {
                    live_blocks: sum.live_blocks.saturating_add(class.live_blocks),
                    cached_blocks: sum.cached_blocks.saturating_add(class.cached_blocks),
                    slabs: sum.slabs + class.slabs,
                    slab_blocks: sum.slab_blocks.saturating_add(class.slab_blocks),
                    ..class
                };
            }
            let status: Status = memory.at(heap.status.addr() as u64, 0)?;
            if status.start.into_inner() != 0 {
                reading.sample_interval = status.interval.into_inner();
            }
        }
        reading
            .classes
            .retain(|class| (class.live_blocks | class.cached_blocks | class.slabs) != 0);
        Some(reading)
    }

    fn total(&self, figure: Figure) -> u64 {
        self.heaps.iter().map(figure).fold(0, u64::saturating_add)
    }

    fn json(&self, process: &Process) -> Value {
        let classes = self.classes.iter().map(|class| {
            json!({
                "size": class.size,
                "aligned": class.is_aligned,
                "live_blocks": class.live_blocks,
                "cached_blocks": class.cached_blocks,
                "slabs": class.slabs,
                "slab_blocks": class.slab_blocks,
            })
        });
        let mut object = json!({
            "process": process.id,
            "command": process.command,
            "process_resident_bytes": self.resident,
            "process_anonymous_bytes": self.anonymous,
            "process_heap_bytes": self.heap_resident,
            "sample_interval": self.sample_interval,
            "classes": Vec::from_iter(classes),
        });
        let parts = PARTS.map(|(key, _, _, figure)| (key, figure));
        let totals = TOTALS.map(|(key, _, figure)| (key, figure));
        for (key, figure) in parts.into_iter().chain(totals).chain(OTHERS) {
            object[key] = self.total(figure).into();
        }
        object
    }

    fn write(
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
