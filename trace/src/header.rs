//! The fixed-size headers of the file and of its chunks.
//!
//! A field that changes while a program runs is one aligned word, so that a single store updates
//! it and a trace is consistent whenever the program dies.

use crate::FormatError;
use crate::bytes::{Reader, Writer, checksum};

const FILE_MAGIC: &[u8; 8] = b"\x89TAP\r\n\x1a\n";
const CHUNK_MAGIC: &[u8; 4] = b"TAPC";
const VERSION: u32 = 1;
/// The bytes of the file header that never change, and that its checksum covers.
const CHECKED_LENGTH: usize = 60;

/// How far a recording got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// The process still runs, or it ended by a signal, `_exit` or `exec`.
    #[default]
    Recording = 0,
    /// The process called `exit`.
    Exited = 1,
    /// The recorder gave up, as it does on a full disk, or began the next piece. The process went on.
    Stopped = 2,
}

/// The start of a trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileHeader {
    /// The file offset of the first chunk.
    pub first_chunk: u32,
    /// The recorded process.
    pub process: u32,
    /// Its parent.
    pub parent: u32,
    /// `CLOCK_MONOTONIC` at tick 0, in nanoseconds.
    pub monotonic_start: u64,
    /// `CLOCK_REALTIME` at tick 0, in nanoseconds.
    pub unix_start: u64,
    /// The mean number of bytes between sampled blocks, or 0 if every block is recorded.
    pub sample_interval: u64,
    /// The size of a page in the recorded process.
    pub page_size: u32,
    /// An OR of [`Self::FORKED`] and [`Self::UNHOOKED`].
    pub flags: u32,
    /// How many pieces of the recording came before this file. Their events are not in it.
    pub piece: u32,
    /// The length of a tick in femtoseconds. The recorder refines it as it goes.
    pub tick_length: u64,
    /// The file offset at which the last chunk ends.
    pub file_length: u64,
    /// How far the recording got.
    pub state: State,
    /// It is [`State::Stopped`] because the recording goes on in the next piece.
    pub is_continued: bool,
    /// How often the process and its forks have become another program.
    pub execs: u32,
    /// How many of its forks have no trace, other than those that ended in order with no need of one.
    pub untraced_forks: u32,
    /// If the process ended under a seccomp filter of its own, the flags of the scan that it left out.
    #[doc(hidden)]
    pub sandboxed_end: u32,
    /// In a fork, the [`Self::monotonic_start`] of the process that started its program, or 0.
    pub program_start: u64,
}

impl FileHeader {
    /// The number of bytes that the header takes.
    pub const LENGTH: usize = 128;
    /// The offset of [`Self::tick_length`], a 64-bit word.
    #[doc(hidden)]
    pub const TICK_LENGTH_OFFSET: usize = 64;
    /// The offset of [`Self::file_length`], a 64-bit word.
    #[doc(hidden)]
    pub const FILE_LENGTH_OFFSET: usize = 72;
    /// The offset of [`Self::state`], a 64-bit word.
    #[doc(hidden)]
    pub const STATE_OFFSET: usize = 80;
    /// The offsets of two 32-bit words, of which at least one is [`Self::checksum`].
    #[doc(hidden)]
    pub const CHECKSUM_OFFSETS: [usize; 2] = [88, 92];
    /// The offset of [`Self::execs`], a 32-bit word.
    #[doc(hidden)]
    pub const EXECS_OFFSET: usize = 96;
    /// The offset of [`Self::untraced_forks`], a 32-bit word.
    #[doc(hidden)]
    pub const UNTRACED_FORKS_OFFSET: usize = 100;
    /// The offset of [`Self::sandboxed_end`], a 32-bit word.
    #[doc(hidden)]
    pub const SANDBOXED_END_OFFSET: usize = 104;
    /// The offset of a 32-bit word that is [`Self::CONTINUED`] for [`Self::is_continued`].
    #[doc(hidden)]
    pub const CONTINUED_OFFSET: usize = 124;
    /// No checksum covers that word, so it is one that damage is unlikely to make.
    #[doc(hidden)]
    pub const CONTINUED: u32 = u32::from_le_bytes(*b"MORE");
    /// The process began by `fork`, so it holds blocks that are in its parent's trace.
    pub const FORKED: u32 = 1;
    /// No hooks were installed, so the trace has only the heap's own mappings.
    pub const UNHOOKED: u32 = 2;

