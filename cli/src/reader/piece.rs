//! One file: a whole trace, or one piece of a trace that has a size limit.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tapmalloc_trace::{ChunkHeader, FileHeader, FormatError, State};

use super::file::{explain, read_up_to};
use super::lane::Chunk;

pub trait Source: Read + Seek {}
impl<T: Read + Seek> Source for T {}

pub(super) struct Piece {
    pub path: PathBuf,
    pub header: FileHeader,
    pub truncated: bool,
    pub has_uncounted: bool,
    pub unchecked: u64,
    /// The chunks of each lane as they were at the opening, so that all replays are alike.
    pub lanes: Vec<Vec<Chunk>>,
    /// `None` while it is closed.
    file: Option<Box<dyn Source>>,
}

impl Piece {
    /// Reads the headers of the file and of its chunks.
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
        Ok(Self {
            path: path.into(),
            header,
            truncated: length < header.file_length,
            has_uncounted,
            unchecked: lanes.values().flatten().map(unchecked).sum(),
            lanes: lanes.into_values().collect(),
            file: Some(Box::new(file)),
        })
    }

    /// The latest piece of a recording stays open, since the next one may take its name.
    pub fn close(&mut self) {
        if self.header.piece == 0 || self.header.state != State::Recording {
            self.file = None;
        }
    }

    pub fn is_closed(&self) -> bool {
        self.file.is_none()
    }

    pub fn file(&mut self) -> Result<&mut Box<dyn Source>> {
        let file = match self.file.take() {
            Some(file) => file,
            None => Box::new(self.reopen()?),
        };
        Ok(self.file.insert(file))
    }

    fn reopen(&self) -> Result<File> {
        let mut file = File::open(&self.path)?;
        let found = FileHeader::parse(&read_up_to(&mut file, 0, FileHeader::LENGTH)?);
        ensure!(
            found.is_ok_and(|found| found.monotonic_start == self.header.monotonic_start),
            "another file took its name while it was read. Try again"
        );
        Ok(file)
    }
}
