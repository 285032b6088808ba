//! Reads a trace as one stream of [`Item`]s in time order.
//!
//! The file is untrusted. Memory follows the distinct stacks and one chunk for each lane, and no
//! allocation is larger than the bytes that back it.

mod catalog;
mod file;
mod item;
mod lane;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::io::{Read, Seek, SeekFrom};

use anyhow::Result;
use tapmalloc_trace::{ChunkHeader, FileHeader, FormatError};

pub use self::catalog::{Catalog, Mark, ModuleFile};
use self::file::{explain, read_up_to};
pub use self::item::{Call, Item};
use self::lane::{Chunk, Lane};

/// An open trace.
pub struct Trace<R> {
    file: R,
    pub header: FileHeader,
    /// The file is shorter than its header says.
    pub truncated: bool,
    /// The file holds records that its headers do not count. It is known after a replay.
    pub has_uncounted: bool,
    /// How many bytes of records no checksum covers.
    pub unchecked: u64,
    /// What has been read so far, other than items.
    pub catalog: Catalog,
    lanes: Vec<Lane>,
    /// Hears how many bytes of records were just read.
    pub progress: Box<dyn Fn(u64)>,
}

impl<R: Read + Seek> Trace<R> {
    /// Reads the headers of the file and of its chunks.
    pub fn open(mut file: R) -> Result<Self> {
        let header = read_up_to(&mut file, 0, FileHeader::LENGTH)?;
        let header = FileHeader::parse(&header).map_err(explain)?;
        let length = file.seek(SeekFrom::End(0))?;

        let mut lanes = BTreeMap::<u16, Vec<Chunk>>::new();
        let mut offset = u64::from(header.first_chunk);
        while offset < header.file_length {
            let bytes = read_up_to(&mut file, offset, ChunkHeader::LENGTH)?;
            if bytes.len() < ChunkHeader::LENGTH {
                break;
            }
            let chunk = ChunkHeader::parse(&bytes).map_err(explain)?;
            let earlier = lanes.entry(chunk.lane).or_default();
            let unsealed = |last: &Chunk| last.header.sealed() != last.header.used;
            if chunk.sequence != earlier.len() as u16 || earlier.last().is_some_and(unsealed) {
                return Err(explain(FormatError::Damaged("a chunk is out of order")));
            }
            earlier.push(Chunk {
                offset,
                header: chunk,
            });
            offset += u64::from(chunk.length);
        }
        if offset > header.file_length {
            return Err(explain(FormatError::Damaged("a chunk is too long")));
        }
        // A trace that is being written has moved on by now.
        let beyond = ChunkHeader::parse(&read_up_to(&mut file, offset, ChunkHeader::LENGTH)?);
        let has_uncounted = beyond.is_ok_and(|chunk| chunk.used != 0)
            && FileHeader::parse(&read_up_to(&mut file, 0, FileHeader::LENGTH)?) == Ok(header);
        let unchecked = |chunk: &Chunk| u64::from(chunk.header.used - chunk.header.sealed());
        Ok(Self {
            file,
            header,
            truncated: length < header.file_length,
            has_uncounted,
            unchecked: lanes.values().flatten().map(unchecked).sum(),
            catalog: Catalog::default(),
            lanes: lanes.into_values().map(Lane::new).collect(),
            progress: Box::new(|_| ()),
        })
    }

    /// The bytes of records, which is what `progress` adds up to.
    pub fn record_bytes(&self) -> u64 {
        self.lanes.iter().map(Lane::unread_bytes).sum()
    }

    /// Passes each item to `visit`. A second call finds none.
    pub fn replay(&mut self, mut visit: impl FnMut(&Item) -> Result<()>) -> Result<()> {
        let mut waiting = BinaryHeap::new();
        let mut heads = Vec::new();
        for index in 0..self.lanes.len() {
            let head = self.next_of(index)?;
            waiting.extend(head.map(|item| Reverse((item.time(), index))));
            heads.push(head);
        }
        while let Some(Reverse((_, index))) = waiting.pop() {
            let limit = waiting.peek().map_or(u64::MAX, |Reverse((time, _))| *time);
            let mut head = heads[index];
            while let Some(item) = &head {
                if item.time() > limit {
                    waiting.push(Reverse((item.time(), index)));
                    break;
                }
                self.catalog.run_time = item.time();
                visit(item)?;
                head = self.next_of(index)?;
            }
            heads[index] = head;
        }
        Ok(())
    }

    /// The program's arguments, which are at the start, without a replay.
    pub fn into_command(mut self) -> Result<Vec<String>> {
        if !self.lanes.is_empty() {
            self.next_of(0)?;
        }
        Ok(self.catalog.command)
    }

    #[inline(always)]
    fn next_of(&mut self, index: usize) -> Result<Option<Item>> {
        let lane = &mut self.lanes[index];
        loop {
            if let Some(item) = lane
                .next(&self.header, &mut self.catalog)
                .map_err(explain)?
            {
                return Ok(Some(item));
            }
            self.has_uncounted |= lane.leave_chunk(&mut self.file)?;
            match lane.refill(&mut self.file)? {
                Some(bytes) => (self.progress)(bytes),
                None => return Ok(None),
            }
        }
    }
}
