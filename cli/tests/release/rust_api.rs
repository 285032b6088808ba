//! Lists the public items of the libraries.
//!
//! It reads rustdoc's HTML, since its JSON needs a nightly toolchain. So what is `#[doc(hidden)]`
//! is no promise.

use std::path::Path;

use tapmalloc_harness::Run;

use crate::support::read;

/// Traits that the compiler implements, and that differ between its versions or matter to nobody.
const UNPROMISED: [&str; 5] = [
    "Freeze for ",
    "StructuralPartialEq for ",
    "TrivialClone for ",
    "Unpin for ",
    "UnwindSafe for ",
];

/// A line for each declaration, field, variant, method and implementation, led by the item's path.
pub fn items(cargo: Run, target: &Path, libraries: &[&str]) -> Vec<String> {
    let packages = libraries.iter().map(|name| format!("--package={name}"));
    let doc = cargo.args(["doc", "--no-deps", "--all-features"]);
    doc.args(packages)
        .env("CARGO_TARGET_DIR", target)
        .succeeds();

    let mut lines = Vec::new();
    for library in libraries.iter().map(|name| name.replace('-', "_")) {
        let folder = target.join("doc").join(&library);
        let index = read(folder.join("all.html"));
        let lists = between(&index, "<ul class=\"all-items\">", "</ul>");
        for link in lists.flat_map(|list| between(list, "<a href=\"", "</a>")) {
            let (page, name) = link.split_once("\">").unwrap();
            let parts = parts(&read(folder.join(page))).into_iter();
            lines.extend(parts.map(|part| format!("{library}::{}: {part}", text(name))));
        }
    }
    lines
}

fn parts(page: &str) -> Vec<String> {
    let mut declarations = between(page, "<pre class=\"rust item-decl\">", "</pre>");
    let declaration = declarations.next().expect("an item's page declares it");
    let mut parts = declaration_parts(&text(declaration));

    let own = page.split("id=\"blanket-implementations\"").next().unwrap();
    let headers = between(own, "class=\"code-header\">", "</h").map(|it| one_line(&text(it)));
    let mut is_of_trait = false;
    // Those before the first implementation repeat the declaration.
    for header in headers.skip_while(|header| !header.starts_with("impl")) {
        let is_promise = if header.starts_with("impl") {
            is_of_trait = header.contains(" for ");
            let is_unpromised = UNPROMISED.iter().any(|name| header.contains(name));
            let has_bounds = header.contains(':');
            (is_of_trait || has_bounds) && !is_unpromised && !header.contains(" !")
        } else {
            !is_of_trait || header.starts_with("type ")
        };
        parts.extend(is_promise.then_some(header));
    }
    parts
}

/// The head of a declaration, and then its fields or variants one by one, to keep changes readable.
fn declaration_parts(declaration: &str) -> Vec<String> {
    let Some((head, body)) = declaration.split_once("{\n") else {
        return vec![one_line(declaration)];
    };
    let mut parts = vec![head.to_owned()];
    for line in body.lines().filter(|line| line.starts_with("    ")) {
        let continues = line[4..].starts_with([' ', '}', ')']);
        match parts.last_mut() {
            Some(last) if continues => *last += line,
            _ if line.trim().starts_with('/') => {}
            _ => parts.push(line.to_owned()),
        }
    }
    parts.iter().map(|part| one_line(part)).collect()
}

fn between<'a>(text: &'a str, start: &'a str, end: &'a str) -> impl Iterator<Item = &'a str> {
    let tails = text.split(start).skip(1);
    tails.map(move |tail| tail.split(end).next().unwrap())
}

/// What a browser would show of `html`, less its buttons.
fn text(html: &str) -> String {
    let mut text = String::new();
    let mut is_button = false;
    for piece in format!("<>{html}").split('<').skip(1) {
        let (tag, content) = piece.split_once('>').unwrap();
        is_button = tag.starts_with("summary") || is_button && tag != "/summary";
        if tag.contains("class=\"where\"") {
            text.push(' ');
        }
        if !is_button {
            text += content;
        }
    }
    let escapes = [
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&#39;", "'"),
        ("&quot;", "\""),
        ("&amp;", "&"),
        ("ⓘ", ""),
    ];
    (escapes.iter()).fold(text, |text, (escape, meaning)| {
        text.replace(escape, meaning)
    })
}

fn one_line(text: &str) -> String {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let words = words
        .replace("( ", "(")
        .replace(", )", ")")
        .replace(", }", " }");
    let words = words.replace("]#", "] #").replace("]pub", "] pub");
    words.trim_end_matches(',').to_owned()
}
