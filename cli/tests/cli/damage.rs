//! Files that are cut short, damaged, foreign or newer.

use tapmalloc_trace::{ChunkHeader, FileHeader};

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
