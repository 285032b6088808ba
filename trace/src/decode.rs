//! Turns a lane's bytes back into records.
//!
//! The bytes are untrusted: any input gives a record or an error. A record that comes out names
//! only frames and modules that the lane has defined.

use crate::bytes::{Reader, narrow, unzigzag};
use crate::wire::{ADDRESS_STEP, History, WHOLE_ADDRESS, tag};
use crate::{Event, FormatError, Lost, Module, Operation, Record, Scan};

/// The reading end of one lane.
pub struct Decoder {
    history: History,
    modules: u64,
}

impl Default for Decoder {
    fn default() -> Self {
        Self::new()
    }
}

impl Decoder {
    /// The decoder for the start of a lane.
    pub const fn new() -> Self {
        Self {
            history: History::new(),
            modules: 0,
        }
    }

    /// Takes one record off the front of `input`, and returns it with its time in ticks. After an
    /// error the rest of the lane cannot be read.
    #[inline(always)]
    pub fn decode<'a>(&mut self, input: &mut &'a [u8]) -> Result<(u64, Record<'a>), FormatError> {
        let mut reader = Reader(input);
        let record = match reader.byte()? {
            first @ tag::BLOCK.. => Record::Event(self.short_event(first, &mut reader)?),
            first => self.other(first, &mut reader)?,
        };
        if matches!(record, Record::Event(event) if event.stack > self.history.frames) {
            return Err(FormatError::Damaged("an event has an undefined stack"));
        }
        *input = reader.0;
        Ok((self.history.time, record))
    }

    #[inline(always)]
    fn advance(&mut self, reader: &mut Reader<'_>) -> Result<(), FormatError> {
        let time = self.history.time.checked_add(reader.number()?);
        self.history.time = time.ok_or(FormatError::Damaged("its clock overflows"))?;
        Ok(())
    }

    #[inline(always)]
    fn short_event(&mut self, first: u8, reader: &mut Reader<'_>) -> Result<Event, FormatError> {
        let form = first & tag::FORM;
        let mut event = Event::new(match form {
            tag::ALLOC => Operation::Alloc,
            tag::REALLOC => Operation::Realloc,
            _ => Operation::Free,
        });
        let high = u64::from(reader.small_number()?) << tag::STACK_BITS;
        event.stack = narrow(high | u64::from(first & tag::STACK))?;
        self.advance(reader)?;

        let latest = self.history.latest;
        let guess = self.history.guess(event.stack);
        if first & tag::DETAILS != 0 {
            let size = reader.number()?;
            guess.size = size >> 1;
            if size & 1 != 0 {
                guess.flags = reader.small_number()?;
                guess.queue = reader.small_number()?;
            }
        }
        guess.address = match form {
            tag::FREE_LATEST => latest,
            _ => read_address(reader, guess.address)?,
        };
        (event.address, event.size) = (guess.address, guess.size);
        (event.flags, event.queue) = (guess.flags, guess.queue);
        if event.operation != Operation::Free {
            event.duration = reader.number()?;
            if form == tag::REALLOC {
                event.old_address = read_address(reader, event.address)?;
            }
            self.history.latest = event.address;
        }
        Ok(event)
    }

    fn other<'a>(&mut self, first: u8, reader: &mut Reader<'a>) -> Result<Record<'a>, FormatError> {
        match first {
            0 => Err(FormatError::Damaged("a record has no tag")),
            tag::FRAME => self.frame(reader),
            tag::FORGET_STACKS => {
                (self.history.frames, self.modules) = (0, 0);
                Ok(Record::ForgetStacks)
            }
            tag::CONTINUATION => Ok(Record::Continuation),
            tag::THREAD => Ok(Record::Thread(reader.small_number()?)),
            1..tag::FIRST_ESSENTIAL => {
                self.advance(reader)?;
                match self.fields(first, &mut Reader(reader.string()?)) {
                    Err(FormatError::Truncated) => {
                        Err(FormatError::Damaged("a record lacks a field"))
                    }
                    result => result,
                }
            }
            _ => Err(FormatError::Newer),
        }
    }

    fn frame<'a>(&mut self, reader: &mut Reader<'a>) -> Result<Record<'a>, FormatError> {
        let caller = self.history.frames.checked_sub(reader.small_number()?);
        let (module, address) = (reader.small_number()?, reader.number()?);
        match (caller, self.history.frames.checked_add(1)) {
            (Some(caller), Some(frames)) if u64::from(module) <= self.modules => {
                self.history.frames = frames;
                Ok(Record::Frame {
                    caller,
                    module,
                    address,
                })
            }
            _ => Err(FormatError::Damaged(
                "a frame has an undefined caller or module",
            )),
        }
    }

    fn fields<'a>(
        &mut self,
        first: u8,
        reader: &mut Reader<'a>,
    ) -> Result<Record<'a>, FormatError> {
        Ok(match first {
            tag::EVENT => match Operation::from_code(reader.number()?) {
                None => Record::Unknown,
                Some(operation) => Record::Event(Event {
                    operation,
                    stack: reader.small_number()?,
                    duration: reader.number()?,
                    address: reader.number()?,
                    size: reader.number()?,
                    old_address: reader.number()?,
                    flags: reader.small_number()?,
                    queue: reader.small_number()?,
                    memory_type: reader.small_number()?,
                    device: reader.small_number()?,
                }),
            },
            tag::MODULE => {
                self.modules += 1;
                Record::Module(Module {
                    path: reader.string()?,
                    build_id: reader.string()?,
                    bias: reader.number()?,
                })
            }
            tag::THREAD_NAME => Record::ThreadName(reader.string()?),
            tag::COMMAND => Record::Command(reader.string()?),
            tag::RESIDENT => Record::Resident {
                current: reader.number()?,
                peak: reader.number()?,
            },
            tag::MEMORY_TYPE => Record::MemoryType {
                id: reader.small_number()?,
                name: reader.string()?,
            },
            tag::PHASE => Record::Phase(reader.string()?),
            tag::BUFFER => Record::Buffer {
                id: reader.small_number()?,
                address: reader.number()?,
                size: reader.number()?,
                access: reader.small_number()?,
                name: reader.string()?,
            },
            tag::BUFFER_END => Record::BufferEnd(reader.small_number()?),
            tag::TOUCHED => Record::Touched {
                address: reader.number()?,
                size: reader.number()?,
                access: reader.small_number()?,
            },
            tag::LOST => Record::Lost(Lost {
                address: reader.number()?,
                is_indirect: reader.number()? != 0,
                size: reader.number()?,
                stack: reader.small_number()?,
                entry: reader.small_number()?,
            }),
            tag::POINTER => Record::Pointer(reader.number()?),
            tag::SCAN => Record::Scan(Scan {
                obstacle: reader.small_number()?,
                flags: reader.small_number()?,
                reachable_bytes: reader.number()?,
                reachable_blocks: reader.number()?,
            }),
            _ => Record::Unknown,
        })
    }
}

#[inline(always)]
fn read_address(reader: &mut Reader<'_>, base: u64) -> Result<u64, FormatError> {
    match reader.number()? {
        WHOLE_ADDRESS => reader.number(),
        steps => Ok(base.wrapping_add_signed(unzigzag(steps - 1).wrapping_mul(ADDRESS_STEP))),
    }
}