    /// The header as it stands in a file.
    #[doc(hidden)]
    pub fn to_bytes(&self) -> [u8; Self::LENGTH] {
        let mut checked = [0; CHECKED_LENGTH];
        let mut writer = Writer::new(&mut checked);
        writer.raw(FILE_MAGIC);
        for field in [VERSION, self.first_chunk, self.process, self.parent] {
            writer.raw(&field.to_le_bytes());
        }
        for field in [self.monotonic_start, self.unix_start, self.sample_interval] {
            writer.raw(&field.to_le_bytes());
        }
        for field in [self.page_size, self.flags, self.piece] {
            writer.raw(&field.to_le_bytes());
        }

        let mut bytes = [0; Self::LENGTH];
        let mut writer = Writer::new(&mut bytes);
        writer.raw(&checked);
        writer.raw(&checksum(&checked).to_le_bytes());
        writer.raw(self.changing_bytes().as_flattened());
        writer.raw([self.checksum().to_le_bytes(); 2].as_flattened());
        writer.raw(
            [self.execs, self.untraced_forks, self.sandboxed_end, 0]
                .map(u32::to_le_bytes)
                .as_flattened(),
        );
        writer.raw(&self.program_start.to_le_bytes());
        if self.is_continued {
            Writer::new(&mut bytes[Self::CONTINUED_OFFSET..]).raw(&Self::CONTINUED.to_le_bytes());
        }
        bytes
    }

    fn changing_bytes(&self) -> [[u8; 8]; 3] {
        [self.tick_length, self.file_length, self.state as u64].map(u64::to_le_bytes)
    }

    /// The checksum of the fields that change during a recording.
    #[doc(hidden)]
    pub fn checksum(&self) -> u32 {
        checksum(self.changing_bytes().as_flattened())
    }

    /// Reads the header from the first bytes of a file.
    pub fn parse(bytes: &[u8]) -> Result<Self, FormatError> {
        if bytes
            .iter()
            .zip(FILE_MAGIC)
            .any(|(found, expected)| found != expected)
        {
            return Err(FormatError::Foreign);
        }
        let mut reader = Reader(bytes);
        reader.array::<8>()?;
        match u32::from_le_bytes(reader.array()?) {
            VERSION => {}
            0 => return Err(FormatError::Damaged("its version is 0")),
            _ => return Err(FormatError::Newer),
        }
        let mut header = Self {
            first_chunk: u32::from_le_bytes(reader.array()?),
            process: u32::from_le_bytes(reader.array()?),
            parent: u32::from_le_bytes(reader.array()?),
            monotonic_start: u64::from_le_bytes(reader.array()?),
            unix_start: u64::from_le_bytes(reader.array()?),
            sample_interval: u64::from_le_bytes(reader.array()?),
            page_size: u32::from_le_bytes(reader.array()?),
            flags: u32::from_le_bytes(reader.array()?),
            piece: u32::from_le_bytes(reader.array()?),
            ..Self::default()
        };
        let sum = u32::from_le_bytes(reader.array()?);
        if sum != checksum(&Reader(bytes).array::<CHECKED_LENGTH>()?) {
            return Err(FormatError::Damaged("the header fails its checksum"));
        }
        header.tick_length = u64::from_le_bytes(reader.array()?);
        header.file_length = u64::from_le_bytes(reader.array()?);
        header.state = match u64::from_le_bytes(reader.array()?) {
            0 => State::Recording,
            1 => State::Exited,
            2 => State::Stopped,
            _ => return Err(FormatError::Damaged("the header has an unknown state")),
        };
        // The first release left both at zero.
        let sums = [reader.array()?, reader.array()?].map(u32::from_le_bytes);
        if sums != [0; 2] && !sums.contains(&header.checksum()) {
            return Err(FormatError::Damaged("the header fails its checksum"));
        }
        let mut count = || reader.array().map_or(0, u32::from_le_bytes);
        (header.execs, header.untraced_forks) = (count(), count());
        (header.sandboxed_end, _) = (count(), count());
        header.program_start = reader.array().map_or(0, u64::from_le_bytes);
        let marker = bytes.get(Self::CONTINUED_OFFSET..Self::LENGTH);
        header.is_continued =
            header.state == State::Stopped && marker == Some(&Self::CONTINUED.to_le_bytes());
        let first_chunk = u64::from(header.first_chunk);
        if !(Self::LENGTH as u64..=header.file_length).contains(&first_chunk) {
            return Err(FormatError::Damaged(
                "the first chunk lies outside the file",
            ));
        }
        if header.tick_length == 0 {
            return Err(FormatError::Damaged("its clock stands still"));
        }
        Ok(header)
    }

