//! A program's own defaults, which it carries in ELF notes.
//!
//! A note needs no symbol, relocation or constructor. So it can be read before any of the program's
//! code has run, in a program that is stripped, static, or was never linked to this library.
//! Its owner is `tapmalloc`, its type 1, and it holds `name=value` entries that each end in a zero.
//! `TAPMALLOC_DEFAULT` in `tapmalloc.h` writes the same.

use crate::os::object;

const OWNER: &[u8] = b"tapmalloc\0";
const TYPE: u32 = 1;

/// What [`defaults!`](crate::defaults) puts in the program. `SIZE` is a multiple of 4.
#[repr(C)]
pub struct DefaultsNote<const SIZE: usize> {
    /// The lengths of the owner and of the entries, and the type.
    header: [u32; 3],
    owner: [u8; OWNER.len().next_multiple_of(4)],
    entries: [u8; SIZE],
}

impl<const SIZE: usize> DefaultsNote<SIZE> {
    /// The note that holds `entries`.
    pub const fn new(entries: &str) -> Self {
        Self {
            header: [OWNER.len() as u32, entries.len() as u32, TYPE],
            owner: padded(OWNER),
            entries: padded(entries.as_bytes()),
        }
    }
}

const fn padded<const SIZE: usize>(bytes: &[u8]) -> [u8; SIZE] {
    let mut padded = [0; SIZE];
    padded.split_at_mut(bytes.len()).0.copy_from_slice(bytes);
    padded
}

/// Visits and numbers the program's entries, and then those of a library that holds this copy. A
/// zero follows each.
pub(super) fn each_entry(visit: fn(usize, &'static [u8])) {
    let mut count = 0;
    object::each_note_segment(&mut |notes, align| {
        each_in(notes, align, &mut |entry| {
            visit(count, entry);
            count += 1;
        });
    });
}

/// Stops at a note that does not fit.
fn each_in<'a>(mut notes: &'a [u8], align: usize, visit: &mut dyn FnMut(&'a [u8])) -> Option<()> {
    const HEADER: usize = 12;
    let aligned = |offset: usize| (offset + align - 1) & !(align - 1);
    loop {
        let (&[owner, length, kind], _) = notes.first_chunk::<HEADER>()?.as_chunks::<4>() else {
            return None;
        };
        let [owner, length] = [owner, length].map(|word| u32::from_ne_bytes(word) as usize);
        let start = aligned(HEADER + owner);
        if (u32::from_ne_bytes(kind), owner) == (TYPE, OWNER.len())
            && notes.get(HEADER..)?.starts_with(OWNER)
        {
            let entries = notes.get(start..start + length)?;
            (entries.split_inclusive(|&byte| byte == 0))
                .filter_map(|entry| entry.strip_suffix(&[0]))
                .for_each(&mut *visit);
        }
        notes = notes.get(aligned(start + length)..)?;
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    fn note(owner: &[u8], kind: u32, body: &[u8], align: usize) -> Vec<u8> {
        let header = [owner.len() as u32, body.len() as u32, kind];
        let mut bytes = header.map(u32::to_ne_bytes).concat();
        for part in [owner, body] {
            bytes.extend(part);
            bytes.resize(bytes.len().next_multiple_of(align), 0);
        }
        bytes
    }

    #[test]
    fn only_whole_entries_of_our_own_notes_are_read() {
        for align in [4, 8] {
            let notes = [
                note(b"GNU\0", TYPE, b"a=0\0", align),
                note(OWNER, TYPE, b"b=1\0cc=2\0", align),
                note(b"tapmallox\0", TYPE, b"d=0\0", align),
                note(OWNER, 2, b"e=0\0", align),
                note(OWNER, TYPE, b"f=3\0unended=0", align),
            ]
            .concat();
            let expected = [&b"b=1"[..], b"cc=2", b"f=3"];
            for length in 0..=notes.len() {
                let mut found = Vec::new();
                each_in(&notes[..length], align, &mut |entry| found.push(entry));
                assert!(expected.starts_with(&found), "{found:?}");
                assert!(length < notes.len() || found == expected, "{found:?}");
            }
        }
    }
}
