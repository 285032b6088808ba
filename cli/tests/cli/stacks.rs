//! Stacks and their names, from recorded programs.

use std::fs;
use std::hint::black_box;

use tapmalloc_harness::{Allocator, static_library};

use crate::support::{Folder, amount, assert_has, functions, program, site, subject, total};

#[test]
fn two_senders_on_user_level_stacks_leak_through_one_helper() {
    let folder = Folder::new();
    assert_eq!(
        folder
            .record("", program("senders.cpp").compile())
            .succeeds()
            .stdout,
        "sent\n"
    );

    let text = folder.tapmalloc("report app.tap").succeeds().stdout;
    let lines: Vec<_> = text
        .lines()
        .skip(2)
        .take_while(|line| !line.is_empty())
        .collect();
    assert!(
        lines[0].starts_with(
            "1.64 GB over 200,000 calls from simulator::send_buffer(unsigned long) at "
        ),
        "{text}"
    );
    assert!(lines[0].ends_with("senders.cpp:15 in senders"), "{text}");
    assert_eq!(
        lines
            .iter()
            .filter(|line| **line == "    819.1 MB over 100,000 calls")
            .count(),
        2
    );

    let report = folder.report("app.tap");
    assert_eq!(report["summary"]["leaked_bytes"], 1_638_200_000_u64);
    let stacks = report["leaks"][0]["stacks"].as_array().unwrap();
    assert_eq!(stacks.len(), 2);
    for (stack, (actor, sender)) in stacks.iter().zip([(0, "first"), (1, "second")]) {
        assert_eq!(amount(stack), (819_100_000, 100_000));
        let inlined = &stack["frames"][1];
        assert_eq!(
            inlined["function"],
            format!("simulator::send_all<{actor}>()")
        );
        assert!(inlined["inlined"] == true && inlined["line"] == 19);
        assert_eq!(functions(stack)[2], format!("simulator::{sender}_sender()"));
    }
}

#[test]
fn a_fiber_s_stack_is_followed_and_the_standard_library_is_not_blamed() {
    let folder = Folder::new();
    folder
        .record("", program("fibers.cpp").flag("-lboost_context").compile())
        .succeeds();
    let report = folder.report("app.tap");
    let entry = site(&report["leaks"], "name_packet()");
    assert_eq!(amount(entry), (10_320, 20));
    let stack = functions(&entry["stacks"][0]).join("\n");
    assert_has(&stack, "basic_string");
    assert_has(&stack, "\nname_packet()\nactor(boost::context::fiber&&)\n");
}

