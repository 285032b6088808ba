//! The commands in the manual.
//!
//! The `sh` and `console` blocks of a page run in order in one shell, but for the commands in
//! [`EXCEPTIONS`]. Those, and the commands in the prose, are left to [`super::names`].

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{env, fs};

use tapmalloc_harness::{Build, Run, root, target};

use super::pages::{Command, pages};
use crate::support::{PATIENCE, copy_project, entries, file, folder, installer};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Runs {
    Always,
    BeforeRelease,
    Never,
}

/// The commands that CI does not run, by a part of their text.
const EXCEPTIONS: [(&str, Runs); 16] = [
    // They change the machine.
    ("sudo ", Runs::Never),
    // They are benchmarks, which take minutes and need a quiet machine.
    ("benches/", Runs::Never),
    ("cargo run --release", Runs::Never),
    // They are the tests themselves, or slow checks of their own.
    (".ci/run", Runs::Never),
    ("cargo test", Runs::Never),
    ("scripts/aarch64", Runs::Never),
    ("scripts/check-", Runs::Never),
    ("scripts/coverage", Runs::Never),
    ("scripts/lint", Runs::Never),
    ("scripts/msrv", Runs::Never),
    ("scripts/promises", Runs::Never),
    ("scripts/systems", Runs::Never),
    ("scripts/test", Runs::Never),
    // They build from nothing.
    ("cargo add", Runs::BeforeRelease),
    ("cargo install", Runs::BeforeRelease),
    ("scripts/install", Runs::BeforeRelease),
];

fn runs(command: &Command) -> Runs {
    let exception = EXCEPTIONS
        .iter()
        .find(|(part, _)| command.text.contains(part));
    exception.map_or(Runs::Always, |&(_, runs)| runs)
}

/// Runs each page in `checkout`, which also gets a user's project, with `home` as the user's.
fn run_pages(limit: Runs, checkout: &Path, home: &Path, prelude: &str) {
    copy_project(checkout);
    let app = Build::program(file("examples/buffers.c"))
        .link_tapmalloc()
        .compile();
    let (path, real_home) = (env::var("PATH").unwrap(), env::home_dir().unwrap());
    let kept = |name, default| env::var_os(name).unwrap_or(real_home.join(default).into());
    let shell = Run::new("bash")
        .current_dir(checkout)
        .time_limit(PATIENCE)
        .env("HOME", home)
        .env("XDG_CACHE_HOME", home.join(".cache"))
        .env("PATH", format!("{}/.local/bin:{path}", home.display()))
        .env("CARGO_HOME", kept("CARGO_HOME", ".cargo"))
        .env("RUSTUP_HOME", kept("RUSTUP_HOME", ".rustup"))
        .env("CARGO_INSTALL_ROOT", home.join(".local"))
        .env("CLONE", checkout)
        .env("URL", format!("file://{}", checkout.display()));
    for page in pages() {
        let mut commands = page.commands();
        commands.retain(|command| runs(command) <= limit);
        let mut script = format!("set -o pipefail; rm -f *.tap; cp {app:?} app\n{prelude}\n");
        for (index, command) in commands.iter().enumerate() {
            let text = &command.text;
            script +=
                &format!("{{ {text}\n}} 2>&1 || {{ echo command {index} failed; exit 1; }}\n");
        }
        let outcome = shell.clone().args(["-c", &script]).output();
        assert!(outcome.status.success(), "{}: {outcome}", page.path);
        // The loader only warns of this.
        let is_preloaded = !outcome.stdout.contains("cannot be preloaded");
        assert!(is_preloaded, "{}: {outcome}", page.path);
        let printed: Vec<_> = outcome.stdout.lines().map(shape).collect();
        for line in commands.iter().flat_map(|command| &command.output) {
            let is_printed = line.contains('…') || printed.contains(&shape(line));
            assert!(is_printed, "{}: no {line:?} in {outcome}", page.path);
        }
    }
}

/// The words of `line`, less its numbers.
fn shape(line: &str) -> Vec<&str> {
    let words = line.split(|c: char| !c.is_alphanumeric());
    words
        .filter(|word| word.starts_with(char::is_alphabetic))
        .collect()
}

#[test]
fn the_quick_ones_run() {
    let folder = folder();
    let (checkout, home) = (folder.join("checkout"), folder.join("home"));
    installer()
        .arg("--prefix")
        .arg(home.join(".local"))
        .succeeds();
    fs::create_dir(&checkout).unwrap();
    symlink(target(), checkout.join("target")).unwrap();
    for entry in entries(root()).iter().filter(|it| !it.ends_with("target")) {
        symlink(entry, checkout.join(entry.file_name().unwrap())).unwrap();
    }
    // From the real checkout, so that Cargo finds what it has built.
    let cargo = format!(
        "cargo() {{ (cd {:?} && CARGO_TARGET_DIR={:?} command cargo \"$@\"); }}",
        root(),
        target()
    );
    run_pages(Runs::Always, &checkout, &home, &cargo);
}

#[test]
#[ignore = "builds everything from nothing; scripts/check-release runs it"]
fn the_slow_ones_run_in_a_fresh_clone() {
    let outside = tempfile::tempdir().unwrap();
    let [checkout, home] = ["checkout", "home"].map(|name| outside.path().join(name));
    fs::create_dir(&home).unwrap();
    Run::new("git")
        .arg("clone")
        .args([root(), &checkout])
        .succeeds();
    // The pages have `cargo add` run in the user's own package, and let `cargo install` replace a file.
    let cargo = r#"unset CARGO_TARGET_DIR; [[ -d ~/user ]] || cargo new -q ~/user
        cargo() { case $1 in
            add) (cd ~/user && command cargo "$@" && command cargo check) ;;
            install) command cargo "$@" --force --target-dir target ;;
            *) command cargo "$@" ;;
        esac; }"#;
    installer()
        .arg("--prefix")
        .arg(home.join(".local"))
        .succeeds();
    run_pages(Runs::BeforeRelease, &checkout, &home, cargo);
}
