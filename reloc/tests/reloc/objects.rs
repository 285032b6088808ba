//! What the crate says of this very process, against `readelf`.

use std::collections::BTreeSet;

use tapmalloc_harness::Run;
use tapmalloc_reloc::{LIBC, find_object, for_each_object};

#[test]
fn the_program_comes_first_and_holds_its_code() {
    let here = the_program_comes_first_and_holds_its_code as *const () as usize;
    let mut seen = Vec::new();
    for_each_object(|object| seen.push((object.is_program(), object.contains(here))));
    assert_eq!(seen[0], (true, true));
    assert!(seen.len() > 2 && seen[1..].iter().all(|&it| it == (false, false)));
}

#[test]
fn the_program_needs_libc() {
    let needs_libc = find_object(|program| Some(program.needed().any(|name| name == LIBC)));
    assert_eq!(needs_libc, Some(true));
}

#[test]
fn symbols_are_where_the_loader_finds_them() {
    let in_libc = |name| find_object(|it| it.is_named(LIBC).then(|| it.symbol(name)).flatten());
    assert_eq!(in_libc(c"getpid"), Some(libc::getpid as *const ()));
    assert_eq!(in_libc(c"realpath"), Some(libc::realpath as *const ()));
    assert_eq!(in_libc(c"getpi"), None);
    assert_eq!(in_libc(c"errno"), None);
}

#[test]
fn an_indirect_function_of_libcs_is_the_one_that_it_chooses() {
    let both = find_object(|it| {
        (it.is_named(LIBC)).then(|| (it.symbol(c"strlen"), it.function(c"strlen")))
    });
    assert_eq!(both, Some((None, Some(libc::strlen as *const ()))));
}

#[test]
fn relocations_are_those_that_readelf_lists() {
    let (path, ours) = find_object(|object| {
        object.is_named(LIBC).then(|| {
            let lines = object.relocations().map(|slot| {
                let version = slot
                    .version()
                    .expect("libc versions everything")
                    .to_string_lossy();
                let name = slot.name().to_string_lossy();
                format!("{:016x} {name}@{version}", slot.address() - object.base())
            });
            (
                object.path().to_string_lossy().into_owned(),
                lines.collect::<BTreeSet<_>>(),
            )
        })
    })
    .expect("libc is loaded");

    let listing = Run::new("readelf")
        .args(["--relocs", "--wide", &path])
        .succeeds()
        .stdout;
    let kinds = ["JUMP_SLOT", "GLOB_DAT", "X86_64_64", "ABS64"];
    let theirs: BTreeSet<_> = listing
        .lines()
        .filter_map(
            |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
                [offset, _, kind, _, name, "+", addend]
                    if kinds.iter().any(|it| kind.ends_with(it))
                        && (addend == "0" || kind == "R_X86_64_JUMP_SLOT") =>
                {
                    Some(format!("{offset} {}", name.replace("@@", "@")))
                }
                _ => None,
            },
        )
        .collect();
    assert!(theirs.len() > 20);
    assert_eq!(ours, theirs);
}
