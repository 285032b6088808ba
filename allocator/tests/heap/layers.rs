//! No folder of any crate has an import cycle, and the orders in the docs are those in the code.

mod graph;
mod source;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use tapmalloc_harness::{root, scratch};

use graph::Folder;
use source::files_in;

/// The one use of a higher layer, which the docs name: its folder, the two modules, and the item.
const LATE_BINDING: (&str, (&str, &str), &str) = ("allocator/src", ("hub", "wiring"), "OWN");

/// The folders of every crate's `src/` under `top`, by their paths from it.
fn folders_under(top: &Path) -> BTreeMap<String, Folder> {
    let mut folders = BTreeMap::new();
    for source in sources_under(top) {
        let prefix = source.strip_prefix(top).unwrap();
        for (names, folder) in graph::folders(&source) {
            let path = prefix.iter().chain(names.iter().map(AsRef::as_ref));
            folders.insert(PathBuf::from_iter(path).display().to_string(), folder);
        }
    }
    let (name, (user, used), item) = LATE_BINDING;
    if let Some(folder) = folders.get_mut(name) {
        folder.uses.retain(|pair, places| {
            places.retain(|it| (&*pair.0, &*pair.1) != (user, used) || !it.ends_with(item));
            !places.is_empty()
        });
    }
    folders
}

fn sources_under(folder: &Path) -> Vec<PathBuf> {
    let is_built = folder.join("CACHEDIR.TAG").exists() || folder.ends_with("target");
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let subfolders = entries.filter(|it| !is_built && it.file_type().unwrap().is_dir());
    let search = |entry: fs::DirEntry| match entry.file_name().to_str().unwrap() {
        "src" if folder.join("Cargo.toml").exists() => vec![entry.path()],
        name if name.starts_with('.') || name == "node_modules" => Vec::new(),
        _ => sources_under(&entry.path()),
    };
    subfolders.flat_map(search).collect()
}

fn describe(name: &str, folder: &Folder, uses: Vec<&(String, String)>) -> String {
    let line = |pair @ (user, used): &(String, String)| {
        let place = folder.uses[pair].first().unwrap();
        format!("{name}: {user} -> {used} ({place})\n")
    };
    uses.into_iter().map(line).collect()
}

fn cycles(folders: &BTreeMap<String, Folder>) -> String {
    let lines = |(name, folder): (&String, &Folder)| describe(name, folder, folder.cyclic_uses());
    folders.iter().map(lines).collect()
}

/// Each table whose first header cell is a folder, with the modules in its first column.
fn written_orders(page: &str) -> BTreeMap<&str, Vec<&str>> {
    let mut orders = BTreeMap::new();
    for table in page.split("\n\n") {
        let rows = table.lines().filter_map(|row| row.strip_prefix('|'));
        let mut cells = rows.map(|row| row.split('|').next().unwrap().trim());
        let header = cells.next().and_then(|it| it.strip_prefix('`'));
        if let Some(folder) = header.and_then(|it| it.strip_suffix('`'))
            && folder.contains("/src")
        {
            let names = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
            let names = names.map(|it| match it {
                graph::OWN_FILE => it,
                _ => it.trim_end_matches('/').trim_end_matches(".rs"),
            });
            orders.insert(folder.trim_end_matches('/'), names.collect());
        }
    }
    orders
}

fn departures(folders: &BTreeMap<String, Folder>, page: &str) -> String {
    let mut lines = String::new();
    for (name, order) in written_orders(page) {
        let Some(folder) = folders.get(name) else {
            lines += &format!("{name}: no such folder\n");
            continue;
        };
        for child in folder.children.iter().filter(|it| !order.contains(&&***it)) {
            lines += &format!("{name}: the table lacks `{child}`\n");
        }
        for &it in &order {
            if it != graph::OWN_FILE && !folder.children.contains(it) {
                lines += &format!("{name}: there is no `{it}`\n");
            }
        }
        lines += &describe(name, folder, folder.upward_uses(&order));
    }
    lines
}

