//! Files that are cut short, damaged, foreign or newer.

use serde_json::Value;
use tapmalloc_trace::{ChunkHeader, Encoder, Event, FileHeader, Operation, Record, State};

use crate::support::{Folder, assert_has};
use crate::synthetic::Synthetic;

#[test]
fn a_truncated_trace_yields_what_is_there_and_says_so() {
    let (folder, bytes) = (Folder::new(), Synthetic::story().bytes());
    let mut counts = Vec::new();
    for length in (FileHeader::LENGTH..bytes.len())
        .step_by(3)
        .chain([bytes.len() - 1])
    {
        folder.write("app.tap", &bytes[..length]);
        let report = folder.report("app.tap");
        assert_has(&report["notes"].to_string(), "app.tap is truncated");
        assert_eq!(report["incomplete"], true);
        counts.push(report["summary"]["events"].as_u64().unwrap());
    }
    assert!(
        counts.is_sorted() && counts.first() == Some(&0) && counts.last() == Some(&12),
        "{counts:?}"
    );
}

#[test]
fn a_changed_byte_in_any_chunk_is_an_error() {
    let (folder, bytes) = (Folder::new(), Synthetic::story().bytes());
    let first = FileHeader::LENGTH;
    let lane = first + 4;
    let positions = (first..first + ChunkHeader::LENGTH).chain((first..bytes.len()).step_by(7));
    // A lane's number alone can change without changing what the trace means.
    let second_lane = lane + ChunkHeader::parse(&bytes[first..]).unwrap().length as usize;
    for position in positions.filter(|position| ![lane, second_lane].contains(position)) {
        let mut changed = bytes.clone();
        changed[position] ^= 0x84;
        folder.write("app.tap", changed);
        let outcome = folder.tapmalloc("report app.tap").output();
        assert_eq!(outcome.status.code(), Some(2), "byte {position}: {outcome}");
        assert_has(&outcome.stderr, "app.tap: damaged: ");
    }
}

#[test]
fn each_kind_of_wrong_file_gets_its_own_message() {
    let (folder, mut newer) = (Folder::new(), Synthetic::story().bytes());
    folder.write("stub.tap", &newer[..40]);
    newer[8] = 2;
    folder.write("newer.tap", newer);
    folder.write("empty.tap", "");
    folder.write("text.tap", "ok 1 - a test passed\n");
    for (file, message) in [
        ("newer.tap", "written by a newer tapmalloc. Upgrade"),
        ("stub.tap", "cut short within its header"),
        ("empty.tap", "the file is empty"),
        ("text.tap", "not a tapmalloc trace"),
        ("absent.tap", "No such file"),
        (".", "not a regular file"),
    ] {
        for command in ["report", "export --format csv -o out.csv"] {
            let outcome = folder.tapmalloc(&format!("{command} {file}")).output();
            assert_eq!(outcome.status.code(), Some(2), "{outcome}");
            assert_has(&outcome.stderr, &format!("tapmalloc: {file}: {message}"));
        }
    }
    assert!(!folder.0.join("out.csv").exists());
}

/// Two lanes in three chunks with room to spare, as the recorder leaves them.
fn recorded(state: State, is_sealed: bool) -> Vec<u8> {
    const CHUNK: usize = 64;
    let (mut encoders, mut bytes) = ([Encoder::new(), Encoder::new()], Vec::new());
    for (index, (lane, sequence)) in [(0, 0), (0, 1), (1, 0)].into_iter().enumerate() {
        let mut records = Vec::new();
        for block in 0..4 {
            let (mut event, mut buffer) = (Event::new(Operation::Alloc), [0; 512]);
            let number = 4 * index as u64 + block + 1;
            (event.address, event.size) = (16 * number, 8);
            let length = encoders[lane].encode(number, &Record::Event(event), &mut buffer);
            records.extend(&buffer[..length.unwrap()]);
        }
        let mut chunk = ChunkHeader::new(lane as u16, sequence, CHUNK as u32);
        chunk.used = records.len() as u32;
        if is_sealed || index == 0 {
            chunk.seal = ChunkHeader::seal_of(&records);
        }
        bytes.extend(chunk.to_bytes().iter().chain(&records));
        bytes.resize((index + 1) * CHUNK, 0);
    }
    let mut header = Synthetic::new().header;
    (header.first_chunk, header.state) = (FileHeader::LENGTH as u32, state);
    header.file_length = (FileHeader::LENGTH + bytes.len()) as u64;
    [&header.to_bytes()[..], &bytes].concat()
}

/// The report of `bytes` with each of `bits` flipped in turn, where that is no error.
fn flipped(bytes: &[u8], bits: impl Iterator<Item = usize>) -> Vec<(usize, Value)> {
    let folder = Folder::new();
    let report = |bit: usize| {
        let mut changed = bytes.to_vec();
        changed[bit / 8] ^= 1 << (bit % 8);
        folder.write("app.tap", changed);
        let outcome = folder.tapmalloc("report --json app.tap").output();
        if outcome.status.success() {
            return Some((bit, serde_json::from_str(&outcome.stdout).unwrap()));
        }
        assert_eq!(outcome.status.code(), Some(2), "bit {bit}: {outcome}");
        assert_has(&outcome.stderr, "tapmalloc: app.tap: ");
        None
    };
    bits.filter_map(report).collect()
}

#[test]
fn no_flipped_bit_changes_a_report_in_silence() {
    let bytes = recorded(State::Exited, true);
    let folder = Folder::new();
    folder.write("app.tap", &bytes);
    let whole = folder.report("app.tap");
    assert_eq!(whole["summary"]["allocations"], 12);
    for (bit, mut report) in flipped(&bytes, (0..8 * bytes.len()).step_by(3)) {
        // A checksum may come to cover less, which a note says.
        report["notes"] = whole["notes"].clone();
        assert_eq!(report, whole, "bit {bit}");
    }
}

#[test]
fn a_shortened_length_is_noticed_in_a_header_of_the_first_release() {
    let mut bytes = recorded(State::Exited, true);
    bytes[FileHeader::CHECKSUM_OFFSETS[0]..FileHeader::LENGTH].fill(0);
    let length = 8 * FileHeader::FILE_LENGTH_OFFSET;
    let reports = flipped(&bytes, length..length + 16);
    assert!(
        reports
            .iter()
            .any(|(_, it)| it["summary"]["allocations"] == 8)
    );
    for (bit, report) in reports {
        let is_whole = report["summary"]["allocations"] == 12;
        assert!(is_whole || report["incomplete"] == true, "bit {bit}");
    }
}

#[test]
fn a_killed_process_s_chunks_lose_no_more_in_silence_than_the_kill_could() {
    let bytes = recorded(State::Recording, false);
    let headers = (FileHeader::LENGTH + 64..bytes.len()).step_by(64);
    let bits = headers.flat_map(|start| 8 * start..8 * (start + ChunkHeader::SEAL_OFFSET));
    for (bit, report) in flipped(&bytes, bits) {
        assert_has(&report["notes"].to_string(), "has no checksum for the last");
        let lost = 12 - report["summary"]["allocations"].as_u64().unwrap();
        assert!(lost <= 1 || report["incomplete"] == true, "bit {bit}");
    }

    let (folder, mut bytes) = (Folder::new(), bytes);
    bytes[FileHeader::LENGTH + 2 * 64 + ChunkHeader::USED_OFFSET] = 0;
    folder.write("app.tap", bytes);
    let report = folder.report("app.tap");
    assert_has(&report["notes"].to_string(), "its headers do not count");
    assert_eq!(report["incomplete"], true);
}
