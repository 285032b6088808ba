//! Compiles C and C++ files, once for each distinct set of inputs.
//!
//! A result lives in a folder named after a hash of all that went into it, and gets its final name
//! only when it is complete, so a file that exists is always safe to use.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::workspace::release_folder;
use crate::{Run, root, shared_library, target};

/// A C or C++ program or shared object to compile.
///
/// Relative paths start at the root of the checkout. A `.cpp` source selects the C++ compiler; `CC`
/// and `CXX` name the compilers. `check.h` and `tapmalloc.h` are on the include path.
#[derive(Clone, Debug)]
#[must_use]
pub struct Build {
    name: String,
    sources: Vec<PathBuf>,
    flags: Vec<OsString>,
}

/// `-fno-builtin` keeps the compiler from dropping or folding the very calls under test.
const COMMON_FLAGS: &[&str] = &[
    "-O1",
    "-g",
    "-Wall",
    "-Wextra",
    "-Werror",
    "-fno-builtin",
    "-pthread",
    "-D_GNU_SOURCE",
];

impl Build {
    /// An executable named after `source`.
    pub fn program(source: impl AsRef<Path>) -> Self {
        let source = root().join(source);
        let stem = source.file_stem().expect("a source file's name");
        Self {
            name: stem.to_string_lossy().into_owned(),
            sources: vec![source],
            flags: Vec::new(),
        }
    }

    /// A shared object: `plugin.c` gives `libplugin.so`.
    pub fn shared_object(source: impl AsRef<Path>) -> Self {
        let build = Self::program(source).flags(["-shared", "-fPIC"]);
        let name = format!("lib{}.so", build.name);
        build.name(name)
    }

    /// Sets the result's file name.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Adds a source file.
    pub fn source(mut self, source: impl AsRef<Path>) -> Self {
        self.sources.push(root().join(source));
        self
    }

    /// Adds a flag, or the path of a library to link. Flags follow the sources and the defaults.
    pub fn flag(mut self, flag: impl AsRef<OsStr>) -> Self {
        self.flags.push(flag.as_ref().to_owned());
        self
    }

    /// Adds several flags.
    pub fn flags(self, flags: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        flags.into_iter().fold(self, Self::flag)
    }

    /// Links `libtapmalloc.so`, to be found again at run time.
    pub fn link_tapmalloc(self) -> Self {
        self.flag("-Wl,--no-as-needed")
            .flag(shared_library())
            .flag(format!("-Wl,-rpath,{}", release_folder().display()))
    }

    /// Compiles, unless an earlier result still holds, and returns the result's path.
    pub fn compile(&self) -> PathBuf {
        let folder = target().join(format!("harness/built/{:016x}", self.fingerprint()));
        let result = folder.join(&self.name);
        if result.exists() {
            return result;
        }
        fs::create_dir_all(&folder).expect("create a build folder");
        let lock = File::create(folder.join("lock")).expect("create a lock file");
        lock.lock().expect("lock a build folder");
        if !result.exists() {
            let partial = folder.join("partial");
            let includes = include_folders().map(|folder| format!("-I{}", folder.display()));
            Run::new(self.compiler())
                .current_dir(root())
                .time_limit(Duration::from_secs(600))
                .args(COMMON_FLAGS)
                .args(includes)
                .args(&self.sources)
                .args(&self.flags)
                .arg("-o")
                .arg(&partial)
                .succeeds();
            fs::rename(partial, &result).expect("move the result into place");
        }
        result
    }

    fn compiler(&self) -> OsString {
        let is_cpp = |source: &PathBuf| has_extension(source, "cpp");
        let (variable, default) = match self.sources.iter().any(is_cpp) {
            true => ("CXX", "c++"),
            false => ("CC", "cc"),
        };
        std::env::var_os(variable).unwrap_or_else(|| default.into())
    }

    /// Covers the command, the sources, the headers beside them and the files named in flags.
    fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        std::env::var_os("GLIBC_RUNTIME").hash(&mut hasher);
        (self.compiler(), COMMON_FLAGS, &self.name, &self.flags).hash(&mut hasher);
        let beside = self.sources.iter().filter_map(|source| source.parent());
        let folders = beside.map(Path::to_owned).chain(include_folders());
        for file in folders.flat_map(headers).chain(self.sources.clone()) {
            let text = fs::read(&file).unwrap_or_else(|e| panic!("{}: {e}", file.display()));
            (file, text).hash(&mut hasher);
        }
        for flag in &self.flags {
            let file = root().join(flag).metadata().ok().filter(|m| m.is_file());
            file.and_then(|m| m.modified().ok()).hash(&mut hasher);
        }
        hasher.finish()
    }
}

fn include_folders() -> [PathBuf; 2] {
    ["harness/include", "shim-c/include"].map(|folder| root().join(folder))
}

fn headers(folder: PathBuf) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let paths = entries.map(|entry| entry.path());
    let mut headers: Vec<_> = paths.filter(|path| has_extension(path, "h")).collect();
    headers.sort();
    headers
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension() == Some(extension.as_ref())
}
