//! The tracked buffers: their start, their end, and their writes.
//!
//! Buffers may share pages. A page is watched for as long as any buffer lies on it, and the trace
//! says only that it was touched: the reader credits every buffer there.

use core::ffi::c_int;
use core::ops::Range;

use tapmalloc_trace::Record;

use super::messages::{log, refuse};
use super::spans::{CAPACITY, Spans, meet, pages_around};
use crate::os::file::Failure;
use crate::os::line::Escaped;
use crate::os::written::{self, Watcher};
use crate::os::{maps, memory, schedule, trap};
use crate::record::recorder::Recorder;

/// Zeros are an empty table.
pub(super) struct Table {
    /// The process whose buffers these are.
    pub(super) process: u32,
    last_id: u32,
    /// The time of the last record.
    time: u64,
    has_watcher: bool,
    watcher: Watcher,
    /// Whether our handler of `SIGSEGV` is in.
    pub(super) catches_faults: bool,
    /// How often a buffer's protection has been lifted.
    pub(super) openings: u64,
    /// Faults since all pages were last protected.
    pub(super) faults: u32,
    buffers: [Buffer; CAPACITY],
}

#[derive(Default)]
pub(super) struct Buffer {
    id: u32,
    /// Whether the kernel notes its writes.
    is_watched: bool,
    /// If its reads are tracked, the protection that the program gave it. Otherwise 0.
    pub(super) protection: c_int,
    /// The latest runs of pages that faulted on a read and on a write. The trace lacks them yet.
    pub(super) runs: [Range<usize>; 2],
}

impl Table {
    pub(super) fn buffer(&mut self, slot: usize) -> &mut Buffer {
        &mut self.buffers[slot % CAPACITY]
    }

    /// In a fork, drops the parent's buffers. The kernel has dropped its watch on them.
    pub(super) fn adopt(&mut self, spans: &Spans) {
        let process = schedule::process_id();
        if self.process != process {
            (self.process, self.has_watcher, self.time) = (process, false, 0);
            for (slot, span) in spans.all() {
                self.open(slot, &span);
                spans.clear(slot);
            }
        }
    }

    /// Writes a record later than all before it, whichever lane it lands in.
    #[inline(never)]
    fn write(&mut self, record: &Record<'_>) {
        if let Some(session) = Recorder::get().and_then(Recorder::running) {
            session.note(&mut |lane| {
                self.time = session
                    .ticks(session.settings.clock.now())
                    .max(self.time + 1);
                lane.stream.write(&session.output, self.time, record);
            });
        }
    }

    pub(super) fn touched(&mut self, pages: Range<usize>, access: u32) {
        if !pages.is_empty() {
            let (address, size) = (pages.start as u64, pages.len() as u64);
            self.write(&Record::Touched {
                address,
                size,
                access,
            });
        }
    }

    pub(super) fn begin_phase(&mut self, spans: &Spans, name: &[u8]) {
        for (slot, span) in spans.all() {
            self.collect(slot, &span);
        }
        self.write(&Record::Phase(name));
        self.close_within(spans, &(0..usize::MAX));
        log(format_args!("phase {}", Escaped(name)));
    }

    pub(super) fn track(&mut self, spans: &Spans, span: Range<usize>, name: &[u8]) {
        if span.start == 0 || span.is_empty() || span.end > usize::MAX - memory::page_size() {
            return refuse(
                name,
                "is not tracked",
                &"its address is null, or its size is 0 or too large",
            );
        }
        self.end_where(spans, &|other| other == span);
        let slot = (0..)
            .zip(spans.all())
            .take_while(|(next, (slot, _))| next == slot)
            .count();
        if slot == CAPACITY {
            return refuse(name, "is not tracked", &"1024 buffers are; untrack some");
        }
        // What has happened to shared pages so far is no business of the new buffer.
        let pages = pages_around(&span);
        for (other, span) in spans.all().filter(|(_, span)| meet(span, &pages)) {
            self.collect(other, &span);
            self.open(other, &span);
        }
        prepare_to_split(spans, &pages);
        let watched = self.watch(spans, pages.clone());
        let (protection, id) = (self.protection_for(&span, name), self.last_id + 1);
        let (access, what) = match (watched, protection) {
            (_, 1..) => (Record::WRITE | Record::READ, "writes and reads"),
            (Ok(()), _) => (Record::WRITE, "writes"),
            (Err(failure), _) => {
                explain(name, failure);
                (0, "nothing")
            }
        };
        *self.buffer(slot) = Buffer {
            id,
            is_watched: watched.is_ok(),
            protection,
            ..Buffer::default()
        };
        self.last_id = id;
        spans.set(slot, span.clone());
        let (address, size) = (span.start as u64, span.len() as u64);
        self.write(&Record::Buffer {
            id,
            address,
            size,
            access,
            name,
        });
        self.close_within(spans, &pages);
        log(format_args!(
            "buffer {id} is {}: address={address:#x} size={size}, tracking {what}",
            Escaped(name)
        ));
    }