    /// The nanoseconds that `ticks` take.
    pub fn nanoseconds(&self, ticks: u64) -> u64 {
        let nanoseconds = u128::from(ticks) * u128::from(self.tick_length) / 1_000_000;
        u64::try_from(nanoseconds).unwrap_or(u64::MAX)
    }
}

/// The start of a chunk: one stretch of one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChunkHeader {
    /// The lane that this chunk continues.
    pub lane: u16,
    /// How many chunks the lane had before, modulo 65,536.
    pub sequence: u16,
    /// The distance from this header to the next.
    pub length: u32,
    /// How many bytes after the header hold whole records.
    pub used: u32,
    /// A checksum of some first records, from [`Self::seal_of`], or 0 for none.
    #[doc(hidden)]
    pub seal: u64,
}

impl ChunkHeader {
    /// The number of bytes that the header takes.
    pub const LENGTH: usize = 24;
    /// The offset of [`Self::used`], a 32-bit word.
    #[doc(hidden)]
    pub const USED_OFFSET: usize = 12;
    /// The offset of [`Self::seal`], a 64-bit word.
    #[doc(hidden)]
    pub const SEAL_OFFSET: usize = 16;
    /// No chunk is longer.
    pub const LONGEST_CHUNK: usize = 1 << 20;
    /// Lane numbers are below this.
    pub const LANES: usize = 1024;

    /// The header of an empty chunk.
    #[doc(hidden)]
    pub fn new(lane: u16, sequence: u16, length: u32) -> Self {
        Self {
            lane,
            sequence,
            length,
            used: 0,
            seal: 0,
        }
    }

    /// The header as it stands in a file.
    #[doc(hidden)]
    pub fn to_bytes(&self) -> [u8; Self::LENGTH] {
        let mut bytes = [0; Self::LENGTH];
        let mut writer = Writer::new(&mut bytes);
        writer.raw(CHUNK_MAGIC);
        writer.raw(&self.lane.to_le_bytes());
        writer.raw(&self.sequence.to_le_bytes());
        writer.raw(&self.length.to_le_bytes());
        writer.raw(&self.used.to_le_bytes());
        writer.raw(&self.seal.to_le_bytes());
        bytes
    }

    /// Reads the header from the first bytes of a chunk.
    pub fn parse(bytes: &[u8]) -> Result<Self, FormatError> {
        let mut reader = Reader(bytes);
        if reader.array()? != *CHUNK_MAGIC {
            return Err(FormatError::Damaged("a chunk has no header"));
        }
        let header = Self {
            lane: u16::from_le_bytes(reader.array()?),
            sequence: u16::from_le_bytes(reader.array()?),
            length: u32::from_le_bytes(reader.array()?),
            used: u32::from_le_bytes(reader.array()?),
            seal: u64::from_le_bytes(reader.array()?),
        };
        let lengths = Self::LENGTH + header.used as usize..=Self::LONGEST_CHUNK;
        if usize::from(header.lane) >= Self::LANES
            || !lengths.contains(&(header.length as usize))
            || header.sealed() > header.used
        {
            return Err(FormatError::Damaged("a chunk's header is impossible"));
        }
        Ok(header)
    }

    /// The seal that vouches for `records`, the first bytes after a chunk's header.
    #[doc(hidden)]
    pub fn seal_of(records: &[u8]) -> u64 {
        u64::from(checksum(records)) << 32 | records.len() as u64
    }

    /// How many bytes the seal covers.
    #[doc(hidden)]
    pub fn sealed(&self) -> u32 {
        self.seal as u32
    }

    /// Checks the chunk's `records` against its seal. Those of a truncated chunk pass.
    pub fn verify(&self, records: &[u8]) -> Result<(), FormatError> {
        match records.get(..self.sealed() as usize) {
            Some(sealed) if self.seal != 0 && Self::seal_of(sealed) != self.seal => {
                Err(FormatError::Damaged("a chunk fails its checksum"))
            }
            _ => Ok(()),
        }
    }
}
