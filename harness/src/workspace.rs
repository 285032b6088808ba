//! Where things are, and the release build of the library, which `cargo test` does not make.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs};

use crate::Run;

/// The root of the checkout.
pub fn root() -> &'static Path {
    let harness = Path::new(env!("CARGO_MANIFEST_DIR"));
    harness.parent().expect("the harness is in the workspace")
}

/// Cargo's target folder: the one that holds the running test.
pub fn target() -> &'static Path {
    static TARGET: LazyLock<PathBuf> = LazyLock::new(|| {
        let test = env::current_exe().expect("the test's own path");
        let marked = |folder: &&Path| {
            folder.join("CACHEDIR.TAG").exists() || folder.join(".rustc_info.json").exists()
        };
        // A cross build's folder is marked too.
        let is_cross = |folder: &&Path| folder.file_name() == cross_target().as_deref();
        let found = test.ancestors().filter(marked).find(|it| !is_cross(it));
        found.map_or_else(|| root().join("target"), Path::to_owned)
    });
    &TARGET
}

fn cross_target() -> Option<OsString> {
    env::var_os("CARGO_BUILD_TARGET")
}

/// Where [`cargo`] leaves what it builds in `target` with `profile`, such as `debug`.
pub fn profile_folder(target: &Path, profile: &str) -> PathBuf {
    target
        .join(cross_target().unwrap_or_default())
        .join(profile)
}

/// An empty folder for the test called `name`. It stays afterwards, for a look at a failure.
pub fn scratch(name: &str) -> PathBuf {
    let folder = target().join("harness/scratch").join(name);
    if folder.exists() {
        fs::remove_dir_all(&folder).expect("remove the last run's scratch folder");
    }
    fs::create_dir_all(&folder).expect("create a scratch folder");
    folder
}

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
