//! A folder that draws the curve on another machine, with no network, compiler or cargo.
//!
//! It holds this runner, the programs that it starts, and a folder for each allocator.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::PROGRAM;
use crate::allocator::{Allocator, SID};
use crate::cache::{Cache, output};
use crate::results::{Entry, write};

const SCRIPT: &str = r#"#!/bin/sh
# Draws the scaling curve into scaling.svg, here. --help lists the options.
case $0 in */*) bundle=${0%/*} ;; *) bundle=. ;; esac
exec "$bundle/runner" scale --bundled "$bundle" "$@"
"#;
const LIST: &str = "allocators.json";

/// An allocator's name and origin, its library's file name, and its variables.
type Packed = (Entry, PathBuf, Vec<String>);

pub fn pack(cache: &Cache, allocators: &[Allocator], folder: &Path) -> Result<()> {
    let is_on_sid = allocators.iter().any(|one| one.name.ends_with(SID));
    ensure!(
        !is_on_sid,
        "a bundle uses its machine's glibc: leave out the {SID} entries"
    );
    let name = folder.display();
    fs::create_dir_all(folder).with_context(|| format!("cannot make {name}"))?;
    let is_empty = folder.read_dir()?.next().is_none();
    ensure!(is_empty, "{name} is not empty: choose a new folder");

    let mut strip = Command::new("strip");
    output(
        strip
            .arg(std::env::current_exe()?)
            .arg("-o")
            .arg(folder.join("runner")),
    )?;
    for file in [PROGRAM, "tools/launch.c", "tools/probe.c"] {
        let stem = Path::new(file).file_stem().unwrap_or_default();
        fs::copy(cache.program(file)?, folder.join(stem))?;
    }
    let mut list: Vec<Packed> = Vec::new();
    for allocator in allocators {
        let file = allocator.library.file_name().unwrap_or_default();
        if !allocator.is_glibc() {
            let own = folder.join("libraries").join(&allocator.name);
            fs::create_dir_all(&own)?;
            for library in with_dependencies(&allocator.library)? {
                fs::copy(&library, own.join(library.file_name().unwrap_or_default()))?;
            }
        }
        list.push((allocator.entry(), file.into(), allocator.settings.clone()));
    }
    write(&folder.join(LIST), &serde_json::to_string(&list)?)?;
    write(&folder.join("run"), SCRIPT)?;
    fs::set_permissions(folder.join("run"), fs::Permissions::from_mode(0o755))?;
    eprintln!("copy {name} to the other machine, and start `run` in it");
    Ok(())
}

/// All but glibc's own, which go with the machine's loader.
fn with_dependencies(library: &Path) -> Result<Vec<PathBuf>> {
    let listing = output(Command::new("ldd").arg(library))?;
    let needed = listing
        .lines()
        .filter_map(|line| line.trim().split_once(" => "));
    let needed = needed.filter(|(name, _)| !["libc.so.6", "libm.so.6"].contains(name));
    let paths = needed.filter_map(|(_, place)| Some(place.rsplit_once(" (")?.0.into()));
    Ok(paths.chain([library.into()]).collect())
}

/// The allocators in a bundle, which have yet to prove that they serve `malloc`.
pub fn unpack(folder: &Path) -> Result<Vec<Allocator>> {
    let text = fs::read(folder.join(LIST));
    let text = text.with_context(|| format!("{} is not a bundle", folder.display()))?;
    let list: Vec<Packed> = serde_json::from_slice(&text)?;
    let allocator = |(mut entry, file, mut settings): Packed| {
        let library = if file == Path::new("libc.so.6") {
            entry.origin = machine_glibc_version();
            machine_glibc()?
        } else {
            let own = folder.join("libraries").join(&entry.name).canonicalize()?;
            settings.push(format!("LD_LIBRARY_PATH={}", own.display()));
            own.join(file)
        };
        Ok(Allocator::preloaded(entry, library, settings))
    };
    list.into_iter().map(allocator).collect()
}

fn machine_glibc() -> Result<PathBuf> {
    let maps = fs::read_to_string("/proc/self/maps")?;
    let line = maps.lines().find(|line| line.ends_with("/libc.so.6"));
    let path = line.and_then(|line| Some(&line[line.find('/')?..]));
    Ok(path.context("this machine's glibc is too old")?.into())
}

fn machine_glibc_version() -> String {
    let version = output(Command::new("getconf").arg("GNU_LIBC_VERSION"));
    version.map_or("this machine's".into(), |version| version.trim().into())
}
