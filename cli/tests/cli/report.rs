//! The figures of a report, its layout, suppressions, differences and the leak limit.

use serde_json::json;
use tapmalloc_trace::{Operation, State};

use crate::support::{Folder, amount, assert_has, functions, ranking, site};
use crate::synthetic::Synthetic;

fn with_story() -> Folder {
    let folder = Folder::new();
    folder.write("app.tap", Synthetic::story().bytes());
    folder
}

#[test]
fn the_summary_and_each_section_add_up() {
    let report = with_story().report("app.tap");
    for (key, value) in [
        ("allocations", 6),
        ("allocated_bytes", 1457),
        ("temporary_allocations", 1),
        ("peak_heap_bytes", 1300),
        ("peak_rss_bytes", 8192),
        ("leaked_bytes", 350),
        ("leaked_allocations", 3),
        ("suppressed_bytes", 0),
        ("peak_device_bytes", 5000),
        ("leaked_device_bytes", 0),
        ("events", 13),
        ("run_time_ns", 32_000),
        ("allocations_per_second", 187_500),
    ] {
        assert_eq!(report["summary"][key], value, "{key}");
    }
    let ranking = |key: &str| ranking(&report[key]);
    assert_eq!(ranking("peak"), [("0xb", (1000, 1)), ("0xa", (300, 2))]);
    assert_eq!(ranking("leaks"), [("0xa", (320, 2)), ("0xb", (30, 1))]);
    assert_eq!(ranking("calls"), [("0xa", (420, 3)), ("0xb", (1037, 3))]);
    assert_eq!(ranking("temporary"), [("0xb", (7, 1))]);
    assert_eq!(ranking("device_peak"), [("0xb", (5000, 1))]);

    let stacks = &report["leaks"][0]["stacks"];
    assert_eq!(
        (functions(&stacks[0]), amount(&stacks[0])),
        (vec!["0xa", "0x2"], (200, 1))
    );
    assert_eq!(
        (functions(&stacks[1]), amount(&stacks[1])),
        (vec!["0xa", "0x1"], (120, 1))
    );
}

#[test]
fn text_says_what_it_leaves_out_and_cannot_steer_the_terminal() {
    let text = with_story()
        .tapmalloc("report --top 1 --stacks 1 app.tap")
        .succeeds()
        .stdout;
    assert_has(
        &text,
        "1.00 kB over 1 call from 0xb in <b>\"x\",;\\n\\u{1b}[2J.so\n",
    );
    assert_has(&text, "\n300 B over 2 calls from 1 other call site\n");
    assert_has(&text, "\n    120 B over 1 call from 1 other stack\n");
    assert_has(&text, ".so is missing, so its functions have no names");
    assert!(!text.contains('\u{1b}'));
}

#[test]
fn a_resident_set_that_was_never_read_is_not_called_empty() {
    let folder = Folder::new();
    folder.write("app.tap", Synthetic::new().bytes());
    let text = folder.tapmalloc("report app.tap").succeeds().stdout;
    assert_has(&text, "peak RSS               unknown");
}

#[test]
fn a_sampled_block_stands_for_those_that_were_not() {
    let (folder, mut trace) = (Folder::new(), Synthetic::new());
    trace.header.sample_interval = 1000;
    trace.event(0, Operation::Alloc, 2, 0x1000, 10);
    trace.event(0, Operation::Alloc, 3, 0x2000, 1_000_000);
    folder.write("app.tap", trace.bytes());
    let report = folder.report("app.tap");
    // 1 / (1 - exp(-0.01)) is 100.5008.
    assert_eq!(amount(site(&report["leaks"], "0xa")), (1005, 101));
    assert_eq!(amount(site(&report["leaks"], "0xb")), (1_000_000, 1));
    assert_has(&report["notes"].to_string(), "estimates");
}

#[test]
fn patterns_match_as_leaksanitizer_s_do() {
    let folder = with_story();
    for (pattern, suppressed) in [
        ("0x2", 200),
        ("xb", 30),
        ("^xb", 0),
        ("^0xb$", 30),
        ("^0x$", 0),
        ("0*2", 200),
        ("^*b$", 30),
        ("0x*x2", 0),
        ("/absent/*.so", 350),
        ("0XB", 0),
    ] {
        folder.write("leaks.supp", format!("leak:{pattern}\n"));
        let summary = &folder.report("--suppressions leaks.supp app.tap")["summary"];
        assert_eq!(summary["suppressed_bytes"], suppressed, "{pattern}");
        assert_eq!(summary["leaked_bytes"], 350 - suppressed, "{pattern}");
    }
}

