//! What the library exports and needs, and the ordinary use of each function.

use std::collections::BTreeSet;

use tapmalloc_harness::{Allocator, Run, is_musl, is_other_libc, shared_library, static_library};

use crate::support::{allocators, case, on_both, passes};

const MALLOC_FAMILY: &str = "malloc free calloc realloc aligned_alloc memalign posix_memalign \
    valloc pvalloc malloc_usable_size free_sized free_aligned_sized cfree mallopt malloc_trim \
    mallinfo mallinfo2 malloc_stats malloc_info __libc_malloc __libc_free __libc_calloc \
    __libc_realloc __libc_memalign __libc_valloc __libc_pvalloc __libc_mallinfo __libc_mallopt";

/// The mangled names of the twenty forms of `new` and `delete`.
fn operators() -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for (new, delete) in [("_Znwm", "_ZdlPv"), ("_Znam", "_ZdaPv")] {
        for aligned in ["", "St11align_val_t"] {
            for nothrow in ["", "RKSt9nothrow_t"] {
                names.extend([new, delete].map(|base| format!("{base}{aligned}{nothrow}")));
            }
            names.insert(format!("{delete}m{aligned}"));
        }
    }
    names
}

/// The names in the output of `nm --format=posix`.
fn names(nm: Run) -> BTreeSet<String> {
    let listing = nm
        .args(["--defined-only", "--extern-only", "--format=posix"])
        .succeeds();
    let first_words = listing
        .stdout
        .lines()
        .filter_map(|line| line.split(' ').next());
    first_words.map(str::to_owned).collect()
}

#[test]
fn nothing_else_is_exported() {
    let mut exported = names(Run::new("nm").arg("--dynamic").arg(shared_library()));
    exported.retain(|name| !name.starts_with("tapmalloc_"));
    let mut expected = operators();
    expected.extend(MALLOC_FAMILY.split(' ').map(str::to_owned));
    let differences: Vec<_> = exported.symmetric_difference(&expected).collect();
    assert!(differences.is_empty(), "missing or extra: {differences:?}");
}

#[test]
fn the_static_library_has_the_malloc_family_and_no_mmap() {
    let defined = names(Run::new("nm").arg(static_library()));
    for name in MALLOC_FAMILY.split(' ') {
        assert!(defined.contains(name), "{name} is missing");
    }
    assert!(!defined.contains("mmap") && !defined.contains("munmap"));
}

/// The values of one kind of entry in the library's dynamic section.
fn dynamic_entries(kind: &str) -> Vec<String> {
    let headers = Run::new("objdump")
        .arg("-p")
        .arg(shared_library())
        .succeeds();
    let values = headers
        .stdout
        .lines()
        .filter_map(|line| line.trim().strip_prefix(kind));
    values.map(|value| value.trim().to_owned()).collect()
}

#[test]
fn the_library_has_a_soname() {
    assert_eq!(dynamic_entries("SONAME"), ["libtapmalloc.so.0"]);
}

#[test]
fn the_library_needs_libc_alone() {
    let mut needed = dynamic_entries("NEEDED");
    // The dynamic loader is a part of libc, and is in every process already.
    needed.retain(|name| !name.starts_with("ld-linux"));
    // So are these, before glibc 2.34.
    needed.retain(|name| !is_other_libc() || !["libpthread.so.0", "libdl.so.2"].contains(&&**name));
    assert_eq!(needed, [if is_musl() { "libc.so" } else { "libc.so.6" }]);
}

cases!(|name| on_both(case("symbols.c", name)) =>
    calls_malloc, calls_free, calls_calloc, calls_realloc, calls_aligned_alloc, calls_memalign,
    calls_posix_memalign, calls_valloc, calls_pvalloc, calls_malloc_usable_size, calls_free_sized,
    calls_free_aligned_sized, calls_cfree, calls_mallopt, calls_malloc_trim, calls_mallinfo,
    calls_mallinfo2, calls_libc_malloc, calls_libc_free, calls_libc_calloc, calls_libc_realloc,
    calls_libc_memalign, calls_libc_valloc, calls_libc_pvalloc, calls_libc_mallinfo,
    calls_libc_mallopt, calls_reallocarray, calls_strdup,
);

