//! Writes a snapshot as a `perftools.profiles.Profile`, with no heap.
//!
//! The numbers in the calls below are the fields of pprof's `profile.proto`. Fields of a message may come
//! in any order, so each string is written when it is first needed, and nothing is kept.

use core::sync::atomic::Ordering::Relaxed;

use super::snapshot::{COLUMNS, Snapshot};
use crate::Module;

/// pprof leaves out these frames and all that they call. They are in stacks only where the allocator is
/// linked into the program.
const ALLOCATOR_FRAMES: &str = "<?tapmalloc(_trace)?::.*|(__rustc::)?__r(ust|g)_(re)?alloc(_zeroed)?\
    |(m|c|re|v|pv|aligned_)alloc|reallocarray|(posix_)?memalign";

/// A function that an address lies in.
pub struct Line<'a> {
    /// Its name. pprof demangles C++ by itself.
    pub function: &'a str,
    /// Its source file, or nothing.
    pub file: &'a str,
    /// The line in that, or 0.
    pub line: u32,
}

/// Passes on the functions at an address in a module's file, the innermost first.
pub type Names<'a> = &'a mut dyn FnMut(&Module<'_>, u64, &mut dyn FnMut(Line<'_>));

struct Writer<'a> {
    output: &'a mut dyn FnMut(&[u8]),
    buffer: [u8; 512],
    length: usize,
    strings: u64,
    functions: u64,
}

/// The most inlined functions that are named at one address.
const MOST_LINES: usize = 64;

fn varint_length(number: u64) -> usize {
    (number | 1).ilog2() as usize / 7 + 1
}

/// The length of fields that are numbers.
fn length_of(fields: &[(u8, u64)]) -> usize {
    (fields.iter().map(|&(_, number)| 1 + varint_length(number))).sum()
}

impl Writer<'_> {
    fn byte(&mut self, byte: u8) {
        if self.length == self.buffer.len() {
            self.flush();
        }
        self.buffer[self.length % self.buffer.len()] = byte;
        self.length += 1;
    }

    fn flush(&mut self) {
        (self.output)(self.buffer.get(..self.length).unwrap_or_default());
        self.length = 0;
    }

    fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.byte(number as u8 | 0x80);
            number >>= 7;
        }
        self.byte(number as u8);
    }

    fn numbers(&mut self, fields: &[(u8, u64)]) {
        for &(field, number) in fields {
            self.byte(field << 3);
            self.varint(number);
        }
    }

    /// Begins a field of `length` bytes.
    fn begin(&mut self, field: u8, length: usize) {
        self.byte(field << 3 | 2);
        self.varint(length as u64);
    }

    fn message(&mut self, field: u8, fields: &[(u8, u64)]) {
        self.begin(field, length_of(fields));
        self.numbers(fields);
    }

    /// Adds to the table of strings, and returns the index.
    fn string(&mut self, bytes: impl Iterator<Item = u8> + Clone) -> u64 {
        self.begin(6, bytes.clone().count());
        bytes.for_each(|byte| self.byte(byte));
        self.strings += 1;
        self.strings - 1
    }

    fn value_type(&mut self, field: u8, (name, unit): (&str, &str)) -> u64 {
        let (name, unit) = (self.string(name.bytes()), self.string(unit.bytes()));
        self.message(field, &[(1, name), (2, unit)]);
        name
    }

    fn header(&mut self, snapshot: &Snapshot, now: u64) {
        let status = &snapshot.status;
        self.string("".bytes());
        let [.., in_use, _] = COLUMNS.map(|column| self.value_type(1, column));
        self.value_type(11, ("space", "bytes"));
        let dropped = self.string(ALLOCATOR_FRAMES.bytes());
        let (start, interval) = (status.start.load(Relaxed), status.interval.load(Relaxed));
        let duration = now.saturating_sub(start);
        self.numbers(&[
            (7, dropped),
            (9, start),
            (10, duration),
            (12, interval),
            (14, in_use),
        ]);
        for loss in snapshot.losses() {
            let comment = self.string(loss.bytes());
            self.numbers(&[(13, comment)]);
        }
    }

    fn locations(&mut self, snapshot: &Snapshot, names: Names<'_>) {
        let stacks = &snapshot.stacks;
        // For each module, whether any of its addresses has a name.
        let mut is_named = [0_u64; 64];
        for (frame, id) in stacks.frames().iter().zip(0..).skip(1) {
            let (mut lines, mut count) = ([0_u32; MOST_LINES], 0);
            let (module, first) = (stacks.module(frame.module), self.functions + 1);
            if let Some((module, _)) = &module {
                names(module, frame.address, &mut |line| {
                    if let Some(place) = lines.get_mut(count) {
                        (*place, count) = (line.line, count + 1);
                        let name = self.string(line.function.bytes());
                        let file = self.string(line.file.bytes());
                        self.functions += 1;
                        self.message(5, &[(1, self.functions), (2, name), (3, name), (4, file)]);
                    }
                });
            }
            is_named[frame.module as usize / 64 % 64] |=
                u64::from(count > 0) << (frame.module % 64);
            let address = (frame.address).wrapping_add(module.map_or(0, |(it, _)| it.bias));
            let fields = [(1, id), (2, frame.module.into()), (3, address)];
            let lines = (first..).zip(lines).take(count);
            let lines = lines.map(|(function, line)| [(1, function), (2, line.into())]);
            let inner: usize = lines.clone().map(|line| 2 + length_of(&line)).sum();
            self.begin(4, length_of(&fields) + inner);
            self.numbers(&fields);
            lines.for_each(|line| self.message(4, &line));
        }
        for ((module, code), id) in stacks.modules().zip(1..) {
            // Strings must be UTF-8, and a path need not be.
            let chunks = module.path.utf8_chunks();
            let path =
                chunks.flat_map(|it| it.valid().bytes().chain(it.invalid().iter().map(|_| b'?')));
            let digits =
                |byte: &u8| [byte >> 4, byte & 15].map(|it| b"0123456789abcdef"[usize::from(it)]);
            let (path, build_id) = (
                self.string(path),
                self.string(module.build_id.iter().flat_map(digits)),
            );
            let has_functions = is_named[id as usize / 64 % 64] >> (id % 64) & 1;
            let range = [(1, id), (2, code.start), (3, code.end), (4, code.offset)];
            let file = [(5, path), (6, build_id), (7, has_functions)];
            self.begin(3, length_of(&range) + length_of(&file));
            self.numbers(&range);
            self.numbers(&file);
        }
    }

    fn samples(&mut self, snapshot: &Snapshot) {
        for (stack, values) in snapshot.rows() {
            let frames = snapshot.stacks.walk(stack).map(|frame| (1, frame.into()));
            let values = values.map(|value| (2, (value + 0.5) as u64));
            let length: usize = frames.clone().map(|frame| length_of(&[frame])).sum();
            self.begin(2, length + length_of(&values));
            frames.for_each(|frame| self.numbers(&[frame]));
            self.numbers(&values);
        }
    }
}

/// Passes the profile to `output`, piece by piece and not compressed. `now` is in nanoseconds since 1970.
pub fn write_pprof(snapshot: &Snapshot, now: u64, names: Names<'_>, output: &mut dyn FnMut(&[u8])) {
    let mut writer = Writer {
        output,
        buffer: [0; _],
        length: 0,
        strings: 0,
        functions: 0,
    };
    writer.header(snapshot, now);
    writer.locations(snapshot, names);
    writer.samples(snapshot);
    writer.flush();
}
