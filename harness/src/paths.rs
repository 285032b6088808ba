//! Where the checkout and its build folders are.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

/// The root of the checkout.
pub fn root() -> &'static Path {
    let harness = Path::new(env!("CARGO_MANIFEST_DIR"));
    harness.parent().expect("the harness is in the workspace")
}

/// Whether `scripts/toolchain` has chosen the C library for what the tests build. Its malloc is then
/// no reference, since the rules are those of a recent glibc.
pub fn is_other_libc() -> bool {
    env::var_os("OTHER_TOOLCHAIN").is_some()
}

/// Whether what the tests build is for musl. The tests themselves need not be.
pub fn is_musl() -> bool {
    cross_target().is_some_and(|triple| triple.to_string_lossy().ends_with("musl"))
}

/// Cargo's target folder: the one that holds the running test, or that of the other C library.
pub fn target() -> &'static Path {
    static TARGET: LazyLock<PathBuf> = LazyLock::new(|| {
        if let Some(folder) = env::var_os("CARGO_TARGET_DIR").filter(|_| is_other_libc()) {
            return folder.into();
        }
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

/// Where [`cargo`](crate::cargo) leaves what it builds in `target` with `profile`, such as `debug`.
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
