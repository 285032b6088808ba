//! Each export, read back by its format's own reader.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use tapmalloc_harness::{Run, root, target};
use tapmalloc_trace::Record;

use crate::ranges::growing;
use crate::support::{COMMAND, Folder, assert_has, program};
use crate::synthetic::{HOSTILE, Synthetic};

fn exported(options: &str) -> Folder {
    let folder = Folder::new();
    folder.write("app.tap", Synthetic::story().bytes());
    folder
        .tapmalloc(&format!("export {options} -o out app.tap"))
        .succeeds();
    folder
}

#[test]
fn csv_and_json_hold_the_same_records() {
    let folder = exported("--format json");
    let rows = folder.rows("app.tap");
    let brief: Vec<_> = rows
        .iter()
        .map(|row| (&*row.operation, row.thread, row.address, row.size))
        .collect();
    assert_eq!(
        brief,
        [
            ("MAPPING_MAP", 100, 0x10_0000, 8192),
            ("HEAP_ALLOC", 100, 0x1000, 100),
            ("HEAP_ALLOC", 101, 0x2000, 200),
            ("HEAP_ALLOC", 100, 0x3000, 1000),
            ("HEAP_FREE", 101, 0x3000, 0),
            ("HEAP_ALLOC", 101, 0x3000, 7),
            ("HEAP_FREE", 101, 0x3000, 0),
            ("HEAP_RESIZE_FREE", 101, 0x1000, 0),
            ("HEAP_RESIZE_ALLOC", 101, 0x1000, 120),
            ("HEAP_ALLOC", 100, 0x4000, 30),
            ("DEVICE_ALLOC", 100, 0xd000_0000, 5000),
            ("DEVICE_FREE", 101, 0xd000_0000, 0),
            ("MAPPING_UNMAP", 100, 0x10_0000, 8192),
        ]
    );
    assert_eq!(
        (rows[0].end, rows[0].agent, rows[10].agent, rows[10].queue),
        (5_018_000, 0, 1, 9)
    );

    let document: Value = serde_json::from_slice(&folder.read("out")).unwrap();
    let records = document["records"].as_array().unwrap();
    assert_eq!(records.len(), rows.len());
    for (record, row) in records.iter().zip(&rows) {
        let operation = &document["operations"][record["operation"].as_u64().unwrap() as usize];
        let kind = &document["kinds"][record["kind"].as_u64().unwrap() as usize];
        assert_eq!(operation["name"], row.operation);
        assert!(row.operation.starts_with(kind["name"].as_str().unwrap()));
        let expected = json!({
            "kind": operation["kind"], "operation": operation["id"], "agent_id": row.agent,
            "queue_id": row.queue, "thread_id": row.thread, "allocation_size": row.size,
            "alloc_flags": row.flags, "start_timestamp": row.start, "end_timestamp": row.end,
            "address": format!("{:#x}", row.address),
        });
        assert_eq!(*record, expected);
    }
    let agents =
        json!([{"id": 0, "name": "host", "device": null}, {"id": 1, "name": HOSTILE, "device": 3}]);
    assert_eq!(document["agents"], agents);
    assert_eq!(document["threads"][1], json!({"id": 101, "name": HOSTILE}));
}

#[test]
fn folded_stacks_keep_their_separators_to_themselves() {
    let text = String::from_utf8(exported("--format folded --cost leaked").read("out")).unwrap();
    let text = text.replace("<b>\"x\",,\\n\\u{1b}[2J.so+", "");
    assert_eq!(text, "0x1;0xa 120\n0x1;0xb 30\n0x2;0xa 200\n");
}

#[test]
fn pprof_reads_the_profile() {
    let folder = exported("--format pprof");
    assert!(folder.read("out").starts_with(&[0x1f, 0x8b]));
    let pprof = |options: &str| {
        let pprof = folder
            .run("go")
            .args(["tool", "pprof", "-symbolize=none"])
            .env("HOME", &folder.0);
        pprof.args(options.split(' ')).arg("out").succeeds().stdout
    };
    for (column, total) in [
        ("alloc_objects", "6"),
        ("alloc_space", "1457B"),
        ("inuse_objects", "3"),
        ("inuse_space", "350B"),
        ("temporary_objects", "1"),
        ("peak_space", "1300B"),
    ] {
        let unit = if total.ends_with('B') { " -unit=B" } else { "" };
        assert_has(
            &pprof(&format!("-top -sample_index={column}{unit}")),
            &format!("of {total} total"),
        );
    }
    let traces = pprof("-traces -sample_index=inuse_space");
    assert_has(&traces, HOSTILE);
    assert_has(
        &traces.split_whitespace().collect::<Vec<_>>().join(" "),
        "200B 0xa 0x2 ",
    );
}

