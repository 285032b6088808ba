//! `tapmalloc info`: the version, the settings, and what each hook mode sees on this machine.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, mem, ptr};

use anyhow::{Result, ensure};

use crate::launch::library;
use crate::settings::{HOOK_MODES, SETTINGS};
use crate::units::printable;

/// Another name for `patch`.
const ALIAS: &str = "bistro";

pub fn info() -> Result<()> {
    let library = library::unpack()?;
    let mut output = io::stdout().lock();
    writeln!(output, "tapmalloc {}", env!("CARGO_PKG_VERSION"))?;
    writeln!(output, "library: {}\n\n== Settings ==\n", library.display())?;
    for (name, default, summary) in SETTINGS {
        match env::var_os(name).filter(|value| !value.is_empty()) {
            Some(value) => writeln!(output, "{name} = {}", printable(&value.to_string_lossy()))?,
            None => writeln!(output, "{name} unset ({default})")?,
        }
        writeln!(output, "    {summary}")?;
    }

    writeln!(output, "\n== Releases that each hook mode sees ==\n")?;
    let modes: Vec<_> = HOOK_MODES
        .into_iter()
        .filter(|&mode| mode != ALIAS)
        .collect();
    let columns: Vec<_> = modes
        .iter()
        .enumerate()
        .map(|(index, mode)| check(&library, mode, index == 0))
        .collect::<Result<_>>()?;
    let mut row = |name: &str, cells: Vec<&str>| {
        let cells: String = cells.iter().map(|cell| format!("{cell:<8}")).collect();
        writeln!(output, "{name:<20}{}", cells.trim_end())
    };
    row("", modes.clone())?;
    for (index, (route, _)) in columns[0].iter().enumerate() {
        let seen = |column: &Routes| {
            column
                .get(index)
                .is_some_and(|(_, reason)| reason.is_empty())
        };
        row(
            route,
            columns
                .iter()
                .map(|column| if seen(column) { "yes" } else { "no" })
                .collect(),
        )?;
    }
    writeln!(output)?;
    for (mode, column) in modes.iter().zip(&columns) {
        let mut missed: Vec<_> = column
            .iter()
            .filter(|(_, reason)| !reason.is_empty())
            .collect();
        missed.sort_by_key(|(_, reason)| reason);
        for group in missed.chunk_by(|(_, one), (_, other)| one == other) {
            let routes: Vec<_> = group.iter().map(|(route, _)| route.as_str()).collect();
            writeln!(
                output,
                "{mode} misses {}: {}",
                routes.join(", "),
                group[0].1
            )?;
        }
    }
    Ok(())
}

/// Each route, with why it was not seen, or nothing if it was.
type Routes = Vec<(String, String)>;

/// Hooks cannot be taken out again, so each mode gets a process. One of them is let complain of
/// bad settings.
fn check(library: &Path, mode: &str, may_complain: bool) -> Result<Routes> {
    let outcome = Command::new(env::current_exe()?)
        .arg("probe")
        .env("LD_PRELOAD", library::preload_list(library))
        .env("TAPMALLOC_MMAP_HOOK_MODE", mode)
        .env_remove("TAPMALLOC_RECORD")
        .env_remove("TAPMALLOC_LOG")
        .env_remove("TAPMALLOC_PERF_COUNTER")
        .env_remove("TAPMALLOC_STATS")
        .stderr(if may_complain {
            Stdio::inherit()
        } else {
            Stdio::piped()
        })
        .output()?;
    let complaint = String::from_utf8_lossy(&outcome.stderr);
    ensure!(
        outcome.status.success(),
        "the check of mode {mode} failed ({}) {complaint}",
        outcome.status
    );
    let text = String::from_utf8_lossy(&outcome.stdout);
    let routes = text.lines().filter_map(|line| line.split_once('\t'));
    Ok(routes
        .map(|(route, reason)| (route.to_owned(), reason.to_owned()))
        .collect())
}

/// The other side of [`check`], in a process that has the library preloaded.
pub fn probe() -> Result<()> {
    type Report = unsafe extern "C" fn(*const c_char, *const c_char, *mut c_void);
    type HealthCheck = unsafe extern "C" fn(Report, *mut c_void) -> c_int;

    unsafe extern "C" fn report(route: *const c_char, reason: *const c_char, _: *mut c_void) {
        let reason = if reason.is_null() {
            c"".as_ptr()
        } else {
            reason
        };
        // SAFETY: the library passes C strings.
        let (route, reason) = unsafe { (CStr::from_ptr(route), CStr::from_ptr(reason)) };
        println!("{}\t{}", route.to_string_lossy(), reason.to_string_lossy());
    }

    // SAFETY: the symbol is null, or the function that `tapmalloc.h` declares with this type.
    let status = unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"tapmalloc_health_check".as_ptr());
        ensure!(!symbol.is_null(), "the library was not preloaded");
        mem::transmute::<*mut c_void, HealthCheck>(symbol)(report, ptr::null_mut())
    };
    ensure!(status == 0, io::Error::from_raw_os_error(-status));
    Ok(())
}
