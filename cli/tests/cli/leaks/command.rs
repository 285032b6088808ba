//! `tapmalloc leaks`: its statuses, the processes that it follows, and scans on demand.

use std::hint::black_box;
use std::{env, fs};

use serde_json::json;
use tapmalloc_harness::{is_other_libc, skip};

use super::{assert_ends, json, leaks, processes};
use crate::support::{COMMAND, Folder, assert_has, program};

#[test]
fn a_leak_gives_23_and_its_stack_and_leaves_no_file() {
    let folder = Folder::new();
    let run = leaks(&folder, "", processes())
        .arg("other_leak")
        .env("TMPDIR", &folder.0);
    let outcome = assert_ends(
        &run,
        23,
        "100 bytes in 1 block lost, allocated by malloc\n    called by lose at ",
    );
    assert_has(&outcome.stderr, "called by lose_elsewhere at ");
    assert_has(&outcome.stderr, "leaky_processes.c:");
    assert_eq!(outcome.stdout, "");
    let names = |path: &str| {
        Vec::from_iter(
            fs::read_dir(folder.0.join(path))
                .unwrap()
                .map(|it| it.unwrap().file_name()),
        )
    };
    assert_eq!(names("."), ["cache"]);
    assert!(
        names("cache/tapmalloc")
            .iter()
            .all(|it| it.to_string_lossy().starts_with("library-"))
    );
}

#[test]
fn a_program_that_loses_nothing_keeps_its_status_and_its_output() {
    let folder = Folder::new();
    for (case, status) in [
        ("clean", 0),
        ("impatient_threads", 0),
        ("fail", 7),
        ("signal_parent", 9),
    ] {
        let outcome = assert_ends(&leaks(&folder, "", processes()).arg(case), status, "");
        assert_eq!(outcome.stderr, "", "{case}");
    }
    let outcome = leaks(&folder, "--json -o out.json", "sh")
        .args(["-c", "echo one; echo two >&2"])
        .succeeds();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("one\n", "two\n"));
    assert_has(
        &String::from_utf8(folder.read("out.json")).unwrap(),
        "\"lost_bytes\": 0",
    );
}

#[test]
fn mistakes_come_to_light_before_the_program_starts() {
    let folder = Folder::new();
    for (options, status, message) in [
        (
            "--suppressions absent.supp",
            125,
            "absent.supp: No such file",
        ),
        ("-o absent/out", 125, "cannot write absent/out"),
        (
            "--write-suppressions absent/new",
            125,
            "cannot write absent/new",
        ),
        ("--wait soon", 125, "expected a number of seconds"),
        ("--absent", 125, "--absent"),
    ] {
        let outcome = assert_ends(
            &leaks(&folder, options, "echo").arg("started"),
            status,
            message,
        );
        assert_eq!(outcome.stdout, "");
    }
    assert_ends(&leaks(&folder, "", "./absent"), 127, "cannot run ./absent");
}

#[test]
fn each_process_answers_for_its_own_blocks() {
    let folder = Folder::new();
    let report = json(&leaks(&folder, "--json", processes()).arg("forks"));
    let all = report["processes"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(all.iter().map(|it| &it["lost_bytes"])),
        [100, 5, 0]
    );
    assert_eq!(all[1]["leaks"][0]["site"]["function"], "lose");
    assert_eq!(all[2]["reachable_bytes"], 1000);
}

#[test]
fn a_leak_is_found_in_any_descendant() {
    let (folder, subject) = (Folder::new(), processes());
    let subject = subject.to_str().unwrap();
    for words in [
        &["timeout", "100", subject, "leak"][..],
        &["sh", "-c", "\"$0\" leak | cat; true", subject],
        &["env", "-i", subject, "leak"],
        &["env", "LD_PRELOAD=", subject, "leak"],
        &[subject, "spawn", subject, "leak"],
        &[subject, "by_descriptor", subject, "leak"],
        &[subject, "orphan"],
        &[subject, "deaf_thread"],
    ] {
        let report = json(&leaks(&folder, "--json --wait 100", words[0]).args(&words[1..]));
        let is_leaky =
            |it: &&serde_json::Value| it["command"][0] == subject && it["lost_bytes"] == 100;
        assert_eq!(
            report["processes"]
                .as_array()
                .unwrap()
                .iter()
                .filter(is_leaky)
                .count(),
            1,
            "{words:?}: {report:#}"
        );
        assert_eq!(
            report["summary"]["unseen_processes"], 0,
            "{words:?}: {report:#}"
        );
    }
}

