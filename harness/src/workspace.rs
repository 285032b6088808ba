//! Cargo, and the release build of the library, which `cargo test` does not make.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use crate::Run;
use crate::paths::{is_musl, profile_folder, root, target};

/// The cargo that runs this test, in the root of the checkout, with time for a cold build.
pub fn cargo() -> Run {
    Run::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
        .current_dir(root())
        .env("CARGO_TARGET_DIR", target())
        .time_limit(Duration::from_secs(1800))
}

/// An up-to-date release build of `libtapmalloc.so`.
pub fn shared_library() -> PathBuf {
    release_folder().join("libtapmalloc.so")
}

/// As [`shared_library`], for `dlopen`. On musl that takes a build with `dynamic-tls`.
pub fn openable_library() -> PathBuf {
    static BUILD: LazyLock<LibraryBuild> = LazyLock::new(|| {
        let folder = target().join("harness/dynamic-tls");
        let build = cargo().env("CARGO_TARGET_DIR", &folder);
        let build = build.args(["build", "--release", "--package", "tapmalloc-shim"]);
        let build = build.args(["--features", "tapmalloc/dynamic-tls"]);
        LibraryBuild(build.output(), profile_folder(&folder, "release"))
    });
    match is_musl() {
        true => BUILD.folder().join("libtapmalloc.so"),
        false => shared_library(),
    }
}

/// An up-to-date release build of `libtapmalloc.a`.
pub fn static_library() -> PathBuf {
    release_folder().join("libtapmalloc.a")
}

/// An up-to-date build of `libtapmalloc.so` that asserts its invariants.
pub fn asserting_library() -> PathBuf {
    static BUILD: LazyLock<LibraryBuild> = LazyLock::new(|| LibraryBuild::run("asserting"));
    BUILD.folder().join("libtapmalloc.so")
}

pub(crate) fn release_folder() -> &'static Path {
    static BUILD: LazyLock<LibraryBuild> = LazyLock::new(|| LibraryBuild::run("release"));
    BUILD.folder()
}

/// Cargo's own lock orders the processes. The outcome is kept so that each test reports it.
struct LibraryBuild(crate::Outcome, PathBuf);

impl LibraryBuild {
    fn run(profile: &str) -> Self {
        let build = cargo().args(["build", "--profile", profile, "--package", "tapmalloc-shim"]);
        Self(build.output(), profile_folder(target(), profile))
    }

    fn folder(&self) -> &Path {
        assert!(self.0.status.success(), "the library's build: {}", self.0);
        &self.1
    }
}
