//! The traces in `tests/traces`, which stand for those that users have kept. Never write them again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::{Value, json};
use tapmalloc_harness::root;
use tapmalloc_trace::{ChunkHeader, Decoder, FileHeader, FormatError, Record};

use crate::support::{Folder, assert_has};

/// It was assembled from `docs/trace-format.md`, without the encoder.
const EVERY_RECORD: &str = "version-1-every-record";
/// So was this one, the seventh piece of a longer recording.
const PIECE: &str = "version-1-piece";
/// And this one, which ends with a scan for lost blocks.
const SCAN: &str = "version-1-scan";

fn kept(name: &str, extension: &str) -> Vec<u8> {
    let folder = root().join("cli/tests/traces");
    fs::read(folder.join(name).with_extension(extension)).unwrap()
}

fn export(folder: &Folder, format: &str) -> String {
    let command = format!("export --format {format} -o - app.tap");
    folder.tapmalloc(&command).succeeds().stdout
}

/// Objects may have gained keys, at any depth. All else is the same.
fn assert_keeps(found: &Value, kept: &Value) {
    match (found, kept) {
        (Value::Object(found), Value::Object(kept)) => {
            (kept.iter()).for_each(|(key, kept)| assert_keeps(&found[key], kept));
        }
        (Value::Array(found), Value::Array(kept)) if found.len() == kept.len() => {
            (found.iter().zip(kept)).for_each(|(found, kept)| assert_keeps(found, kept));
        }
        _ => assert_eq!(found, kept),
    }
}

#[test]
fn traces_of_version_1_are_read_as_they_always_were() {
    let folder = Folder::new();
    for (name, program, module) in [
        ("version-1", "sort", "/bin/sort"),
        ("version-1-synthetic", "app", "/absent/"),
        (EVERY_RECORD, "every", "/absent/every"),
    ] {
        folder.write("app.tap", kept(name, "tap"));
        let rows = String::from_utf8(kept(name, "csv")).unwrap();
        assert_eq!(export(&folder, "csv"), rows);
        let report = folder.report("app.tap");
        assert_eq!(report["command"][0], program);
        assert!(report["summary"]["peak_rss_bytes"].as_u64() > Some(0));
        assert_has(&report["peak"][0]["site"]["module"].to_string(), module);
    }
}

#[test]
fn what_is_not_a_row_is_read_as_it_always_was() {
    let folder = Folder::new();
    folder.write("app.tap", kept(EVERY_RECORD, "tap"));
    let stacks = String::from_utf8(kept(EVERY_RECORD, "folded")).unwrap();
    assert_eq!(export(&folder, "folded"), stacks);

    let parsed = |format| serde_json::from_str::<Value>(&export(&folder, format)).unwrap();
    let buffers = kept(EVERY_RECORD, "buffers.json");
    let buffers: Value = serde_json::from_slice(&buffers).unwrap();
    assert_keeps(&parsed("buffers"), &buffers);
    let tables = parsed("json");
    assert_eq!(
        tables["threads"],
        json!([{"id": 70, "name": "first"}, {"id": 71, "name": "second"}])
    );
    assert_eq!(
        tables["agents"],
        json!([
            {"id": 0, "name": "host", "device": null},
            {"id": 1, "name": "fpga", "device": 2},
            {"id": 2, "name": "memory type 1", "device": null},
        ])
    );

    let report = folder.report("app.tap");
    for (key, value) in [
        ("temporary_allocations", 4),
        ("peak_rss_bytes", 65_536),
        ("peak_device_bytes", 5600),
        ("leaked_device_bytes", 600),
    ] {
        assert_eq!(report["summary"][key], value, "{key}");
    }
    for note in ["ends early", "began at a fork", "is sampled"] {
        assert_has(&report["notes"].to_string(), note);
    }
}

#[test]
fn a_piece_is_read_as_it_always_was() {
    let folder = Folder::new();
    folder.write("app.tap", kept(PIECE, "tap"));
    let report = folder.report("app.tap");
    assert_eq!(report["command"], json!(["middle"]));
    assert_eq!(report["summary"]["peak_heap_bytes"], 300);
    for note in ["without 6 earlier pieces", "ends at its size limit"] {
        assert_has(&report["notes"].to_string(), note);
    }
}

#[test]
fn a_scan_is_read_as_it_always_was() {
    let folder = Folder::new();
    folder.write("app.tap", kept(SCAN, "tap"));
    let expected = json!({"lost_bytes": 10, "indirect_bytes": 200, "reachable_bytes": 3000, "leaked_bytes": 3210});
    assert_keeps(&folder.report("app.tap")["summary"], &expected);
    folder.write("new.supp", "leak:operator new[]");
    assert_eq!(
        folder.report("--suppressions new.supp app.tap")["summary"]["leaked_bytes"],
        3000
    );
    let outcome = folder.tapmalloc("report --max-leaked 1M app.tap").output();
    assert_has(
        &outcome.stderr,
        "2 forked children could not create a trace",
    );
}

/// A new tag or operation fails this until a new trace that has it is kept too.
#[test]
fn the_kept_traces_have_every_tag_and_operation() {
    let (mut tags, mut operations) = (BTreeSet::new(), BTreeSet::new());
    for file in [EVERY_RECORD, PIECE, SCAN].map(|name| kept(name, "tap")) {
        let header = FileHeader::parse(&file).unwrap();
        let mut chunks = &file[header.first_chunk as usize..header.file_length as usize];
        let mut lanes = BTreeMap::<u16, Decoder>::new();
        while !chunks.is_empty() {
            let chunk = ChunkHeader::parse(chunks).unwrap();
            let mut records = &chunks[ChunkHeader::LENGTH..][..chunk.used as usize];
            while let Some(&tag) = records.first() {
                tags.insert(if tag < 0x80 { tag } else { tag & 0xe0 });
                let lane = lanes.entry(chunk.lane).or_default();
                if let (_, Record::Event(event)) = lane.decode(&mut records).unwrap() {
                    operations.insert(event.operation as u8);
                }
            }
            chunks = &chunks[chunk.length as usize..];
        }
    }

    let is_known = |start: [u8; 4]| {
        let bytes = [&start[..], &[0; 16]].concat();
        let decoded = Decoder::new().decode(&mut &bytes[..]);
        !matches!(decoded, Ok((_, Record::Unknown)) | Err(FormatError::Newer))
    };
    for tag in (1..0x80).chain([0x80, 0xa0, 0xc0, 0xe0]) {
        assert!(
            !is_known([tag, 0, 16, 0]) || tags.contains(&tag),
            "{tag:#x}"
        );
    }
    let known = (0..0x80).filter(|&operation| is_known([1, 0, 16, operation]));
    assert_eq!(operations, known.collect());
}