cases!(|name| passes(case("symbols.c", name).on(Allocator::Tapmalloc)) =>
    calls_tapmalloc_owns,
);

cases!(|name| on_both(case("operators.cpp", name)) => every_form_of_new_and_delete);

cases!(|name| on_both(case("replaced_operators.cpp", name)) => other_forms_reach_replaced_ones);

#[test]
fn calls_tapmalloc_check() {
    let run = case("symbols.c", "calls_tapmalloc_check").on(Allocator::Tapmalloc);
    assert!(run.succeeds().stderr.starts_with("tapmalloc: corrupt heap"));
}

#[test]
fn calls_tapmalloc_version() {
    let run = case("symbols.c", "calls_tapmalloc_version").on(Allocator::Tapmalloc);
    assert_eq!(run.succeeds().stdout, env!("CARGO_PKG_VERSION"));
}

/// The number that follows the last `label` in `text`, in whole mebibytes.
fn last_mebibytes(text: &str, label: &str) -> usize {
    let (_, rest) = text
        .rsplit_once(label)
        .unwrap_or_else(|| panic!("no {label} in {text}"));
    let digits = rest
        .split(|c: char| !c.is_ascii_digit())
        .find(|run| !run.is_empty());
    digits.unwrap().parse::<usize>().unwrap() >> 20
}

/// The program holds 16 MiB in small blocks and one mapped block of 100 MiB.
#[test]
fn calls_malloc_stats() {
    for allocator in allocators() {
        let report = case("symbols.c", "calls_malloc_stats")
            .on(allocator)
            .succeeds()
            .stderr;
        assert!(report.starts_with("Arena 0:\n"), "{report}");
        assert_eq!(last_mebibytes(&report, "in use bytes"), 116, "{report}");
        assert_eq!(last_mebibytes(&report, "max mmap bytes"), 100, "{report}");
        assert!(
            (116..140).contains(&last_mebibytes(&report, "system bytes")),
            "{report}"
        );
    }
}

#[test]
fn calls_malloc_info() {
    let mut reports = allocators().map(|allocator| {
        let xml = case("symbols.c", "calls_malloc_info")
            .on(allocator)
            .succeeds()
            .stdout;
        assert_eq!(
            last_mebibytes(&xml, r#"<total type="mmap" count="1""#),
            100,
            "{xml}"
        );
        assert!(
            (16..40).contains(&last_mebibytes(&xml, r#"<system type="current""#)),
            "{xml}"
        );
        // Without the figures and the list of free sizes, the two documents are the same.
        let lines = xml.lines().map(str::trim);
        let lines =
            lines.filter(|line| !line.starts_with("<size ") && !line.starts_with("<unsorted "));
        lines
            .map(|line| line.replace(char::is_numeric, ""))
            .collect::<Vec<_>>()
    });
    let (Some(glibc), Some(mut ours)) = (reports.next(), reports.next()) else {
        return;
    };
    // glibc 2.43 has no fast bins, and no totals of them. Readers of older reports expect those.
    let is_of_fast_bins = |line: &String| line.starts_with(r#"<total type="fast""#);
    assert_eq!(ours.iter().filter(|it| is_of_fast_bins(it)).count(), 2);
    if !glibc.iter().any(is_of_fast_bins) {
        ours.retain(|line| !is_of_fast_bins(line));
    }
    assert_eq!(ours, glibc);
}

/// If this fails, a function that every process runs is missing from `layout.ld`.
#[test]
#[cfg(all(target_arch = "x86_64", not(coverage)))]
fn a_small_program_runs_no_rare_code() {
    let run = Run::new(crate::support::program("small.c").compile());
    let printed = run.on(Allocator::Tapmalloc).succeeds().stdout;
    let is_touched = Vec::from_iter(printed.lines().map(|resident| resident != "0"));
    assert_eq!(is_touched, [false, true], "{printed}");
}
