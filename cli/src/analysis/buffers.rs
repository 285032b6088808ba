//! Which pages of each named buffer each phase of the run wrote and read.
//!
//! Times are nanoseconds since the recording began. A buffer's pages are numbered from 0, the page
//! that holds its first byte.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use tapmalloc_trace::Record;

use crate::reader::{Mark, Process};

pub struct Buffers {
    pub page_size: u64,
    /// In order of time, with no gaps. The first is `start`, up to the program's first marker.
    pub phases: Vec<Phase>,
    /// In order of their start.
    pub buffers: Vec<Buffer>,
}

pub struct Phase {
    pub name: String,
    pub time: Range<u64>,
}

pub struct Buffer {
    pub name: String,
    pub address: u64,
    pub size: u64,
    pub pages: u64,
    /// The pages that hold nothing else. The first and the last may be shared with other data,
    /// such as a neighbour or the heap's header, and a write to that looks like one to the buffer.
    pub own_pages: Range<u64>,
    pub time: Range<u64>,
    /// The phases in which it was tracked.
    pub phases: RangeInclusive<usize>,
    pub tracks_writes: bool,
    pub tracks_reads: bool,
    /// Accesses may be missing: tracking failed, or the trace ends without the buffer's end.
    pub incomplete: bool,
    /// By phase. One that touched nothing has no entry.
    pub uses: BTreeMap<usize, Use>,
}

/// Runs of pages: sorted, and no two meet.
#[derive(Default)]
pub struct Use {
    pub written: Vec<Range<u64>>,
    pub read: Vec<Range<u64>>,
}

impl Buffers {
    /// `process` has been replayed.
    pub fn of(process: &Process) -> Self {
        let (header, start) = (&process.header, process.start);
        let time = |ticks| start.saturating_add(header.nanoseconds(ticks));
        let mut marks: Vec<_> = process.facts.marks.iter().collect();
        marks.sort_by_key(|(ticks, _)| ticks);
        let last = marks.last().map_or(0, |mark| time(mark.0));
        let end = process.end.max(last);
        let page_size = u64::from(header.page_size).max(1);
        let mut phases = vec![Phase {
            name: if header.piece == 0 {
                "start"
            } else {
                "(continued)"
            }
            .to_owned(),
            time: start..end,
        }];
        let (mut buffers, mut live) = (Vec::<Buffer>::new(), BTreeMap::new());
        for (ticks, mark) in marks {
            let (time, phase) = (time(*ticks), phases.len() - 1);
            match *mark {
                Mark::Phase(ref name) => {
                    phases[phase].time.end = time;
                    phases.push(Phase {
                        name: name.clone(),
                        time: time..end,
                    });
                }
                Mark::Buffer {
                    id,
                    address,
                    size,
                    access,
                    ref name,
                } => {
                    let pages = pages_of(address, size, page_size);
                    let first = u64::from(!address.is_multiple_of(page_size));
                    let last = address.saturating_add(size) / page_size;
                    live.insert(id, buffers.len());
                    buffers.push(Buffer {
                        name: name.clone(),
                        address,
                        size,
                        pages: pages.end - pages.start,
                        own_pages: first..last.saturating_sub(pages.start).max(first),
                        time: time..end,
                        phases: phase..=phase,
                        tracks_writes: access & Record::WRITE != 0,
                        tracks_reads: access & Record::READ != 0,
                        incomplete: false,
                        uses: BTreeMap::new(),
                    });
                }
                Mark::BufferEnd(id) => {
                    if let Some(index) = live.remove(&id) {
                        buffers[index].end(time, phase);
                    }
                }
                Mark::Touched {
                    address,
                    size,
                    access,
                } => {
                    let pages = pages_of(address, size, page_size);
                    for &index in live.values() {
                        buffers[index].touch(phase, &pages, access, page_size);
                    }
                }
            }
        }
        for index in live.into_values() {
            buffers[index].end(end, phases.len() - 1);
            buffers[index].incomplete = true;
        }
        for used in buffers.iter_mut().flat_map(|it| it.uses.values_mut()) {
            join(&mut used.written);
            join(&mut used.read);
        }
        Self {
            page_size,
            phases,
            buffers,
        }
    }
}

impl Buffer {
    /// How much of its own pages `runs` cover, from 0 to 1. `None` if all its pages are shared.
    pub fn share(&self, runs: &[Range<u64>]) -> Option<f64> {
        let own = &self.own_pages;
        let within = |run: &Range<u64>| {
            run.end
                .min(own.end)
                .saturating_sub(run.start.max(own.start))
        };
        let covered: u64 = runs.iter().map(within).sum();
        (!own.is_empty()).then(|| covered as f64 / (own.end - own.start) as f64)
    }

    fn end(&mut self, time: u64, phase: usize) {
        (self.time.end, self.phases) = (time, *self.phases.start()..=phase);
    }

    /// Notes `access` to those of `pages`, counted from address 0, that are this buffer's.
    fn touch(&mut self, phase: usize, pages: &Range<u64>, access: u32, page_size: u64) {
        let first = self.address / page_size;
        let own = |page: u64| page.saturating_sub(first).min(self.pages);
        let run = own(pages.start)..own(pages.end);
        if run.is_empty() {
            return;
        }
        self.incomplete |= access & Record::LOST != 0;
        if access & Record::WRITE != 0 && self.tracks_writes {
            self.uses
                .entry(phase)
                .or_default()
                .written
                .push(run.clone());
        }
        if access & Record::READ != 0 && self.tracks_reads {
            self.uses.entry(phase).or_default().read.push(run);
        }
    }
}

fn pages_of(address: u64, size: u64, page_size: u64) -> Range<u64> {
    address / page_size..address.saturating_add(size).div_ceil(page_size)
}

fn join(runs: &mut Vec<Range<u64>>) {
    runs.sort_by_key(|run| run.start);
    runs.dedup_by(|next, run| {
        let meets = next.start <= run.end;
        if meets {
            run.end = run.end.max(next.end);
        }
        meets
    });
}
