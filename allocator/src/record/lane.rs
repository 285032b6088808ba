//! One stream of records, with the unwinder that numbers its stacks.
//!
//! One thread at a time holds a lane, so nothing here is shared.

use tapmalloc_trace::{ChunkHeader, Encoder, Event, Loader, Record, Unwinder};

use super::chunk::Chunk;
use super::libraries;
use super::output::Output;
use super::shield;
use crate::os::memory::page_size;

/// Each new chunk costs about 20 µs, and a lane's last one is partly empty.
const LONGEST_CHUNK: usize = 256 << 10;
/// Up to that length, a chunk is this share of the lane so far.
const GROWTH: usize = 8;

/// Zeros are a lane with no records.
pub(super) struct Lane {
    pub(super) stream: Stream,
    /// The thread of the last event.
    thread: u32,
    /// The session's count of unmapping events when the unwinder last heard of it.
    unmaps: u64,
    unwinder: Unwinder,
}

pub(super) struct Stream {
    pub(super) number: u16,
    /// The piece of the trace that it writes to.
    pub(super) piece: u32,
    sequence: u16,
    length: usize,
    pub(super) chunk: Chunk,
    encoder: Encoder,
}

impl Lane {
    /// Makes the events that follow those of `thread`. True if the last was not, as is so for each
    /// thread's first in a piece.
    #[inline(always)]
    pub(super) fn switch_to(&mut self, output: &Output, thread: u32) -> bool {
        let is_other = self.thread != thread;
        if is_other {
            self.thread = thread;
            self.stream.write(output, 0, &Record::Thread(thread));
        }
        is_other
    }

    /// Starts from nothing in `piece`, which began at `time`. Signals are blocked.
    pub(super) fn restart(&mut self, piece: u32, time: u64) {
        let stream = &mut self.stream;
        stream.let_go();
        (stream.piece, stream.sequence, stream.length) = (piece, 0, 0);
        stream.encoder.restart(time);
        // Clearing an unwinder that was never used would make its tables resident.
        if core::mem::take(&mut self.thread) != 0 {
            self.unwinder.forget_stacks();
        }
    }

    /// The number of the calling thread's stack. `unmaps` counts the unmapping events so far.
    #[inline(always)]
    pub(super) fn capture(&mut self, output: &Output, loader: &Loader, unmaps: u64) -> u32 {
        if self.unmaps != unmaps {
            self.unmaps = unmaps;
            self.unwinder.forget_pages();
        }
        let stream = &mut self.stream;
        self.unwinder.capture(loader, &mut |record| {
            if let Record::Module(module) = record {
                // SAFETY: the unwinder has just found one of this thread's frames in it.
                unsafe { libraries::keep(module, loader) };
            }
            stream.write(output, 0, record);
        })
    }
}

impl Stream {
    #[inline(never)]
    pub(super) fn write(&mut self, output: &Output, time: u64, record: &Record<'_>) {
        while !(self.chunk).write(|free| self.encoder.encode(time, record, free))
            && self.next_chunk(output, Encoder::room_for(record))
        {}
    }

    /// As [`Self::write`], with the usual case inlined. False if the event was not written.
    #[inline(always)]
    pub(super) fn write_event(&mut self, output: &Output, time: u64, event: Event) -> bool {
        self.chunk.write(
            #[inline(always)]
            |free| self.encoder.encode_short(time, &event, free),
        ) || {
            self.write(output, time, &Record::Event(event));
            self.chunk.is_some()
        }
    }

    /// Seals and unmaps its chunk, which would keep a deleted piece on the disk. Signals are blocked.
    pub(super) fn let_go(&mut self) {
        core::mem::take(&mut self.chunk).seal();
        // SAFETY: the lane has just let go of its chunk, and an empty range is no mapping.
        unsafe { shield::replace(self.number.into(), 0, 0) };
    }

    /// After a failure the lane gets no chunk of that piece again, so no record follows one that was lost.
    #[cold]
    #[inline(never)]
    fn next_chunk(&mut self, output: &Output, room: usize) -> bool {
        self.chunk.seal();
        self.chunk = Chunk::default();
        let wanted = (self.length / GROWTH)
            .min(LONGEST_CHUNK)
            .max(ChunkHeader::LENGTH + room);
        let length = wanted.next_multiple_of(page_size());
        let header = ChunkHeader::new(self.number, self.sequence, length as u32);
        // SAFETY: the lane has just let go of its chunk.
        let Some(chunk) = (unsafe { output.append(header, self.piece) }) else {
            return false;
        };
        (self.chunk, self.sequence) = (chunk, self.sequence.wrapping_add(1));
        self.length += length;
        true
    }
}
