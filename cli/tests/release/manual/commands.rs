//! The commands in the manual.
//!
//! The `sh` and `console` blocks of a page run in order in one shell, but for the commands in
//! [`EXCEPTIONS`]. Those, and the commands in the prose, must name things that exist.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{env, fs};

use tapmalloc_harness::{Build, Run, root, target};

use super::PATIENCE;
use super::pages::{Page, pages};
use crate::promises::{arguments, commands};
use crate::support::{copy_project, entries, file, folder, installer, member, members, read};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Runs {
    Always,
    BeforeRelease,
    Never,
}

/// The commands that CI does not run, by a part of their text.
const EXCEPTIONS: [(&str, Runs); 15] = [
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
    ("scripts/test", Runs::Never),
    // They build from nothing.
    ("cargo add", Runs::BeforeRelease),
    ("cargo install", Runs::BeforeRelease),
    ("scripts/install", Runs::BeforeRelease),
];

struct Command {
    text: String,
    /// The lines that a `console` block shows after it.
    output: Vec<String>,
}

impl Command {
    fn runs(&self) -> Runs {
        let exception = EXCEPTIONS.iter().find(|(part, _)| self.text.contains(part));
        exception.map_or(Runs::Always, |&(_, runs)| runs)
    }
}

fn commands_of(page: &Page) -> Vec<Command> {
    let mut commands: Vec<Command> = Vec::new();
    for block in &page.blocks {
        let prompt = match block.language.as_str() {
            "sh" => "",
            "console" => "$ ",
            _ => continue,
        };
        let code = block.code.replace("\\\n", " ");
        for line in code.lines().filter(|line| !line.is_empty()) {
            match line.strip_prefix(prompt) {
                Some(text) => commands.push(Command {
                    text: text.split(" # ").next().unwrap().to_owned(),
                    output: Vec::new(),
                }),
                None => commands.last_mut().unwrap().output.push(line.to_owned()),
            }
        }
    }
    commands.retain(|command| !command.text.starts_with('#'));
    commands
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
        .env("URL", format!("file://{}", checkout.display()));
    for page in pages() {
        let mut commands = commands_of(page);
        commands.retain(|command| command.runs() <= limit);
        let mut script = format!("set -o pipefail; rm -f *.tap; cp {app:?} app\n{prelude}\n");
        for (index, command) in commands.iter().enumerate() {
            let text = &command.text;
            script +=
                &format!("{{ {text}\n}} 2>&1 || {{ echo command {index} failed; exit 1; }}\n");
        }
        let outcome = shell.clone().args(["-c", &script]).output();
        assert!(outcome.status.success(), "{}: {outcome}", page.path);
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

#[test]
fn all_name_things_that_exist() {
    let mut faults = Vec::new();
    for page in pages() {
        let fenced = commands_of(page).into_iter().map(|command| command.text);
        for text in fenced.chain(page.spans().map(str::to_owned)) {
            for command in text.split(['&', ';', '|']) {
                let words: Vec<_> = command.split_whitespace().collect();
                let unknown = unknown_word(&words);
                faults.extend(unknown.map(|word| format!("{}: {word} in `{text}`", page.path)));
            }
        }
    }
    assert!(faults.is_empty(), "these do not exist: {faults:#?}");
}

/// The first of the project's scripts, packages, targets, commands or flags in `words` that is none.
fn unknown_word<'a>(words: &[&'a str]) -> Option<&'a str> {
    let is_ours = |word: &str| {
        ["scripts/", "benches/", ".ci/"]
            .iter()
            .any(|it| word.starts_with(it))
    };
    if let Some(path) = words
        .iter()
        .find(|it| is_ours(it) && !root().join(it).exists())
    {
        return Some(path);
    }
    let own = words.iter().copied().take_while(|word| *word != "--");
    let mut flags = own.clone().filter(|word| word.starts_with("--"));
    match *words {
        ["sudo", ref rest @ ..] => unknown_word(rest),
        [first, ref rest @ ..] if first.contains('=') => unknown_word(rest),
        ["tapmalloc", command, ..] if command.chars().all(char::is_alphabetic) => {
            if !commands().iter().any(|known| known == command) {
                return Some(command);
            }
            let known = arguments(command).join(" ");
            flags.find(|flag| !known.split(' ').any(|word| word == *flag))
        }
        ["benches/run", command, ..] if !command.starts_with('-') => {
            let variant = command[..1].to_uppercase() + &command[1..];
            (!read(root().join("benches/src/main.rs")).contains(&variant)).then_some(command)
        }
        [script, ..] if script.starts_with("scripts/") && root().join(script).is_file() => {
            let text = read(root().join(script));
            flags.find(|flag| !text.contains("\"$@\"") && !text.contains(flag))
        }
        ["cargo", ..] => unknown_to_cargo(&own.collect::<Vec<_>>()),
        _ => None,
    }
}

fn unknown_to_cargo<'a>(words: &[&'a str]) -> Option<&'a str> {
    let after = |flag: &str| words.windows(2).find(|it| it[0] == flag).map(|it| it[1]);
    let package = after("-p").or(after("--package"));
    if package.is_some_and(|name| member(name).is_none()) {
        return package;
    }
    let chosen = members()
        .iter()
        .filter(|it| package.is_none_or(|name| it["name"] == name));
    let targets = chosen.flat_map(|member| member["targets"].as_array().unwrap());
    ["test", "example", "bench"].into_iter().find_map(|kind| {
        let name = after(&format!("--{kind}"))?;
        let exists = (targets.clone()).any(|it| it["name"] == name && it["kind"][0] == kind);
        (!exists).then_some(name)
    })
}
