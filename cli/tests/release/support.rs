//! An installed tapmalloc, the workspace's metadata, and the files of promises.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs};

use serde_json::Value;
use tapmalloc_harness::{Run, cargo, root, scratch, shared_library, static_library};

pub const COMMAND: &str = env!("CARGO_BIN_EXE_tapmalloc");
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const LIBRARIES: [&str; 5] = [
    "tapmalloc",
    "tapmalloc-cache",
    "tapmalloc-pprof",
    "tapmalloc-reloc",
    "tapmalloc-trace",
];

/// A time limit for several cold release builds on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(7200);

/// A file of this test, by its path under `tests/release`.
pub fn file(path: &str) -> PathBuf {
    root().join("cli/tests/release").join(path)
}

#[track_caller]
pub fn read(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The paths of what is in `folder`, in order.
pub fn entries(folder: impl AsRef<Path>) -> BTreeSet<PathBuf> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// The workspace's members, as `cargo metadata` describes them.
pub fn members() -> &'static [Value] {
    static METADATA: LazyLock<Value> = LazyLock::new(|| {
        let metadata = cargo().args(["metadata", "--format-version=1", "--no-deps"]);
        serde_json::from_str(&metadata.succeeds().stdout).unwrap()
    });
    METADATA["packages"].as_array().unwrap()
}

pub fn member(name: &str) -> Option<&'static Value> {
    members().iter().find(|member| member["name"] == name)
}

/// `scripts/install`, on the libraries and the command that are built already.
pub fn installer() -> Run {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = scratch(&format!("release-built-{}", test_name()));
        for built in [shared_library(), static_library(), COMMAND.into()] {
            symlink(&built, folder.join(built.file_name().unwrap())).unwrap();
        }
        folder
    });
    let script = Run::new(root().join("scripts/install")).env("DESTDIR", "");
    script.arg("--from").arg(&*BUILT)
}

/// An empty folder named after the running test.
pub fn folder() -> PathBuf {
    scratch(&format!("release-{}", test_name()))
}

fn test_name() -> String {
    std::thread::current().name().unwrap().replace("::", "-")
}

/// Puts the C and C++ project that stands for a user's into `folder`.
pub fn copy_project(folder: &Path) {
    for source in entries(file("project")) {
        fs::copy(&source, folder.join(source.file_name().unwrap())).unwrap();
    }
}

/// Compares `lines` with the file `name` in `promises/`, or under `scripts/promises --update` writes it.
#[track_caller]
pub fn assert_promised(name: &str, lines: impl IntoIterator<Item = String>) {
    let path = root().join("promises").join(name);
    let actual: BTreeSet<_> = lines.into_iter().collect();
    assert!(!actual.is_empty(), "found nothing for {name}");
    if env::var_os("UPDATE_PROMISES").is_some() {
        let text: String = actual.iter().map(|line| format!("{line}\n")).collect();
        fs::write(&path, text).unwrap();
    }
    let promised: BTreeSet<_> = read(&path).lines().map(str::to_owned).collect();
    let broken = promised.difference(&actual).map(|it| format!("- {it}\n"));
    let new = actual.difference(&promised).map(|it| format!("+ {it}\n"));
    let changes: String = broken.chain(new).collect();
    assert!(
        changes.is_empty(),
        "promises/{name} differs:\n{changes}A line with - is a broken promise, and one with + a \
         new one. If that is meant, run: scripts/promises --update"
    );
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