#[test]
fn suppression_files_are_read_as_people_save_them() {
    let folder = with_story();
    let plain = "# café\nleak:0x2\nleak:0xb\n";
    let utf16 = |unit: fn(u16) -> [u8; 2], text: &str| {
        text.encode_utf16().flat_map(unit).collect::<Vec<_>>()
    };
    for contents in [
        plain.into(),
        plain.replace('\n', "\r\n").into(),
        plain.replace('\n', "\r").into(),
        "\u{feff}leak:0x2\n\u{feff}leak:0xb".into(),
        "\n\t leak: 0x2 \t\n \nLeak :\u{a0}0xb # fixed upstream\nrace:other\n\u{1a}".into(),
        b"# caf\xe9\nleak:0x2\nleak:0xb\n".into(),
        utf16(u16::to_le_bytes, &format!("\u{feff}{plain}")),
        utf16(u16::to_be_bytes, &format!("\u{feff}{plain}")),
    ] {
        folder.write("leaks.supp", &contents);
        let report = folder.report("--no-builtin-suppressions --suppressions leaks.supp app.tap");
        let expected = json!([{"pattern": "0x2", "bytes": 200, "calls": 1}, {"pattern": "0xb", "bytes": 30, "calls": 1}]);
        assert_eq!(
            report["suppressions"],
            expected,
            "{}",
            contents.escape_ascii()
        );
    }
}

#[test]
fn a_bad_suppression_is_named_with_its_line() {
    let folder = with_story();
    for (contents, message) in [
        (
            "leak:a\r\nstd::vector\r\n",
            "leaks.supp: line 2: expected `leak:PATTERN`",
        ),
        ("leak: \n", "line 1: `leak:` needs a function"),
        ("{\n  name\n  Memcheck:Leak\n}\n", "Valgrind's syntax"),
    ]
    .map(|(text, message)| (text.as_bytes(), message))
    .into_iter()
    .chain([
        (&b"l\0e\0a\0k\0:\0a\0"[..], "leaks.supp: it has zero bytes"),
        (b"\nleak:caf\xe9\n", "line 2: this is not valid UTF-8"),
        (b"\xff\xfea\0\0\xd8", "line 1: this is not valid UTF-16LE"),
    ]) {
        folder.write("leaks.supp", contents);
        let outcome = folder
            .tapmalloc("report --suppressions leaks.supp app.tap")
            .output();
        assert_eq!(outcome.status.code(), Some(2));
        assert_has(&outcome.stderr, message);
    }
}

#[test]
fn the_leak_limit_sets_the_exit_status() {
    let folder = with_story();
    let status = |options: &str| {
        folder
            .tapmalloc(&format!("report app.tap {options}"))
            .output()
            .status
            .code()
    };
    for (limit, expected) in [
        ("350", 0),
        ("349", 1),
        ("0", 1),
        ("0.349kB", 1),
        ("0.349KiB", 0),
        ("1k", 0),
        ("lots", 2),
    ] {
        assert_eq!(
            status(&format!("--max-leaked {limit}")),
            Some(expected),
            "{limit}"
        );
    }
    folder.write("all.supp", "leak:0x");
    assert_eq!(status("--max-leaked 0 --suppressions all.supp"), Some(0));

    let mut stopped = Synthetic::story();
    stopped.header.state = State::Stopped;
    folder.write("app.tap", stopped.bytes());
    assert_eq!(
        status("--max-leaked 1k"),
        Some(2),
        "half a trace cannot pass"
    );
}

#[test]
fn a_difference_shows_only_what_changed() {
    let (folder, mut new) = (with_story(), Synthetic::story());
    new.event(0, Operation::Free, 1, 0x4000, 0);
    new.event(0, Operation::Alloc, 5, 0x5000, 80);
    folder.write("new.tap", new.bytes());
    let report = folder.report("--diff app.tap new.tap");
    assert_eq!(report["summary"]["leaked_bytes"], 50);
    assert_eq!(report["peak"], json!([]));
    assert_eq!(
        [amount(&report["leaks"][0]), amount(&report["leaks"][1])],
        [(80, 1), (-30, -1)]
    );

    let outcome = folder
        .tapmalloc("report --max-leaked 49 --diff app.tap new.tap")
        .output();
    assert_eq!(outcome.status.code(), Some(1));
    assert_has(&outcome.stdout, "+80 B over +1 call from 0xa");
    assert_has(&outcome.stdout, "-30 B over -1 call from 0xb");
}
