//! Turns a lane's records into bytes.
//!
//! A record is written whole or not at all, and the history changes only when it is written.

use crate::bytes::{LONGEST_NUMBER, SHORT_ROOM, ShortWriter, Sink, Writer, zigzag};
use crate::wire::{ADDRESS_STEP, History, WHOLE_ADDRESS, tag};
use crate::{Event, Operation, Record};

/// Room for a tag and more numbers than any record has.
const LONGEST_FIXED_PART: usize = 1 + 12 * LONGEST_NUMBER;

/// The writing end of one lane. Zeroed memory is a valid encoder, equal to [`Encoder::new`].
pub struct Encoder {
    history: History,
}

impl Default for Encoder {
    fn default() -> Self {
        Self::new()
    }
}

impl Encoder {
    /// The encoder of a lane that has no records yet.
    pub const fn new() -> Self {
        Self {
            history: History::new(),
        }
    }

    /// Starts the lane again, in a file whose tick 0 is the caller's `time`.
    pub fn restart(&mut self, time: u64) {
        self.history.clear();
        self.history.time = time;
    }

    /// The room that [`Self::encode`] wants for `record`.
    #[inline(always)]
    pub fn room_for(record: &Record<'_>) -> usize {
        let strings = match record {
            Record::Event(_) => return SHORT_ROOM,
            Record::Module(module) => module.path.len() + module.build_id.len(),
            Record::ThreadName(text)
            | Record::Command(text)
            | Record::Phase(text)
            | Record::Buffer { name: text, .. }
            | Record::MemoryType { name: text, .. } => text.len(),
            _ => 0,
        };
        LONGEST_FIXED_PART + strings
    }

    /// Writes `record` at the start of `output` and returns its length, or returns `None` if
    /// `output` is shorter than [`Self::room_for`].
    ///
    /// `time` is in ticks. One that is earlier than the last record's counts as equal to it, and
    /// frames, threads and [`Record::ForgetStacks`] keep the last record's.
    pub fn encode(&mut self, time: u64, record: &Record<'_>, output: &mut [u8]) -> Option<usize> {
        let output = output.get_mut(..Self::room_for(record))?;
        let short = match record {
            Record::Event(event) => self.encode_short(time, event, output),
            _ => None,
        };
        Some(short.unwrap_or_else(|| self.other(time, record, output)))
    }

    /// As [`Self::encode`], but `None` also for an event that has no short form. It is inlined, so
    /// that a caller pays only for its own operation.
    #[inline(always)]
    pub fn encode_short(&mut self, time: u64, event: &Event, output: &mut [u8]) -> Option<usize> {
        let bytes = output.first_chunk_mut().filter(|_| has_short_form(event))?;
        Some(self.short_event(time, event, ShortWriter { bytes, length: 0 }))
    }

    #[inline(always)]
    fn advance(&mut self, time: u64) -> u64 {
        let elapsed = time.saturating_sub(self.history.time);
        self.history.time += elapsed;
        elapsed
    }

    #[inline(always)]
    fn short_event(&mut self, time: u64, event: &Event, mut writer: ShortWriter<'_>) -> usize {
        let elapsed = self.advance(time);
        let form = match event.operation {
            Operation::Free if event.address == self.history.latest => tag::FREE_LATEST,
            Operation::Free => tag::FREE,
            Operation::Realloc => tag::REALLOC,
            _ => tag::ALLOC,
        };
        let guess = self.history.guess(event.stack);
        let new_origin = (event.flags, event.queue) != (guess.flags, guess.queue);
        let details = if new_origin || event.size != guess.size {
            tag::DETAILS
        } else {
            0
        };

        writer.byte(tag::BLOCK | form | details | event.stack as u8 & tag::STACK);
        writer.number(u64::from(event.stack >> tag::STACK_BITS));
        writer.number(elapsed);
        if details != 0 {
            writer.number(event.size << 1 | u64::from(new_origin));
            if new_origin {
                writer.number(event.flags.into());
                writer.number(event.queue.into());
            }
            (guess.size, guess.flags, guess.queue) = (event.size, event.flags, event.queue);
        }
        if form != tag::FREE_LATEST {
            write_address(&mut writer, event.address, guess.address);
        }
        guess.address = event.address;
        if event.operation != Operation::Free {
            writer.number(event.duration);
            if form == tag::REALLOC {
                write_address(&mut writer, event.old_address, event.address);
            }
            self.history.latest = event.address;
        }
        writer.length.into()
    }