#[test]
fn pprof_names_the_program_and_shows_how_a_running_one_grows() {
    let folder = Folder::new();
    std::os::unix::fs::symlink(program("pieces.c").compile(), folder.0.join("alias")).unwrap();
    let export = |name| {
        format!(
            "unset LD_PRELOAD TAPMALLOC_RECORD; '{COMMAND}' export --format pprof -o {name} app.tap"
        )
    };
    let service = folder.record("", "./alias").arg("service");
    service.args(["old", "new"].map(export)).succeeds();
    folder
        .tapmalloc("export --format pprof -o ended app.tap")
        .succeeds();
    let top = |options: &str| {
        let pprof = folder.run("go").args(["tool", "pprof", "-top", "-unit=B"]);
        pprof
            .env("HOME", &folder.0)
            .args(options.split(' '))
            .succeeds()
            .stdout
    };
    let growth = top("-base old new");
    assert!(growth.starts_with("File: pieces\n"), "{growth}");
    assert_has(&growth, "Type: inuse_space");
    let leak = growth.lines().find(|line| line.ends_with(" leak")).unwrap();
    assert!(leak.trim().starts_with("12800000B"), "{growth}");
    assert_has(&top("ended"), "Type: peak_space");
}

/// A folder with the Python packages that hold Perfetto's readers.
fn perfetto_packages() -> PathBuf {
    let (wanted, folder) = (
        root().join("cli/tests/readers/requirements.txt"),
        target().join("perfetto-readers"),
    );
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let installed = folder.join("requirements.txt");
    if fs::read(&installed).ok() != fs::read(&wanted).ok() {
        let run = |program| Run::new(program).time_limit(Duration::from_secs(600));
        run(PathBuf::from("python3"))
            .args(["-m", "venv", "--clear"])
            .arg(&folder)
            .succeeds();
        let options = ["install", "--no-deps", "--no-compile", "--requirement"];
        run(folder.join("bin/pip"))
            .args(options)
            .arg(&wanted)
            .succeeds();
        fs::copy(wanted, installed).unwrap();
    }
    folder
}

/// The rows of each query on the file `out`.
fn query_perfetto(folder: &Folder, queries: &[&str]) -> Value {
    let python = folder.run(perfetto_packages().join("bin/python"));
    let script = python.arg(root().join("cli/tests/readers/query_perfetto.py"));
    serde_json::from_str(&script.arg("out").args(queries).succeeds().stdout).unwrap()
}

#[test]
fn perfetto_reads_the_timeline() {
    let folder = exported("--format perfetto");
    let queries = [
        "select name from stats where severity != 'info' and value > 0",
        "select t.name, max(value), min(value) from counter c join process_counter_track t on t.id = c.track_id
         group by 1 order by 1",
        "select value from counter c join track t on t.id = c.track_id where t.name = 'heap' order by ts desc limit 1",
        "select tid, thread.name, pid, sum(extract_arg(s.arg_set_id, 'debug.allocations')), min(dur) >= 0
         from slice s join thread_track t on t.id = s.track_id join thread using (utid) join process using (upid)
         group by 1 order by 1",
        "select name, ts from slice where name like '%map' order by ts",
        "select name from process where pid = 100",
    ];
    let expected = json!([
        [],
        [
            ["RSS", 4096.0, 4096.0],
            ["device memory", 5000.0, 0.0],
            ["heap", 1300.0, 350.0]
        ],
        [[350.0]],
        [[100, "main", 100, 3, 1], [101, HOSTILE, 100, 3, 1]],
        [["map", 5_018_000], ["unmap", 5_032_000]],
        [["app"]],
    ]);
    assert_eq!(query_perfetto(&folder, &queries), expected);
}

