//! `run` and `info`, and the library that the command carries.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use tapmalloc_harness::{Build, shared_library};

use crate::support::{COMMAND, Folder, assert_has, program};

/// A child of the shell that prints the library's path.
const PRINT_LIBRARY: &str = "grep -o '/.*libtapmalloc.so$' /proc/self/maps | uniq";

#[test]
fn children_run_on_tapmalloc_and_the_status_passes_through() {
    let folder = Folder::new();
    let script =
        format!("{PRINT_LIBRARY}; echo $TAPMALLOC_MMAP_HOOK_MODE $LD_PRELOAD >&2; exit 42");
    let outcome = folder
        .tapmalloc("run --hooks reloc -- sh -c")
        .arg(script)
        .preload("libm.so.6")
        .preload(shared_library().with_extension("so.0"))
        .output();
    assert_eq!(outcome.status.code(), Some(42));
    assert!(
        outcome
            .stdout
            .starts_with(folder.0.join("cache/tapmalloc").to_str().unwrap()),
        "{outcome}"
    );
    assert_eq!(
        outcome.stderr,
        format!("reloc {}:libm.so.6\n", outcome.stdout.trim())
    );
}

#[test]
fn the_program_inherits_which_signals_are_ignored() {
    let folder = Folder::new();
    for trap in ["", "trap '' PIPE HUP;"] {
        let show = "grep SigIgn /proc/self/status";
        let script = format!("{trap} {show}; \"$0\" run {show}");
        let masks = folder
            .run("sh")
            .args(["-c", &script, COMMAND])
            .succeeds()
            .stdout;
        assert_eq!(masks.lines().next(), masks.lines().nth(1));
    }
}

#[test]
fn a_changed_library_is_replaced_and_an_unsafe_cache_is_passed_over() {
    let folder = Folder::new();
    let run = folder
        .tapmalloc("run sh -c")
        .arg(PRINT_LIBRARY)
        .env("HOME", &folder.0);
    let library = run.succeeds().stdout;
    fs::write(library.trim(), "spoilt").unwrap();
    assert_eq!(run.succeeds().stdout, library);

    fs::set_permissions(
        folder.0.join("cache/tapmalloc"),
        Permissions::from_mode(0o777),
    )
    .unwrap();
    assert_has(&run.succeeds().stdout, "/.cache/tapmalloc/");
    assert_has(
        &run.env("XDG_CACHE_HOME", folder.0.join("a b"))
            .succeeds()
            .stdout,
        "/.cache/tapmalloc/",
    );
}

#[test]
fn what_cannot_run_on_tapmalloc_is_said_so() {
    let folder = Folder::new();
    folder.write("plain", "text");
    for (arguments, status, message) in [
        (
            "run no-such-program",
            127,
            "cannot run no-such-program: it is not on PATH",
        ),
        ("run ./plain", 126, "cannot run ./plain: Permission denied"),
        ("run --hooks sometimes true", 2, "none, reloc, patch"),
        ("record --sample often true", 2, "expected a size such as"),
    ] {
        let outcome = folder.tapmalloc(arguments).output();
        assert_eq!(outcome.status.code(), Some(status), "{outcome}");
        assert_has(&outcome.stderr, message);
    }
    let fixed = program("plugin.c").flags([
        "-static",
        "-DNAME=lose",
        "-DSIZE=1",
        "-Wl,--defsym=main=run",
    ]);
    assert_has(
        &folder.tapmalloc("run").arg(fixed.compile()).output().stderr,
        "is linked statically",
    );
}

#[test]
fn a_sanitizer_is_told_of_however_it_is_linked() {
    let folder = Folder::new();
    let stderr = |flags: &str| {
        let build = Build::program("shim-c/tests/contract/programs/leak.c").flags(flags.split(' '));
        folder.tapmalloc("run").arg(build.compile()).output().stderr
    };
    assert_has(&stderr("-fsanitize=leak"), "cannot watch the heap");
    assert_has(
        &stderr("-fsanitize=address -static-libasan -s"),
        "has a sanitizer built in",
    );
    assert_has(
        &stderr("-fsanitize=thread"),
        "is built with ThreadSanitizer",
    );
    assert_has(
        &stderr("-fsanitize=thread -static-libtsan"),
        "is built with ThreadSanitizer",
    );
    assert_eq!(stderr("-fsanitize=undefined -static-libubsan"), "");
}

#[test]
fn info_shows_the_settings_and_checks_each_mode() {
    let text = Folder::new()
        .tapmalloc("info")
        .env("TAPMALLOC_ARENA_MAX", "3")
        .succeeds()
        .stdout;
    assert!(text.starts_with(concat!("tapmalloc ", env!("CARGO_PKG_VERSION"), "\n")));
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&words, "TAPMALLOC_ARENA_MAX = 3");
    assert_has(&words, "TAPMALLOC_RECORD unset");
    assert_has(&words, "none reloc patch");
    assert_has(&words, " munmap no yes ");
}
