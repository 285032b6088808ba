//! Each command in the manual names things that exist, be it in the prose or too slow to run.

use tapmalloc_harness::root;

use super::pages::pages;
use crate::promises::{arguments, commands};
use crate::support::{member, members, read};

#[test]
fn every_script_package_target_and_flag_exists() {
    let mut faults = Vec::new();
    for page in pages() {
        let fenced = page.commands().into_iter().map(|command| command.text);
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
