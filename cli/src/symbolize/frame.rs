//! Reads a frame as a stopped program prints it: `#3 /path/app+0x11d4 (BuildId: 5f0c…)`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::reader::ModuleFile;

#[derive(Debug, PartialEq)]
pub struct Frame {
    /// What comes before it on its line: blanks, and whatever a logger has added.
    pub margin: Vec<u8>,
    pub number: u32,
    pub module: ModuleFile,
    pub address: u64,
}

impl Frame {
    pub fn parse(line: &[u8]) -> Option<Self> {
        let line = line.trim_ascii_end();
        let (line, build_id) = match split_at_last(line, b" (BuildId: ") {
            Some((line, id)) => (line, id.strip_suffix(b")")?),
            None => (line, &[][..]),
        };
        let build_id = build_id.chunks(2).map(|pair| Some(number(pair, 16)? as u8));
        let (line, address) = split_at_last(line, b"+0x")?;
        let address = number(address, 16)?;
        // A logger's margin and the path may both hold a `#`.
        let (margin, number, path) = (0..line.len()).find_map(|start| {
            let rest = line[start..].strip_prefix(b"#")?;
            let (digits, path) = rest.split_at(rest.iter().position(|it| !it.is_ascii_digit())?);
            let path = path.strip_prefix(b" ").filter(|it| it.starts_with(b"/"))?;
            Some((&line[..start], number(digits, 10)?, path))
        })?;
        Some(Self {
            margin: margin.into(),
            number: number.try_into().ok()?,
            module: ModuleFile {
                path: OsStr::from_bytes(path).into(),
                build_id: build_id.collect::<Option<_>>()?,
            },
            address,
        })
    }
}

fn split_at_last<'a>(text: &'a [u8], mark: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let start = text.windows(mark.len()).rposition(|it| it == mark)?;
    Some((&text[..start], &text[start + mark.len()..]))
}

fn number(digits: &[u8], radix: u32) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_found_behind_a_loggers_margin() {
        let line = b"Dec 31 app#7 up:    #12 /opt/c++ #1/app+0x1f (BuildId: 0aff)\r";
        let frame = Frame::parse(line).unwrap();
        assert_eq!(frame.margin, b"Dec 31 app#7 up:    ");
        assert_eq!((frame.number, frame.address), (12, 0x1f));
        assert_eq!(frame.module.path.to_str(), Some("/opt/c++ #1/app"));
        assert_eq!(frame.module.build_id, [0x0a, 0xff]);
    }

    #[test]
    fn other_lines_are_no_frames() {
        for line in [
            "",
            "#1 0x7f00",
            "#0 0x4011 in main (/app+0x11)",
            "# /app+0x1",
            "#0 /app+0x",
        ] {
            assert_eq!(Frame::parse(line.as_bytes()), None, "{line}");
        }
    }
}