#[test]
fn a_worker_that_drops_root_and_closes_its_descriptors_is_seen() {
    let outcome = leaks(&Folder::new(), "", processes())
        .arg("drop_root")
        .output();
    if outcome.status.success() {
        return assert!(
            !fs::metadata("/proc/self")
                .is_ok_and(|it| std::os::unix::fs::MetadataExt::uid(&it) == 0)
        );
    }
    assert_has(&outcome.stderr, "lost 100 bytes in 1 block");
}

#[test]
fn a_process_that_was_not_seen_gives_125_and_the_reason() {
    let (folder, subject) = (Folder::new(), processes());
    let with_own = program("leaky_processes.c").source("cli/tests/programs/own_malloc.c");
    let run = |words: &[&str]| leaks(&folder, "--wait 0", &subject).args(words);
    assert_ends(
        &run(&["crash"]),
        125,
        "leaky_processes crash): it was killed by SIGSEGV",
    );
    assert_ends(
        &run(&["crash_in_child"]),
        125,
        "crash_in_child): it crashed or was killed",
    );
    assert_ends(
        &leaks(&folder, "", with_own.compile()).arg("leak"),
        125,
        "it has a malloc of its own",
    );
    assert_ends(
        &run(&["early_death"]),
        125,
        "early_death): it crashed or was killed",
    );
    let prefixed = with_own.clone().flag("-DPREFIXED").compile();
    let message = "it has a malloc of its own, from jemalloc";
    assert_ends(&leaks(&folder, "", &prefixed).arg("clean"), 125, message);
    folder.record("", prefixed).arg("clean").succeeds();
    assert_ends(
        &folder.tapmalloc("report --max-leaked 1M app.tap"),
        2,
        &message[3..],
    );
    let outcome = run(&["orphan", "for ever"]).output();
    assert_eq!(outcome.status.code(), Some(125), "{outcome}");
    assert_has(&outcome.stderr, "for ever): it still runs");

    // Whatever it lost would not count.
    folder.write("its.supp", "leak:/leaky_processes$");
    assert_ends(
        &leaks(&folder, "--suppressions its.supp", &subject).arg("crash"),
        128 + libc::SIGSEGV,
        "",
    );
    if is_other_libc() {
        return skip("this is not glibc");
    }
    let is_static = program("leaky_processes.c")
        .flag("-static")
        .name("static")
        .compile();
    let message = "/static): it is linked statically";
    assert_ends(&leaks(&folder, "", &is_static).arg("leak"), 125, message);
    assert_ends(
        &run(&["spawn", is_static.to_str().unwrap(), "leak"]),
        125,
        message,
    );
    let wrapper = with_own.flag("-DWRAPS").compile();
    assert_ends(
        &leaks(&folder, "", wrapper).arg("leak"),
        23,
        "lost 100 bytes",
    );
}

#[test]
fn a_block_on_a_page_that_a_child_lacks_is_passed_over() {
    let run = leaks(&Folder::new(), "", processes()).arg("missing_page");
    assert_ends(&run, 23, "lost 7 bytes in 1 block");
}

#[test]
fn what_was_not_seen_comes_with_advice_that_works() {
    let folder = Folder::new();
    let run = leaks(&folder, "", processes()).arg("early_death");
    let advice = assert_ends(&run, 125, "meant to be killed").stderr;
    folder.write("its.supp", &advice[advice.find("leak:").unwrap()..]);
    leaks(&folder, "--suppressions its.supp", processes())
        .arg("early_death")
        .succeeds();

    let run = leaks(&folder, "", processes()).arg("free_twice");
    assert_ends(&run, 125, "not kept; run again with TAPMALLOC_GUARD_RATE=1");
    let outcome = assert_ends(&run.env("TAPMALLOC_GUARD_RATE", "1"), 125, "freed by");
    assert!(!outcome.stderr.contains("not kept"), "{outcome}");
}