    #[inline(never)]
    pub(super) fn end_where(&mut self, spans: &Spans, is_over: &dyn Fn(Range<usize>) -> bool) {
        for (slot, span) in spans.all().filter(|(_, span)| is_over(span.clone())) {
            // A fault on a shared page is kept with just one of the buffers there.
            for (other, span) in spans.all().filter(|(_, other)| meet(other, &span)) {
                self.collect(other, &span);
            }
            self.open(slot, &span);
            spans.clear(slot);
            let Buffer { id, is_watched, .. } = *self.buffer(slot);
            if is_watched {
                self.unwatch(spans, pages_around(&span));
            }
            self.write(&Record::BufferEnd(id));
            self.close_within(spans, &span);
            log(format_args!("buffer {id} has ended"));
        }
    }

    /// Writes down what is known of a buffer and not yet in the trace.
    #[inline(never)]
    fn collect(&mut self, slot: usize, span: &Range<usize>) {
        let [read, written] = core::mem::take(&mut self.buffer(slot).runs);
        self.touched(read, Record::READ);
        self.touched(written, Record::WRITE);
        let pages = pages_around(span);
        if self.buffer(slot).is_watched
            && written::take(pages.clone(), &mut |run| self.touched(run, Record::WRITE)).is_err()
        {
            self.touched(pages, Record::LOST);
        }
    }

    fn watch(&mut self, spans: &Spans, pages: Range<usize>) -> Result<(), Failure> {
        if !(self.has_watcher && self.watcher.is_open()) {
            (self.watcher, self.has_watcher) = (Watcher::open()?, true);
        }
        let mut rest = pages.clone();
        while let Some(gap) = self.next_gap(spans, &mut rest) {
            self.watcher
                .watch(gap)
                .inspect_err(|_| self.unwatch(spans, pages.clone()))?;
        }
        Ok(())
    }

    #[inline(never)]
    fn unwatch(&self, spans: &Spans, mut pages: Range<usize>) {
        while let Some(gap) = self.next_gap(spans, &mut pages) {
            self.watcher.unwatch(gap);
        }
    }

    /// Takes off the front of `pages` the first run that no watched buffer lies on.
    #[inline(never)]
    fn next_gap(&self, spans: &Spans, pages: &mut Range<usize>) -> Option<Range<usize>> {
        let watched = spans
            .all()
            .filter(|(slot, _)| self.buffers[slot % CAPACITY].is_watched);
        let watched = watched.map(|(_, span)| pages_around(&span));
        while let Some(other) = watched.clone().find(|other| other.contains(&pages.start)) {
            pages.start = other.end;
        }
        let later = watched
            .map(|other| other.start)
            .filter(|&start| start > pages.start);
        let gap = pages.start..later.fold(pages.end, usize::min);
        pages.start = gap.end;
        (!gap.is_empty()).then_some(gap)
    }
}

/// Tracking splits a mapping, and `mremap` fails unless the parts have joined again. Parts that got
/// their first private page after the split never do, so the whole gets one before it.
fn prepare_to_split(spans: &Spans, pages: &Range<usize>) {
    maps::each_mapping(&mut |mapping| {
        let first = mapping.range.start.max(pages.start);
        // Another buffer on that page has seen to it, and would count this as a write.
        let is_tracked = || (spans.all()).any(|(_, span)| pages_around(&span).contains(&first));
        if mapping.is_private && meet(&mapping.range, pages) && !is_tracked() {
            trap::fault_in(first);
        }
    });
}

fn explain(name: &[u8], failure: Failure) {
    let advice = match failure.0 {
        libc::EBUSY => "another userfaultfd has its pages",
        _ => "that takes mapped memory, Linux 6.7 and leave to call userfaultfd",
    };
    let reason = format_args!("{failure}; {advice}. TAPMALLOC_TRACK_READS=1 needs no userfaultfd");
    refuse(name, "has its writes left out", &reason);
}
