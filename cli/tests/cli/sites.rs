//! Which line is charged: past wrappers, across builds, and in libraries that are gone.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::support::{Folder, amount, assert_has, functions, program, site};

/// The function, line and bytes of each call site.
fn sites(section: &Value) -> Vec<(&str, i64, i64)> {
    let entries = section.as_array().unwrap().iter();
    let brief = entries.map(|entry| {
        let line = entry["site"]["line"].as_i64().unwrap_or(0);
        (
            entry["site"]["function"].as_str().unwrap(),
            line,
            amount(entry).0,
        )
    });
    brief.collect()
}

#[test]
fn the_caller_of_a_wrapper_is_charged() {
    let folder = Folder::new();
    folder.record("", program("wrapped.c").compile()).succeeds();
    for (options, expected) in [
        ("", ["load_keys", "new_string"]),
        ("--no-builtin-wrappers ", ["plain_memory", "xmalloc"]),
        ("--wrapper new_string ", ["load_keys", "load_names"]),
        ("--wrapper new_ ", ["load_keys", "new_string"]),
        (
            "--wrapper n*_s*g --wrapper load_k* ",
            ["main", "load_names"],
        ),
        (
            "--no-builtin-wrappers --wrapper plain_* ",
            ["zmalloc_usable", "xmalloc"],
        ),
    ] {
        let report = folder.report(&format!("{options}app.tap"));
        let found = sites(&report["leaks"]);
        assert_eq!([found[0].0, found[1].0], expected, "{options}");
        assert_eq!([found[0].2, found[1].2], [1000, 200], "{options}");
        let is_noted = report["notes"].to_string().contains("matches no function");
        assert_eq!(is_noted, options == "--wrapper new_ ", "{options}");
    }
    let stack = &folder.report("app.tap")["leaks"][0]["stacks"][0];
    assert_eq!(
        functions(stack)[..3],
        ["plain_memory", "zmalloc_usable", "load_keys"]
    );
    let text = folder.tapmalloc("report app.tap").succeeds().stdout;
    assert_has(
        &text,
        "        through zmalloc_usable\n        called by main",
    );
}

#[test]
fn a_wrapper_in_cpp_is_named_with_or_without_its_parameters() {
    let folder = Folder::new();
    folder
        .record("", program("fibers.cpp").flag("-lboost_context").compile())
        .succeeds();
    for name in ["name_packet", "name_packet()"] {
        let report = folder.report(&format!("--wrapper {name} app.tap"));
        let caller = site(&report["leaks"], "actor(boost::context::fiber&&)");
        assert_eq!(amount(caller), (10_320, 20));
    }
}

#[test]
fn a_difference_has_the_new_lines_though_they_have_moved() {
    let folder = Folder::new();
    let record = |trace: &str, flags: &[&str], reply: &str| {
        let _ = fs::remove_file(folder.0.join("app"));
        let built = program("wrapped.c").flags(flags).compile();
        folder.run("cp").arg(built).arg("app").succeeds();
        folder
            .tapmalloc(&format!("record -o {trace} ./app {reply}"))
            .succeeds();
    };
    record("old.tap", &[], "20");
    record("same.tap", &[], "25");
    record("edited.tap", &["-DEDITED"], "70");
    record("bare.tap", &["-DEDITED", "-g0"], "70");
    for (traces, expected) in [
        ("old.tap same.tap", &[("serve", 101, 5)][..]),
        (
            "old.tap edited.tap",
            &[("serve", 112, 50), ("serve", 111, 3)],
        ),
        (
            "edited.tap old.tap",
            &[("serve", 101, -50), ("serve", 111, -3)],
        ),
        ("old.tap bare.tap", &[("serve", 0, 53)]),
        ("bare.tap old.tap", &[("serve", 0, -53)]),
    ] {
        let report = folder.report(&format!("--diff {traces}"));
        assert_eq!(sites(&report["leaks"]), expected, "{traces}");
        let stacks = report["leaks"][0]["stacks"].as_array().unwrap();
        assert_eq!(stacks.len(), 1, "{traces}");
    }
    let text = folder
        .tapmalloc("report --diff old.tap edited.tap")
        .succeeds()
        .stdout;
    assert_has(&text, "wrapped.c:112 in app\n");
}

