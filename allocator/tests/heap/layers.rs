//! The order of layers in the docs is the order in the code, and none is bypassed.

use std::fs;
use std::path::{Path, PathBuf};

use tapmalloc_harness::root;

/// The one use of a higher layer, which the docs name.
const LATE_BINDING: &str = "pub use crate::wiring::OWN;";

/// The modules in the docs' table, lowest first.
fn documented_order(page: &str) -> Vec<&str> {
    let table = page.lines().skip_while(|line| *line != "| Modules | Job |");
    let rows = table.map_while(|row| row.split('|').nth(1));
    Vec::from_iter(rows.flat_map(|names| names.split('`').skip(1).step_by(2)))
}

fn files_in(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => Vec::from_iter(entries.flat_map(|it| files_in(&it.unwrap().path()))),
        Err(_) => vec![path.to_owned()],
    }
}

/// The first name of each path that `line` starts at the crate's root, or all names in a group.
fn names_from_root(line: &str) -> impl Iterator<Item = &str> {
    line.split("crate::").skip(1).flat_map(|rest| {
        let count = if rest.starts_with('{') { usize::MAX } else { 1 };
        let names = rest.split(|it: char| !it.is_alphanumeric() && it != '_');
        names.take(count)
    })
}

#[test]
fn no_layer_uses_a_higher_one() {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let order = documented_order(&page);
    let rank = |name: &str| order.iter().position(|&it| it == name);
    let mut upward = String::new();
    for entry in fs::read_dir(root().join("allocator/src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if module == "lib" {
            continue;
        }
        let own = rank(module);
        assert!(own.is_some(), "docs/architecture.md lacks `{module}`");
        for file in files_in(&path) {
            for line in fs::read_to_string(&file).unwrap().lines() {
                let code = line.split("//").next().unwrap();
                if code != LATE_BINDING && names_from_root(code).any(|name| rank(name) > own) {
                    upward += &format!("{}: {line}\n", file.display());
                }
            }
        }
    }
    assert!(upward.is_empty(), "these use a higher layer:\n{upward}");
}

/// See `os::c_heap` for why.
#[test]
fn nothing_calls_the_malloc_family_by_name() {
    let names = "malloc calloc realloc reallocarray posix_memalign aligned_alloc memalign free \
                 malloc_trim malloc_usable_size";
    let mut direct = String::new();
    for folder in ["allocator/src", "shim-c/src", "reloc/src", "trace/src"] {
        for file in files_in(&root().join(folder)) {
            for line in fs::read_to_string(&file).unwrap().lines() {
                let code = line.split("//").next().unwrap().replace("glibc::", "");
                let calls = |name| code.contains(&format!("libc::{name}("));
                if names.split(' ').any(calls) {
                    direct += &format!("{}: {line}\n", file.display());
                }
            }
        }
    }
    assert!(direct.is_empty(), "these bypass `os::c_heap`:\n{direct}");
}
