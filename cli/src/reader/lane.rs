//! Reads one lane, and renumbers its frames and modules into the catalog.

use std::io::{Read, Seek};
use std::vec;

use anyhow::Result;
use tapmalloc_trace::{ChunkHeader, Decoder, FileHeader, FormatError, Lost, Record};

use super::catalog::{Catalog, Facts, Mark};
use super::file::{explain, read_up_to};
use super::item::{Call, Item, ScanPart};

#[derive(Clone, Copy)]
pub struct Chunk {
    pub offset: u64,
    pub header: ChunkHeader,
}

pub struct Lane {
    chunks: vec::IntoIter<Chunk>,
    /// The chunk that `records` are from.
    loaded: Option<Chunk>,
    records: Vec<u8>,
    position: usize,
    /// The file ends within `records`.
    cut: bool,
    decoder: Box<Decoder>,
    /// The index of its process, and the time at which that began.
    process: u32,
    origin: u64,
    thread: u32,
    /// The catalog's numbers, by the lane's. The decoder lets no undefined number through.
    stacks: Vec<u32>,
    modules: Vec<u32>,
}

impl Lane {
    pub fn new(chunks: Vec<Chunk>, process: u32, origin: u64) -> Self {
        Self {
            chunks: chunks.into_iter(),
            loaded: None,
            records: Vec::new(),
            position: 0,
            cut: false,
            decoder: Box::default(),
            process,
            origin,
            thread: 0,
            stacks: vec![0],
            modules: vec![0],
        }
    }

    /// Checks the unused rest of the chunk that has been read, since no checksum covers a chunk's
    /// header. True if records lie there.
    pub fn leave_chunk(&mut self, file: &mut (impl Read + Seek)) -> Result<bool> {
        let Some(Chunk { offset, header }) = self.loaded.take() else {
            return Ok(false);
        };
        let used = ChunkHeader::LENGTH + header.used as usize;
        let rest = read_up_to(file, offset + used as u64, header.length as usize - used)?;
        // A trace that is being written has moved on by now.
        if ChunkHeader::parse(&read_up_to(file, offset, ChunkHeader::LENGTH)?) != Ok(header) {
            return Ok(false);
        }
        if (rest.windows(ChunkHeader::LENGTH)).any(|bytes| ChunkHeader::parse(bytes).is_ok()) {
            return Err(explain(FormatError::Damaged("a chunk is too long")));
        }
        // The process may have died between writing one record and counting it, but not two.
        let (is_last, mut rest) = (self.chunks.len() == 0, &rest[..]);
        Ok(is_last && (0..2).all(|_| self.decoder.decode(&mut rest).is_ok()))
    }

    /// Loads the next chunk, if there is one, and returns its size.
    pub fn refill(&mut self, file: &mut (impl Read + Seek)) -> Result<Option<u64>> {
        self.loaded = self.chunks.next();
        let Some(Chunk { offset, header }) = self.loaded else {
            return Ok(None);
        };
        self.records = read_up_to(
            file,
            offset + ChunkHeader::LENGTH as u64,
            header.used as usize,
        )?;
        header.verify(&self.records).map_err(explain)?;
        self.position = 0;
        self.cut = self.records.len() < header.used as usize;
        Ok(Some(header.used.into()))
    }

    /// The next item of the loaded chunk.
    #[inline(always)]
    pub fn next(
        &mut self,
        header: &FileHeader,
        catalog: &mut Catalog,
        facts: &mut Facts,
    ) -> Result<Option<Item>, FormatError> {
        let time = |ticks| self.origin.saturating_add(header.nanoseconds(ticks).max(1));
        while self.position < self.records.len() {
            let mut input = &self.records[self.position..];
            let (ticks, record) = match self.decoder.decode(&mut input) {
                Ok(decoded) => decoded,
                Err(FormatError::Truncated) if self.cut => break,
                Err(FormatError::Truncated) => {
                    return Err(FormatError::Damaged("a record overruns its chunk"));
                }
                Err(error) => return Err(error),
            };
            self.position = self.records.len() - input.len();
            let process = self.process;
            let scan = |part| {
                Ok(Some(Item::Scan {
                    time: time(ticks),
                    process,
                    part,
                }))
            };
            match record {
                Record::Event(mut event) => {
                    event.stack = self.stacks[event.stack as usize];
                    catalog.note_call(&mut event);
                    // A call too quick for the clock, or one that is reported before it is made,
                    // is given a nanosecond.
                    let end = time(ticks);
                    let start = end.saturating_sub(header.nanoseconds(event.duration).max(1));
                    return Ok(Some(Item::Call(Call {
                        event,
                        process: self.process,
                        thread: self.thread,
                        start,
                        end,
                    })));
                }
                Record::Resident { current, peak } => {
                    facts.peak_resident = facts.peak_resident.max(peak);
                    return Ok(Some(Item::Resident {
                        time: time(ticks),
                        process: self.process,
                        bytes: current,
                        peak,
                        // These two depend on other lanes, so the replay fills them in.
                        total: 0,
                        gap: false,
                    }));
                }
                Record::Frame {
                    caller,
                    module,
                    address,
                } => {
                    let (caller, module) =
                        (self.stacks[caller as usize], self.modules[module as usize]);
                    self.stacks.push(catalog.stack(caller, module, address));
                }
                Record::Lost(Lost {
                    address,
                    is_indirect,
                    ..
                }) => {
                    return scan(ScanPart::Lost {
                        address,
                        is_indirect,
                    });
                }
                Record::Pointer(address) => return scan(ScanPart::Pointer(address)),
                Record::Scan(end) => {
                    if facts.scan.insert(end).obstacle().is_none() {
                        return scan(ScanPart::End);
                    }
                }
                Record::Module(module) => self.modules.push(catalog.module(&module)),
                Record::ForgetStacks => {
                    self.stacks.truncate(1);
                    self.modules.truncate(1);
                }
                Record::Thread(thread) => self.thread = thread,
                Record::ThreadName(name) => drop(catalog.threads.insert(self.thread, text(name))),
                Record::MemoryType { id, name } => {
                    drop(catalog.memory_types.insert(id, text(name)))
                }
                Record::Command(arguments) => {
                    let arguments = arguments.strip_suffix(&[0]).unwrap_or(arguments);
                    facts.command = arguments.split(|&byte| byte == 0).map(text).collect();
                }
                other => facts.marks.extend(mark(other).map(|mark| (ticks, mark))),
            }
        }
        Ok(None)
    }
}

fn mark(record: Record<'_>) -> Option<Mark> {
    Some(match record {
        Record::Phase(name) => Mark::Phase(text(name)),
        Record::Buffer {
            id,
            address,
            size,
            access,
            name,
        } => Mark::Buffer {
            id,
            address,
            size,
            access,
            name: text(name),
        },
        Record::BufferEnd(id) => Mark::BufferEnd(id),
        Record::Touched {
            address,
            size,
            access,
        } => Mark::Touched {
            address,
            size,
            access,
        },
        _ => return None,
    })
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