#[test]
fn no_folder_has_an_import_cycle() {
    let folders = folders_under(root());
    for name in ["allocator/src/heap", "benches/src", "cli/src/report"] {
        assert!(!folders[name].uses.is_empty(), "nothing seen in {name}");
    }
    let cycles = cycles(&folders);
    assert!(cycles.is_empty(), "these uses are in cycles:\n{cycles}");
}

#[test]
fn no_layer_uses_a_higher_one() {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    assert!(written_orders(&page).contains_key("allocator/src"));
    let lines = departures(&folders_under(root()), &page);
    assert!(lines.is_empty(), "unlike docs/architecture.md:\n{lines}");
}

/// A crate of `files`, in a scratch folder called `name`.
fn made_up(name: &str, files: &[(&str, &str)]) -> BTreeMap<String, Folder> {
    let top = scratch(name);
    fs::create_dir_all(top.join("it/src/f")).unwrap();
    fs::write(top.join("it/Cargo.toml"), "").unwrap();
    for (file, text) in files {
        fs::write(top.join("it/src").join(file), text).unwrap();
    }
    folders_under(&top)
}

#[test]
fn the_checker_finds_a_cycle_however_it_is_written() {
    // `a` uses `b`, and `mod.rs` uses `a`. Each case is the text of `b`.
    let cycles_with = |b: &str| {
        let own = "mod a; mod b; mod c; #[cfg(test)] mod tests;
                   pub use a::A as Renamed; pub use self::{a::*, c::C};
                   pub fn own() { a::run() }";
        let files = [
            ("lib.rs", "mod f; pub use f::Renamed;"),
            ("f/mod.rs", own),
            ("f/a.rs", "pub struct A(super::b::B); pub fn run() {}"),
            ("f/b.rs", b),
            ("f/c.rs", "pub struct C;"),
            ("f/tests.rs", "use super::{own, b::B};"),
        ];
        cycles(&made_up("layers-cycles", &files))
    };
    for b in [
        "use super::a::A;",
        "use super::{c::C, a::{self}};",
        "use super::a::*;",
        "pub use crate::f::a::A;",
        "use super::Renamed;",
        "use crate::Renamed;",
        "use super::run;",
        "use super::*; fn f() { run() }",
        "use crate::f; fn g() { f::a::run() }",
        "fn f() { use super::a::run; }",
        "fn f() -> Vec<self::super::a::A> {}",
        "fn f() { assert!(!super::a::run()); }",
        "macro_rules! m { () => { use $crate::f::{c, a::A}; } }",
        "mod inner { use super::super::a::A; }",
    ] {
        let found = cycles_with(b);
        assert!(found.contains("it/src/f: b -> a"), "{b}\n{found}");
        assert!(!found.contains("mod.rs"), "{b}\n{found}");
    }
    let found = cycles_with("use super::own;");
    assert!(found.contains("it/src/f: b -> mod.rs"), "{found}");
    assert_eq!(found.lines().count(), 3, "{found}");
    for b in [
        "use super::C;",
        "use super::*; fn f(a: C) { a.run(); dbg!(a.own()) }",
        "use crate::f; pub(in crate::f) struct B(f::C);",
        "/// [`super::a::A`]\nconst B: &str = \"super::a::A\";",
        "#[cfg(all(test, unix))] mod tests { use crate::f::a::A; }",
    ] {
        assert_eq!(cycles_with(b), "", "{b}");
    }
}

#[test]
fn the_checker_holds_a_folder_to_its_table() {
    let files = [
        ("lib.rs", "mod f; mod g; mod h;"),
        ("f/mod.rs", "mod deep;"),
        ("f/deep.rs", "use crate::g::G;"),
        ("g.rs", "pub struct G;"),
        ("h.rs", ""),
    ];
    let folders = made_up("layers-order", &files);
    let check = |rows| {
        departures(
            &folders,
            &format!("Text\n\n| `it/src` | Job |\n|---|---|\n{rows}"),
        )
    };
    assert_eq!(check("| `g`, `f/` | `x` |\n| `h.rs` | |"), "");
    assert_eq!(
        check("| `f`, `g` | |\n| `i` | |"),
        "it/src: the table lacks `h`\nit/src: there is no `i`\nit/src: f -> g (f/deep: crate::g::G)\n"
    );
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