#[test]
fn a_build_with_a_sanitizer_is_checked_or_named() {
    if is_other_libc() {
        return skip("this is not glibc");
    }
    let folder = Folder::new();
    for (flag, status, message) in [
        ("-fsanitize=leak", 23, "lost 100 bytes in 1 block"),
        (
            "-fsanitize=address",
            125,
            "it is built with AddressSanitizer",
        ),
    ] {
        let subject = program("leaky_exit.c").flag(flag).compile();
        assert_ends(&leaks(&folder, "", subject).arg("exit"), status, message);
    }
}

#[test]
fn a_run_within_a_run_answers_for_itself() {
    let folder = Folder::new();
    let run = leaks(&folder, "--json", COMMAND)
        .args(["leaks", "--"])
        .arg(processes())
        .arg("leak");
    let report = json(&run);
    assert_eq!(report["program_status"], 23);
    assert_eq!(report["summary"]["lost_bytes"], 0, "{report:#}");
    assert_eq!(report["summary"]["unseen_processes"], 0, "{report:#}");
}

#[test]
fn memory_does_not_follow_the_length_of_the_run() {
    let folder = Folder::new();
    let [short, long] = ["10000", "1000000"].map(|count| {
        let outcome = leaks(&folder, "", processes())
            .args(["churn", count])
            .succeeds();
        outcome.stdout.trim().parse::<u64>().unwrap()
    });
    assert!(long < short + 2000, "{short} kB, and then {long} kB");
}

#[test]
fn a_c_program_can_ask_and_its_sleeping_threads_sleep_on() {
    let folder = Folder::new();
    let alone = folder.tapmalloc("run").arg(processes()).arg("on_demand");
    let refused = format!("-{} 0 0 0\n", libc::ENOTSUP);
    assert_eq!(alone.succeeds().stdout, refused.repeat(2));
    let found = "0 0 0 1\n0 100 1 1\n";
    assert_eq!(
        assert_ends(&alone.env("TAPMALLOC_LEAKS", "1"), 0, "100 bytes are lost").stdout,
        found
    );
    assert_eq!(
        assert_ends(
            &leaks(&folder, "", processes()).arg("on_demand"),
            23,
            "lost 100 bytes in 1 block\n"
        )
        .stdout,
        found
    );
    folder.write("known.supp", "leak:lose_elsewhere");
    let suppressed = leaks(&folder, "--suppressions known.supp", processes()).arg("on_demand");
    assert_eq!(suppressed.succeeds().stdout, "0 0 0 1\n".repeat(2));
}

#[inline(never)]
fn forget_a_tree() {
    black_box(Box::leak(Box::new(vec![1_u8; 12_345])));
}

/// This program has a copy of the heap of its own, beside the preloaded one.
#[test]
fn a_rust_program_can_ask() {
    if env::var_os("LEAKS_SUBJECT").is_some() {
        let before = tapmalloc::leaks::scan().unwrap();
        assert_eq!((before.lost_blocks, before.indirect_blocks), (0, 0));
        std::thread::spawn(forget_a_tree).join().unwrap();
        let after = tapmalloc::leaks::scan().unwrap();
        return assert_eq!((after.lost_bytes, after.indirect_bytes), (24, 12_345));
    }
    assert_eq!(tapmalloc::leaks::scan(), Err(tapmalloc::leaks::Error::Off));
    let (folder, this) = (Folder::new(), env::current_exe().unwrap());
    let arguments = ["--exact", "leaks::command::a_rust_program_can_ask"];
    let alone = folder.run(&this).args(arguments).env("LEAKS_SUBJECT", "1");
    assert_has(
        &alone.env("TAPMALLOC_LEAKS", "1").succeeds().stdout,
        "1 passed",
    );

    let run = leaks(&folder, "--json -o out.json", this)
        .args(arguments)
        .env("LEAKS_SUBJECT", "1");
    assert_has(&assert_ends(&run, 23, "lost 24 bytes").stdout, "1 passed");
    let report: serde_json::Value = serde_json::from_slice(&folder.read("out.json")).unwrap();
    let leak = &report["processes"][0]["leaks"][0];
    assert_eq!(
        [&leak["kind"], &leak["bytes"]],
        [&json!("lost"), &json!(24)]
    );
    assert_has(leak["site"]["function"].as_str().unwrap(), "forget_a_tree");
}
