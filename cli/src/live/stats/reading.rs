//! The figures of all heaps of a process at one moment, and their names in JSON.

use std::time::Instant;

use serde_json::{Value, json};
use tapmalloc_trace::live::{CLASSES, ClassFigures, Figures, Memory, Status, Survey};

use crate::live::process::Process;
use crate::live::residency;

pub type Figure = fn(&Figures) -> u64;

/// The parts of the resident heap: the key in JSON, the label, the meaning and the figure.
pub const PARTS: [(&str, &str, &str, Figure); 6] = [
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
pub const TOTALS: [(&str, &str, Figure); 4] = [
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
pub struct Reading {
    pub time: Instant,
    heaps: Vec<Figures>,
    pub classes: Vec<ClassFigures>,
    pub sample_interval: u64,
    /// The kernel's figures: all of RSS, and the part that no file backs.
    pub resident: Option<u64>,
    pub anonymous: Option<u64>,
    /// The part of that in the heaps.
    pub heap_resident: Option<u64>,
}

impl Reading {
    pub fn of(process: &Process) -> Option<Self> {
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

    pub fn total(&self, figure: Figure) -> u64 {
        self.heaps.iter().map(figure).fold(0, u64::saturating_add)
    }

    pub fn json(&self, process: &Process) -> Value {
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
}