    fn other(&mut self, time: u64, record: &Record<'_>, output: &mut [u8]) -> usize {
        let mut writer = Writer::new(output);
        match *record {
            Record::Frame {
                caller,
                module,
                address,
            } => {
                writer.byte(tag::FRAME);
                writer.number(self.history.frames.wrapping_sub(caller).into());
                writer.number(module.into());
                writer.number(address);
                self.history.frames = self.history.frames.wrapping_add(1);
            }
            Record::ForgetStacks => {
                writer.byte(tag::FORGET_STACKS);
                self.history.frames = 0;
            }
            Record::Continuation => writer.byte(tag::CONTINUATION),
            Record::Thread(id) => {
                writer.byte(tag::THREAD);
                writer.number(id.into());
            }
            _ => {
                let mut measure = Writer::new(&mut []);
                if let Some(tag) = write_fields(&mut measure, record) {
                    writer.byte(tag);
                    writer.number(self.advance(time));
                    writer.number(measure.length as u64);
                    write_fields(&mut writer, record);
                }
            }
        }
        writer.length
    }
}

#[inline(always)]
fn has_short_form(event: &Event) -> bool {
    let fits = match event.operation {
        Operation::Alloc => event.old_address == 0,
        Operation::Free => event.old_address | event.duration == 0,
        Operation::Realloc => true,
        _ => false,
    };
    fits && event.memory_type | event.device == 0 && event.size >> 63 == 0
}

#[inline(always)]
fn write_address(writer: &mut ShortWriter<'_>, address: u64, base: u64) {
    let distance = address.wrapping_sub(base) as i64;
    if distance % ADDRESS_STEP == 0 {
        writer.number(zigzag(distance / ADDRESS_STEP) + 1);
    } else {
        writer.number(WHOLE_ADDRESS);
        writer.number(address);
    }
}

/// Writes the fields of a record that has a length, and returns its tag.
fn write_fields(writer: &mut Writer<'_>, record: &Record<'_>) -> Option<u8> {
    Some(match *record {
        Record::Event(event) => {
            for field in [
                event.operation as u64,
                event.stack.into(),
                event.duration,
                event.address,
                event.size,
                event.old_address,
                event.flags.into(),
                event.queue.into(),
                event.memory_type.into(),
                event.device.into(),
            ] {
                writer.number(field);
            }
            tag::EVENT
        }
        Record::Module(module) => {
            writer.string(module.path);
            writer.string(module.build_id);
            writer.number(module.bias);
            tag::MODULE
        }
        Record::ThreadName(name) => {
            writer.string(name);
            tag::THREAD_NAME
        }
        Record::Command(arguments) => {
            writer.string(arguments);
            tag::COMMAND
        }
        Record::Resident { current, peak } => {
            writer.number(current);
            writer.number(peak);
            tag::RESIDENT
        }
        Record::MemoryType { id, name } => {
            writer.number(id.into());
            writer.string(name);
            tag::MEMORY_TYPE
        }
        Record::Phase(name) => {
            writer.string(name);
            tag::PHASE
        }
        Record::Buffer {
            id,
            address,
            size,
            access,
            name,
        } => {
            for field in [id.into(), address, size, access.into()] {
                writer.number(field);
            }
            writer.string(name);
            tag::BUFFER
        }
        Record::BufferEnd(id) => {
            writer.number(id.into());
            tag::BUFFER_END
        }
        Record::Touched {
            address,
            size,
            access,
        } => {
            for field in [address, size, access.into()] {
                writer.number(field);
            }
            tag::TOUCHED
        }
        Record::Lost(lost) => {
            let (kind, stack, entry) = (
                lost.is_indirect.into(),
                lost.stack.into(),
                lost.entry.into(),
            );
            for field in [lost.address, kind, lost.size, stack, entry] {
                writer.number(field);
            }
            tag::LOST
        }
        Record::Pointer(address) => {
            writer.number(address);
            tag::POINTER
        }
        Record::Scan(scan) => {
            let (obstacle, flags) = (scan.obstacle.into(), scan.flags.into());
            for field in [obstacle, flags, scan.reachable_bytes, scan.reachable_blocks] {
                writer.number(field);
            }
            tag::SCAN
        }
        Record::Frame { .. }
        | Record::ForgetStacks
        | Record::Thread(_)
        | Record::Continuation
        | Record::Unknown => {
            return None;
        }
    })
}
