//! Starting under wrappers that allocate, and before libc has an environment.

use std::path::PathBuf;

use tapmalloc_harness::{Build, Run, is_other_libc, scratch, shared_library, static_library};

use crate::{MODE, program, source};

/// What the heap calls in order to serve a block. A wrapper of these that allocates has to notice
/// that it is entered again, under any allocator that calls them.
const NEEDED_FOR_A_BLOCK: &str = "mmap mmap64 munmap mremap madvise mprotect syscall memcpy \
    memmove memset pthread_self __errno_location __getauxval";

/// Before glibc 2.34 a wrapper's look-up allocates, so under a preloaded `malloc` these can have none.
const NEEDED_BY_ANY_MALLOC: &str =
    "memcpy memmove memset pthread_self __errno_location __getauxval";

/// The functions that the library imports.
fn imports() -> Vec<String> {
    let readelf = Run::new("readelf").args(["--dyn-syms", "--wide"]);
    let listing = readelf.arg(shared_library()).succeeds().stdout;
    let import = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, _, _, "FUNC" | "IFUNC", .., "UND", name, _] => Some(name.split('@').next()?.to_owned()),
        _ => None,
    };
    let imports = Vec::from_iter(listing.lines().filter_map(import));
    assert!(
        imports.iter().any(|it| it == "dl_iterate_phdr"),
        "{listing}"
    );
    imports
}

fn wrappers(names: &[String], guard_all: bool) -> PathBuf {
    let wrapper = |name: &String| match guard_all
        || NEEDED_FOR_A_BLOCK.split_whitespace().any(|it| it == name)
    {
        true => format!("GUARDED({name})"),
        false => format!("PLAIN({name})"),
    };
    let is_possible = |name: &&String| {
        // With counters in it, the heap copies through libc in the middle of its very first calls.
        if cfg!(coverage) && name.starts_with("mem") {
            return false;
        }
        !is_other_libc()
            || !NEEDED_BY_ANY_MALLOC
                .split_whitespace()
                .any(|it| it == *name)
    };
    let list = String::from_iter(names.iter().filter(is_possible).map(wrapper));
    let list = format!("-DWRAPPERS={list}");
    let build = Build::shared_object(source("every_wrapper.c"));
    build.flag(list).compile()
}

#[test]
fn every_import_may_have_a_wrapper_that_allocates() {
    let (program, imports) = (program("start_up.c").compile(), imports());
    for wrappers in [true, false].map(|guard_all| wrappers(&imports, guard_all)) {
        for mode in ["none", "reloc", "patch", ""] {
            let run = Run::new(&program).arg("lives").env(MODE, mode);
            let run = run.preload(&wrappers);
            let trace = scratch("wrapped_imports").join("trace.tap");
            for run in [run.clone(), run.env("TAPMALLOC_RECORD", &trace)] {
                let outcome = run.succeeds();
                assert_eq!(outcome.stderr, "", "{outcome}");
            }
        }
    }
}

/// Checking has to begin with the first block.
#[test]
fn under_such_wrappers_checking_works_or_says_why_not() {
    let program = program("start_up.c").compile();
    let checked = |case, names: &[String], guard_all| {
        let run = Run::new(&program).arg(case).env("TAPMALLOC_CHECK", "1");
        run.preload(wrappers(names, guard_all)).output()
    };
    let usual = ["dl_iterate_phdr", "getauxval", "pthread_key_create"].map(String::from);
    let outcome = checked("overflow", &usual, false);
    assert!(outcome.stderr.contains("overflow past"), "{outcome}");

    let outcome = checked("lives", &imports(), false);
    assert!(outcome.status.success(), "{outcome}");
    assert!(outcome.stderr.contains("CHECK is ignored"), "{outcome}");
}

#[test]
fn a_malloc_in_preinit_array_finds_the_variables() {
    let early = Build::program(source("start_up.c")).flag("-DEARLY");
    let archive = early.clone().flag(static_library());
    for build in [archive, early.link_tapmalloc()] {
        let run = Run::new(build.compile());
        let settings = run.clone().arg("print_settings").env(MODE, "reloc");
        let outcome = settings.env("MALLOC_PERTURB_", "250").succeeds();
        assert_eq!(outcome.stdout, "filled with 5, mode 1\n", "{outcome}");
        let outcome = run.arg("overflow").env("TAPMALLOC_CHECK", "1").output();
        assert!(outcome.stderr.contains("overflow past"), "{outcome}");
    }
}

/// Before glibc 2.34, the library's constructor then runs before those of libc and libpthread.
#[test]
fn libpthread_may_be_loaded_first() {
    let build = Build::program(source("start_up.c")).flags(["-Wl,--no-as-needed", "-lpthread"]);
    let run = Run::new(build.link_tapmalloc().compile()).arg("lives");
    let trace = scratch("libpthread_first").join("trace.tap");
    let outcome = run.clone().env("TAPMALLOC_RECORD", &trace).succeeds();
    assert!(outcome.stderr.is_empty() && trace.exists(), "{outcome}");
    let outcome = run.env("TAPMALLOC_BACKGROUND", "1").succeeds();
    let is_told = is_other_libc() && outcome.stderr.contains("link it before libpthread");
    assert!(outcome.stderr.is_empty() || is_told, "{outcome}");
}
