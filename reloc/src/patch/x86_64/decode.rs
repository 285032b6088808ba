//! Finds the length of an instruction, and the parts of it that depend on its address.
//!
//! Full decoders add 150 KB to every process, and depend on crates whose `std` feature a `no_std`
//! library cannot keep off. A test compares this one with `objdump` on all of libc.

const LONGEST: usize = 15;

#[derive(Clone, Copy)]
pub struct Instruction {
    pub length: usize,
    /// The opcode map in the high byte: 0, then 1 for `0F`, 2 for `0F 38` and 3 for `0F 3A`.
    /// VEX and EVEX add `0x80`.
    pub opcode: u16,
    pub rex: u8,
    /// Whether it has prefixes other than REX.
    pub prefixed: bool,
    pub modrm: Option<u8>,
    /// The offset of a 32-bit displacement from `rip`.
    pub displacement: Option<usize>,
    /// For a direct jump or call, the distance from the instruction's end.
    pub branch: Option<isize>,
}

/// `None` for bytes that are cut short, invalid, or of an extension that is not known here.
pub fn decode(code: &[u8]) -> Option<Instruction> {
    let code = code.get(..LONGEST).unwrap_or(code);
    let is_prefix = |byte: &&u8| {
        matches!(
            byte,
            0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3
        )
    };
    let (prefixes, rest) = code.split_at_checked(code.iter().take_while(is_prefix).count())?;
    let (rex, rest) = match rest {
        [rex @ 0x40..=0x4f, rest @ ..] => (*rex, rest),
        _ => (0, rest),
    };
    let (map, byte, rest) = match rest {
        [0xc5, _, byte, rest @ ..] => (0x81, *byte, rest),
        [0xc4, map, _, byte, rest @ ..] => (0x80 | map & 0x1f, *byte, rest),
        [0x62, map, _, _, byte, rest @ ..] => (0x80 | map & 7, *byte, rest),
        [0x0f, 0x38, byte, rest @ ..] => (2, *byte, rest),
        [0x0f, 0x3a, byte, rest @ ..] => (3, *byte, rest),
        [0x0f, byte, rest @ ..] => (1, *byte, rest),
        [byte, rest @ ..] => (0, *byte, rest),
        [] => return None,
    };

    let wide = rex & 8 != 0;
    let word = if prefixes.contains(&0x66) && !wide {
        2
    } else {
        4
    };
    let is_test = rest.first().is_some_and(|modrm| modrm >> 3 & 7 < 2);
    let (has_modrm, immediate) = match (map & 0x7f, byte) {
        (0, _) if map != 0 => return None,
        (0, 0xa0..=0xa3) => (false, if prefixes.contains(&0x67) { 4 } else { 8 }),
        (0, 0xb8..=0xbf) if wide => (false, 8),
        (0, 0xf6) if is_test => (true, 1),
        (0, 0xf7) if is_test => (true, word),
        (0, _) => one_byte_shape(byte, word)?,
        (1, _) if map != 1 && byte != 0x77 => (true, two_byte_shape(byte).map_or(0, |it| it.1 & 1)),
        (1, _) => two_byte_shape(byte)?,
        (2, _) => (true, 0),
        (3, _) => (true, 1),
        _ => return None,
    };

    let mut length = code.len() - rest.len();
    let (mut modrm, mut displacement) = (None, None);
    if has_modrm {
        let byte = *rest.first()?;
        let (mode, base) = (byte >> 6, byte & 7);
        let indexed = mode != 3 && base == 4;
        modrm = Some(byte);
        length += 1 + usize::from(indexed);
        displacement = (mode == 0 && base == 5).then_some(length);
        length += match mode {
            0 if base == 5 || indexed && rest.get(1)? & 7 == 5 => 4,
            1 => 1,
            2 => 4,
            _ => 0,
        };
    }
    let operand = code.get(length..length + immediate)?;
    let opcode = u16::from_be_bytes([map, byte]);
    let branch = match (opcode, operand) {
        (0x70..=0x7f | 0xe0..=0xe3 | 0xeb, &[short]) => Some(short as i8 as isize),
        (0xe8 | 0xe9 | 0x180..=0x18f, &[a, b, c, d]) => {
            Some(i32::from_le_bytes([a, b, c, d]) as isize)
        }
        _ => None,
    };
    Some(Instruction {
        length: length + immediate,
        opcode,
        rex,
        prefixed: !prefixes.is_empty(),
        modrm,
        displacement,
        branch,
    })
}

