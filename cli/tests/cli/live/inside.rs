//! The profile that a process writes of itself.

use tapmalloc_harness::{Build, cargo};

use super::service::{Background, assert_estimates, column, pprof, service_program};
use crate::support::{Folder, assert_has, total};

const SITES: [&str; 6] = [
    "tiny_kept",
    "small_brief",
    "zeroed_half_kept",
    "aligned_kept",
    "large_slowly_freed",
    "resized",
];

#[test]
fn estimates_agree_with_a_full_trace() {
    let folder = Folder::new();
    let mut reports = Vec::new();
    // The trace and the profile sample at different rates, so that one is a subset of the other.
    for (options, interval) in [
        ("--force", 2048.0),
        ("--force --sample 4k", 1024.0),
        ("--force --sample 1k", 4096.0),
    ] {
        let mut service = Background::service(folder.record(options, service_program()));
        service.tell(&[&format!("start {interval}"), "mix", "write out"]);
        service.finish();
        reports.push(folder.report("app.tap"));
        let (full, traced) = (&reports[0], &reports[reports.len() - 1]);
        let trace_interval = traced["sample_interval"].as_f64().unwrap_or(0.0);
        for (kind, section) in [("alloc", "calls"), ("inuse", "leaks")] {
            let [space, objects] =
                ["space", "objects"].map(|unit| column(&folder, &format!("{kind}_{unit}"), "out"));
            for site in SITES {
                let [(bytes, calls), (traced_bytes, _)] =
                    [full, traced].map(|it| total(&it[section], site));
                assert_eq!(
                    bytes > 1_000_000,
                    kind == "alloc" || site != "small_brief",
                    "{site}"
                );
                if bytes == 0 {
                    assert!(!space.contains_key(site) && traced_bytes == 0, "{site}");
                    continue;
                }
                let bytes = bytes as f64;
                assert_estimates(space[site], bytes, bytes, interval);
                // The smallest blocks have the greatest weights.
                assert_estimates(objects[site], calls as f64, bytes / 2.5, interval);
                assert_estimates(traced_bytes as f64, bytes, bytes, trace_interval);
            }
        }
        // A block is temporary only if no call came between, sampled or not.
        let temporary =
            |report: &serde_json::Value, site| total(&report["temporary"], site).0 as f64;
        for site in SITES {
            match temporary(full, site) {
                0.0 => assert_eq!(temporary(traced, site), 0.0, "{site}"),
                bytes => assert_estimates(temporary(traced, site), bytes, bytes, trace_interval),
            }
        }
    }
}

#[test]
fn a_new_interval_keeps_the_samples_and_a_new_profile_does_not() {
    let folder = Folder::new();
    let mut service = Background::preloaded(&folder);
    service.tell(&[
        "leak",
        "start 8192",
        "leak",
        "write first",
        "start 1024",
        "leak",
        "write second",
    ]);
    service.tell(&["stop", "leak", "start 4096", "leak", "write third"]);
    for (profile, leaks) in [
        ("first", 1.0),
        ("second", 2.0),
        ("third", 1.0),
        ("-base first second", 1.0),
    ] {
        let live = column(&folder, "inuse_space", profile);
        assert_estimates(live["remember"], leaks * 12.8e6, 12.8e6, 8192.0);
        assert!(!live.contains_key("scratch"));
    }
    let top = pprof(&folder, "-top first");
    let program = service_program();
    assert_has(
        &top,
        &format!(
            "File: {}\nBuild ID: ",
            program.file_name().unwrap().display()
        ),
    );
    assert_has(&top, "Type: inuse_space");
}

#[test]
fn the_profile_outlives_dlclose_and_fork() {
    let folder = Folder::new();
    let plugin = |name: &str, size: &str| {
        let build = Build::shared_object("cli/tests/programs/plugin.c").name(format!("{name}.so"));
        let path = build
            .flags([format!("-DNAME={name}"), format!("-DSIZE={size}")])
            .compile();
        format!("plugin {}", path.display())
    };
    let (first, second) = (
        plugin("first_plugin", "1000000"),
        plugin("other_plugin", "2000000"),
    );
    let mut service = Background::preloaded(&folder);
    service.tell(&[
        "start 4096",
        &first,
        &second,
        &first,
        "leak",
        "child child",
        "write parent",
    ]);
    for (profile, leaks) in [("parent", 1.0), ("child", 2.0)] {
        let live = column(&folder, "inuse_space", profile);
        assert_eq!([live["first_plugin"], live["other_plugin"]], [2e6, 2e6]);
        assert_estimates(live["remember"], leaks * 12.8e6, 12.8e6, 4096.0);
    }
    // Loading a library again adds no mapping.
    assert_eq!(
        pprof(&folder, "-raw parent")
            .matches("first_plugin.so")
            .count(),
        1
    );
}

#[test]
fn the_axum_example_serves_metrics_and_a_profile_with_names() {
    let build = cargo().args([
        "build",
        "--workspace",
        "--example=axum",
        "--message-format=json",
    ]);
    let messages = build.succeeds().stdout;
    let executable = |line| {
        Some(
            serde_json::from_str::<serde_json::Value>(line).ok()?["executable"]
                .as_str()?
                .to_owned(),
        )
    };
    let program = messages.lines().rev().find_map(executable).unwrap();
    let folder = Folder::new();
    let mut service = Background::start(folder.run(program).arg("127.0.0.1:0"));
    let address = service.line();
    let get = |path| {
        let curl = folder
            .run("curl")
            .args(["--silent", "--fail", "--noproxy", "*"]);
        curl.arg(format!("{address}{path}")).succeeds().stdout
    };
    get("/leak");
    let metrics = get("/metrics");
    let live = metrics
        .lines()
        .find_map(|line| line.strip_prefix("tapmalloc_resident_bytes{part=\"live\"} "));
    assert!(
        (50e6..53e6).contains(&live.unwrap().parse::<f64>().unwrap()),
        "{metrics}"
    );
    let source = format!("-symbolize=none {address}/debug/pprof/heap");
    let live = column(&folder, "inuse_space", &source);
    assert_estimates(live["axum::remember_sessions"], 51.5e6, 50e6, 524_288.0);
    assert!(
        !live.keys().any(|function| function.contains("tapmalloc::")),
        "{live:?}"
    );
    assert_has(
        &pprof(&folder, &format!("-top -lines {source}")),
        "examples/axum.rs:",
    );
}
