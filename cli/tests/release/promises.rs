//! The C symbols and layouts, commands, flags, variables and features are those in `promises/`.

use std::fs;

use tapmalloc::internal::SETTINGS;
use tapmalloc_harness::{Run, cargo, root, shared_library, target};

use crate::support::{COMMAND, LIBRARIES, assert_promised, folder, member, read};

#[test]
fn exported_symbols() {
    let nm = Run::new("nm").args(["--dynamic", "--defined-only", "--just-symbols"]);
    let names = nm.arg(shared_library()).succeeds().stdout;
    assert_promised("c-symbols.txt", names.lines().map(str::to_owned));
}

/// The size of each struct in the header and the place of each field, as the C compiler has them.
#[test]
fn struct_layouts() {
    let header = root().join("shim-c/include/tapmalloc.h");
    let (text, mut statements, mut inside) = (read(&header), String::new(), None);
    for line in text.lines().map(str::trim) {
        if let Some(name) = line.strip_prefix("typedef struct ")
            && let Some(name) = name.strip_suffix(" {")
        {
            statements += &format!("STRUCT({name});\n");
            inside = Some(name);
        } else if line.starts_with('}') {
            inside = None;
        } else if let (Some(name), Some(declaration)) = (inside, line.strip_suffix(';'))
            && !line.starts_with('*')
        {
            let field = declaration.rsplit([' ', '*']).next().unwrap();
            statements += &format!("FIELD({name}, {field}, {declaration:?});\n");
        }
    }
    let folder = folder();
    let source = format!(
        r#"#include <stdio.h>
        #include {header:?}
        #define STRUCT(T) printf(#T ": %zu bytes, aligned to %zu\n", sizeof(T), _Alignof(T))
        #define FIELD(T, field, text) printf(#T " at %3zu: " text "\n", offsetof(T, field))
        int main(void) {{ {statements} }}"#
    );
    fs::write(folder.join("layouts.c"), source).unwrap();
    let run = Run::new("sh").args(["-c", "cc layouts.c && ./a.out"]);
    let layouts = run.current_dir(folder).succeeds().stdout;
    assert_promised("c-layouts.txt", layouts.lines().map(str::to_owned));
}

/// The commands that `tapmalloc` lists.
pub fn commands() -> Vec<String> {
    let help = Run::new(COMMAND).arg("-h").succeeds().stdout;
    let list = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = list.map_while(|line| line.split_whitespace().next());
    names.map(str::to_owned).collect()
}

/// The usage of `command`, and each of its arguments with its default and its values, without prose.
pub fn arguments(command: &str) -> Vec<String> {
    let help = Run::new(COMMAND)
        .arg("help")
        .args(command.split_whitespace());
    let mut found: Vec<String> = Vec::new();
    for line in help.succeeds().stdout.lines() {
        let text = line.trim();
        let is_description = line.starts_with("          ");
        if text.starts_with("Usage:") || !is_description && text.starts_with(['-', '<', '[']) {
            found.push(text.split("  ").next().unwrap().to_owned());
        }
        let Some(last) = found.last_mut() else {
            continue;
        };
        if let Some(start) = text.find("[default: ").or(text.find("[possible values: ")) {
            *last += &format!(" {}", &text[start..]);
        } else if let Some((value, _)) = text.strip_prefix("- ").and_then(|it| it.split_once(':')) {
            *last += &format!(" | {value}");
        }
    }
    found
}

#[test]
fn commands_and_flags() {
    let mut lines = arguments("");
    for command in commands().iter().filter(|command| *command != "help") {
        let arguments = arguments(command).into_iter();
        lines.extend(arguments.map(|argument| format!("{command}: {argument}")));
    }
    assert_promised("commands.txt", lines);
}

#[test]
fn variables() {
    let mut lines = Vec::new();
    for setting in &SETTINGS {
        lines.push(format!("{}: {}", setting.name, setting.kind));
        let glibc = setting.glibc.iter();
        let aliases = glibc.flat_map(|names| [names.variable, names.tunable]);
        lines.extend(aliases.map(|alias| format!("{alias}: sets {}", setting.name)));
    }
    assert_promised("variables.txt", lines);
}

#[test]
fn rust_api() {
    let mut lines = crate::rust_api::items(cargo(), target(), &LIBRARIES);
    for package in LIBRARIES {
        let features = member(package).unwrap()["features"].as_object().unwrap();
        lines.extend((features.keys()).map(|feature| format!("{package}: feature {feature}")));
    }
    assert_promised("rust-api.txt", lines);
}