#[test]
fn pprof_opens_a_range_on_its_growth() {
    let folder = growing();
    let export = "export --format pprof --from 1.55 --to 2.7 -o out app.tap";
    folder.tapmalloc(export).succeeds();
    let pprof = folder.run("go").env("HOME", &folder.0);
    let top = pprof.args("tool pprof -symbolize=none -top out".split(' '));
    let top = top.succeeds().stdout;
    assert_has(&top, "Type: growth_space");
    assert_has(&top, "Duration: 1.15s, Total samples = 60B");
}

#[test]
fn perfetto_begins_a_range_with_what_is_live_and_shows_where_rss_was_not_read() {
    let folder = growing();
    let export = "export --format perfetto --from 1.4 --to 2.7 -o out app.tap";
    folder.tapmalloc(export).succeeds();
    let queries = [
        "select (ts - 5000000) / 1000000, value from counter c join track t on t.id = c.track_id
         where t.name = 'heap' order by ts",
        "select (ts - 5000000) / 1000000, dur / 1000000 from slice where name = 'RSS not read' order by ts",
    ];
    let expected = json!([
        [
            [1400, 5000.0],
            [1500, 1000.0],
            [1600, 1030.0],
            [2000, 1730.0],
            [2010, 1030.0],
            [2600, 1060.0]
        ],
        [[1400, 100], [1500, 100], [1600, 400], [2010, 590]],
    ]);
    assert_eq!(query_perfetto(&folder, &queries), expected);
}

#[test]
fn a_failed_export_loses_neither_the_old_output_nor_a_trace() {
    let folder = exported("--format csv");
    let (output, trace) = (folder.read("out"), folder.read("app.tap"));
    let outcome = folder
        .tapmalloc("export --format csv -o app.tap app.tap")
        .output();
    assert_has(&outcome.stderr, "app.tap is a trace, and would be lost");
    assert_eq!(folder.read("app.tap"), trace);

    folder.write("bad.tap", [&trace[..trace.len() - 1], &[0xff]].concat());
    assert!(
        !folder
            .tapmalloc("export --format json -o out bad.tap")
            .output()
            .status
            .success()
    );
    assert_eq!(folder.read("out"), output);

    let outcome = folder
        .tapmalloc("export --format csv -o /dev/full app.tap")
        .output();
    assert_has(&outcome.stderr, "cannot write /dev/full: No space left");
}

#[test]
fn a_buffer_s_shared_pages_are_marked_and_left_out_of_its_shares() {
    let (folder, mut trace) = (Folder::new(), Synthetic::new());
    trace.header.page_size = 4096;
    let (access, name) = (Record::WRITE | Record::READ, &b"buffer"[..]);
    for (id, address, size) in [
        (1, 0x1010, 0x2000),
        (2, 0x5000, 0x1001),
        (3, 0x8010, 16),
        (4, 0xa000, 0x1000),
    ] {
        trace.write(
            0,
            Record::Buffer {
                id,
                address,
                size,
                access,
                name,
            },
        );
    }
    for (phase, address, size, access) in [
        ("neighbour", 0x1000, 0x1000, Record::WRITE),
        ("reading", 0x2000, 0x7000, Record::READ),
    ] {
        trace.next_at(if phase == "reading" { 2000 } else { 1000 });
        trace.write(0, Record::Phase(phase.as_bytes()));
        trace.write(
            0,
            Record::Touched {
                address,
                size,
                access,
            },
        );
    }
    folder.write("app.tap", trace.bytes());
    let export = |options: &str| {
        let export = folder.tapmalloc(&format!("export --format buffers {options}-o - app.tap"));
        serde_json::from_str::<Value>(&export.succeeds().stdout).unwrap()["buffers"].take()
    };
    let buffers = export("");
    let shared = [0, 1, 2, 3].map(|index| &buffers[index]["shared_pages"]);
    assert_eq!(json!(shared), json!([[0, 2], [1], [0], []]));
    let shares = |used: &Value| json!([used["written_share"], used["read_share"]]);
    assert_eq!(shares(&buffers[0]["uses"][0]), json!([0.0, 0.0]));
    assert_eq!(shares(&buffers[0]["uses"][1]), json!([0.0, 1.0]));
    assert_eq!(shares(&buffers[2]["uses"][0]), json!([null, null]));
    assert_eq!(
        export("--to 1.5ms ")[0]["uses"],
        json!([buffers[0]["uses"][0]])
    );
}