#[test]
fn text_joins_stacks_that_part_only_within_a_library() {
    let folder = Folder::new();
    folder.record("", subject()).arg("totals").succeeds();
    let report = folder.report("app.tap");
    assert!(report["calls"].to_string().matches("\"setlocale\"").count() > 1);
    let text = folder.tapmalloc("report app.tap").succeeds().stdout;
    let calls = text.split("== ").find(|part| part.starts_with("Most"));
    assert_eq!(calls.unwrap().matches("through setlocale").count(), 1);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn stacks_cross_realigned_frames_and_signal_handlers() {
    let folder = Folder::new();
    folder.record("", subject()).arg("odd_frames").succeeds();
    let report = folder.report("app.tap");
    let stack = functions(&site(&report["leaks"], "leak")["stacks"][0]);
    assert_eq!(stack[..3], ["leak", "realigned", "on_signal"]);
    assert!(
        stack.contains(&"odd_frames") && stack.contains(&"main"),
        "{stack:?}"
    );
}

/// Puts `libred.so` and `libtan.so` in the folder.
pub fn install_plugins(folder: &Folder) {
    for (name, size) in [("red", 100), ("tan", 7)] {
        let flags = [
            format!("-DNAME={name}"),
            format!("-DSIZE={size}"),
            "-shared".into(),
            "-fPIC".into(),
        ];
        fs::copy(
            program("plugin.c").flags(flags).compile(),
            folder.0.join(format!("lib{name}.so")),
        )
        .unwrap();
    }
}

#[test]
fn libraries_that_take_turns_at_one_address_keep_their_own_names() {
    let folder = Folder::new();
    install_plugins(&folder);
    for options in ["", "--force --hooks none"] {
        let addresses = folder
            .record(options, subject())
            .arg("plugins")
            .succeeds()
            .stdout;
        assert_eq!(
            addresses.lines().next(),
            addresses.lines().nth(1),
            "the address must be reused"
        );
        let report = folder.report("app.tap");
        for (name, expected) in [("red", (200, 2)), ("tan", (7, 1))] {
            let entry = site(&report["leaks"], name);
            assert_eq!(amount(entry), expected);
            assert_eq!(
                functions(&entry["stacks"][0])[..3],
                [name, "run", "plugins"]
            );
        }
    }
}

#[test]
fn an_old_trace_keeps_its_names_after_a_rebuild_and_never_gets_wrong_ones() {
    let folder = Folder::new();
    let install = |program| {
        let _ = fs::remove_file(folder.0.join("app"));
        // A thread that forks meanwhile would hold a file that we wrote open, and make it busy.
        folder.run("cp").arg(program).arg("app").succeeds();
    };
    install(subject());
    folder
        .tapmalloc("record -o old.tap ./app totals")
        .succeeds();
    install(program("subject.c").flags(["-O0", "-ldl"]).compile());
    folder.tapmalloc("record ./app after_exec").succeeds();
    assert_eq!(
        total(&folder.report("--diff old.tap app.tap")["leaks"], "leak"),
        (300 - 77, 0)
    );

    fs::remove_dir_all(folder.0.join("cache")).unwrap();
    let report = folder.report("old.tap");
    assert_has(
        &report["notes"].to_string(),
        "app has changed since the recording",
    );
    assert!(
        report["leaks"][0]["site"]["function"]
            .as_str()
            .unwrap()
            .starts_with("0x")
    );
}

/// This test program has the crate as its allocator, with the `record` feature, and records itself.
#[test]
fn rust_s_blocks_and_c_s_are_in_one_trace() {
    #[inline(never)]
    fn leak_both() {
        black_box(Vec::<u8>::with_capacity(1234).leak());
        #[allow(unsafe_code)]
        // SAFETY: the argument is a C string.
        black_box(unsafe { libc::strdup(black_box(c"four".as_ptr())) });
    }

    if std::env::var_os("TAPMALLOC_RECORD").is_some() {
        // The crate's own frames are left out of stacks, but not the code that they call back.
        return tapmalloc::count_allocations(leak_both).0;
    }
    let (folder, own) = (Folder::new(), std::env::current_exe().unwrap());
    let arguments = ["--exact", "stacks::rust_s_blocks_and_c_s_are_in_one_trace"];
    let function = "cli::stacks::rust_s_blocks_and_c_s_are_in_one_trace::leak_both";

    folder.record("", &own).args(arguments).succeeds();
    assert_eq!(folder.traces(), ["app.tap"]);
    let report = folder.report("app.tap");
    assert_eq!(
        total(&report["leaks"], function),
        (1239, 2),
        "{:#}",
        report["leaks"]
    );
    let stack = functions(&site(&report["leaks"], function)["stacks"][0]);
    let mut library = stack.iter().take_while(|&&name| name != function);
    assert!(!library.any(|name| name.contains("tapmalloc")), "{stack:?}");

    folder
        .run(&own)
        .args(arguments)
        .env("TAPMALLOC_RECORD", "alone.tap")
        .succeeds();
    assert_eq!(
        total(&folder.report("alone.tap")["leaks"], function),
        (1234, 1)
    );
}

/// Unlike the others, this takes the library from the harness, so it runs on any C library.
#[test]
fn the_library_records_by_itself_when_preloaded_or_linked_statically() {
    let linked = |index| {
        let build = program("subject.c").flags(["-static", "-Wl,--undefined=malloc", index]);
        let build = build.flag(static_library()).flags(["-ldl", "-lpthread"]);
        build.compile()
    };
    let folder = Folder::new();
    let blind = folder.run(linked("-Wl,--no-eh-frame-hdr")).arg("totals");
    let outcome = blind.env("TAPMALLOC_RECORD", "blind.tap").succeeds();
    assert_has(&outcome.stderr, "link it with -Wl,--eh-frame-hdr");
    for (trace, run) in [
        (
            "preloaded.tap",
            folder.run(subject()).on(Allocator::Tapmalloc),
        ),
        ("static.tap", folder.run(linked("-Wl,--eh-frame-hdr"))),
    ] {
        run.arg("totals").env("TAPMALLOC_RECORD", trace).succeeds();
        let report = folder.report(trace);
        let leak = site(&report["leaks"], "leak");
        assert_eq!(amount(leak), (77, 1));
        assert!(functions(&leak["stacks"][0]).contains(&"main"), "{leak:#}");
        assert_eq!(total(&report["calls"], "churn").1, 1000);
    }
}
