//! The file of one process: its headers, and what a replay learns of it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::Result;
use tapmalloc_trace::{ChunkHeader, FileHeader, FormatError};

use super::catalog::{Catalog, Facts};
use super::file::{explain, read_up_to};
use super::item::Item;
use super::lane::{Chunk, Lane};

pub trait Source: Read + Seek {}
impl<T: Read + Seek> Source for T {}

/// One process, up to its exit or its next `exec`.
pub struct Process {
    pub path: PathBuf,
    pub header: FileHeader,
    /// When its recording began, on the clock of its [`Trace`](super::Trace).
    pub start: u64,
    /// The time of its last item. It is known after a replay.
    pub end: u64,
    pub facts: Facts,
    /// The file is shorter than its header says.
    pub truncated: bool,
    /// The file holds records that its headers do not count. It is known after a replay.
    pub has_uncounted: bool,
    /// How many bytes of records no checksum covers.
    pub unchecked: u64,
    /// The chunks of each lane as they were at the opening, so that all replays are alike.
    lanes: Vec<Vec<Chunk>>,
    /// `None` while it is closed.
    file: Option<Box<dyn Source>>,
}

impl Process {
    /// Reads the headers of the file and of its chunks, and the program's arguments.
    pub fn open(path: &Path, mut file: impl Source + 'static) -> Result<Self> {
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
        let mut process = Self {
            path: path.into(),
            header,
            start: 0,
            end: 0,
            facts: Facts::default(),
            truncated: length < header.file_length,
            has_uncounted,
            unchecked: lanes.values().flatten().map(unchecked).sum(),
            lanes: lanes.into_values().collect(),
            file: Some(Box::new(file)),
        };
        // The arguments come before the first item.
        let first = process.lanes(0).next();
        if let Some(mut lane) = first {
            process.next(&mut lane, &mut Catalog::default(), &|_| ())?;
        }
        Ok(process)
    }

    /// Closes the file until it is read again. A build leaves more traces than one may have open.
    pub fn close(&mut self) {
        self.file = None;
    }

    /// The program's name, without its folder.
    pub fn program(&self) -> &str {
        let path = self.facts.command.first().map_or("", String::as_str);
        path.rsplit('/').next().unwrap_or_default()
    }

    pub(super) fn record_bytes(&self) -> u64 {
        let chunks = self.lanes.iter().flatten();
        chunks.map(|chunk| u64::from(chunk.header.used)).sum()
    }

    /// Its lanes, at their start. Their items will name it by `index`.
    pub(super) fn lanes(&self, index: usize) -> impl Iterator<Item = Lane> {
        (self.lanes.iter()).map(move |chunks| Lane::new(chunks.clone(), index as u32, self.start))
    }

    /// The next item of one of its lanes.
    #[inline(always)]
    pub(super) fn next(
        &mut self,
        lane: &mut Lane,
        catalog: &mut Catalog,
        progress: &dyn Fn(u64),
    ) -> Result<Option<Item>> {
        loop {
            let item = lane.next(&self.header, catalog, &mut self.facts);
            if let Some(item) = item.map_err(explain)? {
                return Ok(Some(item));
            }
            self.has_uncounted |= lane.leave_chunk(self.file()?)?;
            match lane.refill(self.file()?)? {
                Some(bytes) => progress(bytes),
                None => return Ok(None),
            }
        }
    }

    fn file(&mut self) -> io::Result<&mut Box<dyn Source>> {
        let file = match self.file.take() {
            Some(file) => file,
            None => Box::new(File::open(&self.path)?),
        };
        Ok(self.file.insert(file))
    }
}