#[test]
fn a_difference_matches_programs_and_libraries_of_other_names() {
    let folder = Folder::new();
    // Each library allocates as it is loaded.
    let record = |name: &str, flags: &[&str], libraries: [(&str, &str, u32); 2]| {
        let mut build = program("wrapped.c").flags(flags).flag("-Wl,--no-as-needed");
        for (file, function, size) in libraries {
            let library =
                program("plugin.c").flags(["-shared", "-fPIC", "-Wl,-init,run,-Bsymbolic"]);
            let library = library.flags([format!("-DNAME={function}"), format!("-DSIZE={size}")]);
            folder.run("cp").arg(library.compile()).arg(file).succeeds();
            build = build.flag(folder.0.join(file));
        }
        folder.run("cp").arg(build.compile()).arg(name).succeeds();
        folder.tapmalloc(&format!("record ./{name}")).succeeds();
    };
    let old = [
        ("libred.so.1.9", "red", 500),
        ("libblue-0a1b2c3d.so", "blue", 700),
    ];
    let new = [
        ("libred.so.2", "red", 600),
        ("libblue-ffe45a77.so", "blue", 900),
    ];
    record("before", &["-DEDITED"], old);
    record("after", &[], new);
    let report = folder.report("--diff before.tap after.tap");
    let expected = [("blue", 6, 200), ("red", 6, 100), ("serve", 111, -3)];
    assert_eq!(sites(&report["leaks"]), expected);
    let text = folder.tapmalloc("report --diff before.tap after.tap");
    assert_has(&text.succeeds().stdout, "wrapped.c:111 in after\n");

    // Another library is not a version of this one.
    record("other", &[], [("libgreen.so.2", "red", 650), new[1]]);
    let report = folder.report("--diff after.tap other.tap");
    assert_eq!(sites(&report["leaks"]), [("red", 6, 650), ("red", 6, -600)]);
}

/// Records `loader.c`, which deletes `libred.so`.
fn record_loader(folder: &Folder, options: &str, when: &str, flag: &str) -> Option<Value> {
    let flags = ["-DNAME=red", "-DSIZE=100000", "-shared", "-fPIC", flag];
    let mut library = fs::read(program("plugin.c").flags(flags).compile()).unwrap();
    // Several of the windows that a copy is made in.
    library.resize(700_000, 1);
    folder.write("libred.so", &library);
    let loader = program("loader.c").flag("-ldl").compile();
    let _ = fs::remove_dir_all(folder.0.join("cache/tapmalloc/libraries"));
    let outcome = folder.record(options, loader).arg(when).succeeds();
    let is_skipped = outcome.stderr.contains("SKIPPED");
    assert!(is_skipped || !folder.0.join("libred.so").exists());
    for kept in fs::read_dir(folder.0.join("cache/tapmalloc/libraries")).unwrap() {
        assert!(
            fs::read(kept.unwrap().path())
                .unwrap()
                .starts_with(&library)
        );
    }
    (!is_skipped).then(|| folder.report("app.tap"))
}

#[test]
fn a_library_that_the_program_deletes_keeps_its_names_and_lines() {
    let folder = Folder::new();
    for when in ["late", "early", "memory"] {
        for (options, flag) in [
            ("--force", "-Wl,--build-id"),
            ("--force --sample 1k --hooks none", "-Wl,--build-id=none"),
        ] {
            if let Some(report) = record_loader(&folder, options, when, flag) {
                assert_eq!(
                    sites(&report["leaks"])[0],
                    ("red", 6, 100_000),
                    "{when} {flag}"
                );
            }
        }
    }
}

#[test]
fn a_deleted_library_that_the_program_has_patched_is_left_as_it_is() {
    if let Some(report) = record_loader(&Folder::new(), "", "patched", "-Wl,--build-id") {
        assert_has(&report["notes"].to_string(), "libred.so is missing");
    }
}

#[test]
fn kept_libraries_that_take_room_are_limited() {
    let folder = Folder::new();
    folder.record("", "true").succeeds();
    let kept = folder.0.join("cache/tapmalloc/libraries");
    fs::hard_link(folder.0.join("app.tap"), kept.join("linked")).unwrap();
    (0..40).for_each(|number| fs::write(kept.join(number.to_string()), "").unwrap());
    folder.tapmalloc("record -o next.tap true").succeeds();
    assert_eq!(fs::read_dir(&kept).unwrap().count(), 33);
    assert_eq!(kept.join("linked").metadata().unwrap().nlink(), 2);
}

/// rustc's libraries are such. A probe's note has the type of a build id, and another owner.
#[test]
fn a_file_with_probes_and_no_build_id_is_called_changed_only_if_it_is() {
    let folder = Folder::new();
    let probe = ".section .note.stapsdt,\"\",%note\n.balign 4\n.long 8, 8, 3\n\
                 .asciz \"stapsdt\"\n.quad 1\n.section .note.GNU-stack,\"\",%progbits\n";
    folder.write("probe.s", probe);
    let build = program("wrapped.c").flag("-Wl,--build-id=none");
    let built = build.flag(folder.0.join("probe.s")).compile();
    folder.run("cp").arg(built).arg("app").succeeds();
    folder.record("", "./app").succeeds();
    let report = folder.report("app.tap");
    assert_eq!(
        (&report["notes"], sites(&report["leaks"])[0].0),
        (&json!([]), "load_keys")
    );
    let builds = fs::read_dir(folder.0.join("cache/tapmalloc/builds"));
    assert!(
        builds
            .into_iter()
            .flatten()
            .all(|kept| kept.unwrap().file_name() != "0100000000000000")
    );

    let tomorrow = SystemTime::now() + Duration::from_secs(86_400);
    fs::File::open(folder.0.join("app"))
        .unwrap()
        .set_modified(tomorrow)
        .unwrap();
    assert_has(
        &folder.report("app.tap")["notes"].to_string(),
        "app has no build id",
    );
}