/// Whether a ModRM byte follows, and the size of the immediate.
fn one_byte_shape(byte: u8, word: usize) -> Option<(bool, usize)> {
    Some(match byte {
        0x00..=0x3f => match byte & 7 {
            0..=3 => (true, 0),
            4 => (false, 1),
            5 => (false, word),
            _ => return None,
        },
        0x63 | 0x84..=0x8f | 0xd0..=0xd3 | 0xd8..=0xdf | 0xf6 | 0xf7 | 0xfe | 0xff => (true, 0),
        0x6b | 0x80 | 0x83 | 0xc0 | 0xc1 | 0xc6 => (true, 1),
        0x69 | 0x81 | 0xc7 => (true, word),
        0x6a | 0x70..=0x7f | 0xa8 | 0xb0..=0xb7 | 0xcd | 0xe0..=0xe7 | 0xeb => (false, 1),
        0x68 | 0xa9 | 0xb8..=0xbf => (false, word),
        0xc2 | 0xca => (false, 2),
        0xc8 => (false, 3),
        0xe8 | 0xe9 => (false, 4),
        0x50..=0x5f | 0x6c..=0x6f | 0x90..=0x99 | 0x9b..=0x9f | 0xa4..=0xa7 | 0xaa..=0xaf => {
            (false, 0)
        }
        0xc3 | 0xc9 | 0xcb | 0xcc | 0xcf | 0xd7 | 0xec..=0xef | 0xf4 | 0xf5 | 0xf8..=0xfd => {
            (false, 0)
        }
        _ => return None,
    })
}

/// The same for what follows `0F`.
fn two_byte_shape(byte: u8) -> Option<(bool, usize)> {
    Some(match byte {
        0x04 | 0x0a | 0x0c | 0x0f | 0x20..=0x27 | 0x39..=0x3f | 0x78..=0x7b => return None,
        0x05..=0x0e if byte != 0x0d => (false, 0),
        0x30..=0x37 | 0x77 | 0xa0..=0xa2 | 0xa8..=0xaa | 0xc8..=0xcf => (false, 0),
        0x80..=0x8f => (false, 4),
        0x70..=0x73 | 0xa4 | 0xac | 0xba | 0xc2 | 0xc4..=0xc6 => (true, 1),
        _ => (true, 0),
    })
}

#[cfg(test)]
mod tests {
    extern crate std;

    use std::string::String;
    use std::vec::Vec;

    use tapmalloc_harness::Run;

    use super::decode;
    use crate::{LIBC, find_object};

    #[test]
    fn agrees_with_objdump_on_all_of_libc() {
        let path = find_object(|it| {
            it.is_named(LIBC)
                .then(|| String::from(it.path().to_string_lossy()))
        });
        let arguments = [
            "--disassemble",
            "--insn-width=15",
            &path.expect("libc is loaded"),
        ];
        let listing = Run::new("objdump").args(arguments).succeeds().stdout;
        let mut count = 0;
        for line in listing.lines() {
            let [address, bytes, text] = line.split('\t').collect::<Vec<_>>()[..] else {
                continue;
            };
            let hex = |text: &str| usize::from_str_radix(text.trim().trim_end_matches(':'), 16);
            let mut code: Vec<_> = bytes
                .split_whitespace()
                .map(|it| hex(it).unwrap() as u8)
                .collect();
            // objdump joins `fwait` to the instruction after it.
            if code[0] == 0x9b {
                continue;
            }
            let length = code.len();
            assert!(decode(&code[..length - 1]).is_none(), "cut short: {line}");
            code.resize(20, 0xff);
            let ours = decode(&code).unwrap_or_else(|| panic!("unknown: {line}"));
            assert_eq!(ours.length, length, "{line}");
            assert_eq!(
                ours.displacement.is_some(),
                text.contains("(%rip)"),
                "{line}"
            );
            let is_direct = text.contains('<') && !text.contains('#') && !text.contains("xbegin");
            let theirs =
                is_direct.then(|| hex(text.split_whitespace().nth_back(1).unwrap()).unwrap());
            let end = hex(address).unwrap() + length;
            assert_eq!(
                ours.branch.map(|it| end.wrapping_add_signed(it)),
                theirs,
                "{line}"
            );
            count += 1;
        }
        assert!(count > 100_000);
    }
}
