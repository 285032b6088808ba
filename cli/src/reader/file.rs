//! Reads parts of a trace, and words what is wrong with them.

use std::io::{self, Read, Seek, SeekFrom};

use anyhow::{Error, anyhow};
use tapmalloc_trace::FormatError;

/// Reads `length` bytes, or as many as the file has.
pub fn read_up_to(
    file: &mut (impl Read + Seek),
    offset: u64,
    length: usize,
) -> io::Result<Vec<u8>> {
    let available = file.seek(SeekFrom::End(0))?.saturating_sub(offset);
    let mut bytes = vec![0; available.min(length as u64) as usize];
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

#[cold]
pub fn explain(error: FormatError) -> Error {
    match error {
        FormatError::Foreign => {
            anyhow!("{error}. Make one with `tapmalloc record`, or unpack it if it is compressed")
        }
        FormatError::Newer => anyhow!("{error}. Upgrade this command to read it"),
        FormatError::Truncated => anyhow!("{error} within its header. Copy or record it again"),
        _ => anyhow!("{error}. Copy or record it again"),
    }
}
