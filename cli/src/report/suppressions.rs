//! Leaks that the user does not want to hear of: LeakSanitizer's files, and libc's own blocks.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;

use crate::analysis::Amount;
use crate::reader::Catalog;
use crate::symbols::{Symbol, Symbols};
use crate::units::printable;

/// Entries of the other sanitizers, with which people share a file.
const OTHER_KINDS: &str = "race race_top mutex thread signal deadlock called_from_lib \
    interceptor_name interceptor_via_fun interceptor_via_lib odr_violation";

/// Functions of libc and libstdc++ whose blocks are meant to last until the process ends. They
/// count only between the allocation and the first frame of any other module, so that a callback's
/// leaks are still reported.
const LASTING: &str = "_IO_file_doallocate _IO_wfile_doallocate ^setlocale$ textdomain$ gettext$ \
    tzset localtime gmtime mktime$ __tz_convert __tzfile_read atexit __register_atfork ^setenv$ \
    ^putenv$ __add_to_environ pthread_setspecific dlerror strerror strsignal getpwnam getpwuid \
    getgrnam getgrgid __nss_ _nss_ __gconv_load_conf __wcsmbs_load_conv sync_with_stdio";

/// How a file is read, where the two commands differ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// That of `leaks`, which gives the verdict that LeakSanitizer would.
    Exact,
    /// That of `report`, which takes blanks before a pattern and a comment after it, and no empty one.
    Lenient,
}

pub struct Suppression {
    /// The pattern, or what stands for the built-in ones.
    pub name: String,
    /// What it has hidden.
    pub hidden: Amount,
}

pub struct Suppressions {
    /// The files' entries, and then the built-in one if it is on.
    pub list: Vec<Suppression>,
    from_files: usize,
    dialect: Dialect,
    /// For each symbol, the first of the files' entries that it matches.
    first_match: Vec<Option<usize>>,
}

impl Suppressions {
    pub fn load(files: &[PathBuf], built_in: bool, dialect: Dialect) -> Result<Self> {
        let mut names = Vec::new();
        for file in files {
            let patterns =
                patterns_in(file, dialect).with_context(|| file.display().to_string())?;
            for (pattern, doubt) in patterns.iter().filter_map(|it| Some((it, doubt(it)?))) {
                let line = format!("{}: in `leak:{pattern}`, {doubt}", file.display());
                eprintln!("tapmalloc: {}", printable(&line));
            }
            names.extend(patterns);
        }
        let from_files = names.len();
        names.extend(built_in.then(|| "(built in: libc and libstdc++)".to_owned()));
        let unused = |name| Suppression {
            name,
            hidden: Amount::default(),
        };
        Ok(Self {
            list: names.into_iter().map(unused).collect(),
            from_files,
            dialect,
            first_match: Vec::new(),
        })
    }

    /// Gives, for a stack of `catalog`, the place in the list of the entry that suppresses its blocks.
    /// `stacks` is what `symbols` has just made of that catalog.
    pub fn matcher(
        &mut self,
        symbols: &Symbols,
        catalog: &Catalog,
        stacks: &[u32],
    ) -> impl FnMut(u32) -> Option<usize> {
        for symbol in &symbols.table.values()[self.first_match.len()..] {
            let texts = [
                &symbol.signature,
                &symbol.debug_name,
                &symbol.file,
                &symbol.module,
            ];
            let texts = texts.into_iter().flatten().chain([&symbol.function]);
            self.first_match
                .push(self.first_for(texts.map(String::as_str)));
        }
        let (this, mut known) = (&*self, FxHashMap::default());
        let find = move |stack: u32| {
            // LeakSanitizer's own functions are frames like any other.
            let entry = catalog.entry(stack);
            let own = this.first_for([entry, &format!("__interceptor_{entry}")].into_iter());
            let frames = symbols.frames(stacks[stack as usize]);
            let mut all = symbols
                .allocator_frame(stack)
                .into_iter()
                .chain(frames.clone());
            let named = own.or_else(|| all.find_map(|symbol| this.first_match[symbol as usize]));
            named.or_else(|| {
                let frames = frames.map(|symbol| &symbols.table[symbol]);
                let mut inner = frames.take_while(|symbol| symbol.is_in_system_library());
                (this.list.len() > this.from_files && inner.any(is_lasting))
                    .then_some(this.from_files)
            })
        };
        move |stack| *known.entry(stack).or_insert_with(|| find(stack))
    }

    /// Whether a file's entry names the program at `path`, and so any stack that it has a frame in.
    pub fn covers_program(&self, path: &str) -> bool {
        (self.list[..self.from_files].iter()).any(|entry| matches(&entry.name, path))
    }

    /// The first of the files' entries that matches any of `texts`.
    fn first_for<'a>(&self, texts: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
        let applies = |entry: &Suppression| {
            texts.clone().any(|text| {
                matches_exactly(&entry.name, text)
                    || self.dialect == Dialect::Lenient && matches(&entry.name, text)
            })
        };
        self.list[..self.from_files].iter().position(applies)
    }
}

/// The loader's blocks are its tables, thread-local storage, and what libraries' constructors keep.
fn is_lasting(symbol: &Symbol) -> bool {
    symbol.is_in_loader()
        || LASTING
            .split_whitespace()
            .any(|pattern| matches(pattern, &symbol.function))
}

/// What the author of a pattern may not have meant.
fn doubt(pattern: &str) -> Option<&'static str> {
    if pattern.is_empty() {
        Some("the empty pattern hides every leak, as under LeakSanitizer")
    } else if comment_in(pattern).is_some() {
        Some("`#` is part of the pattern, as under LeakSanitizer. Give a comment a line of its own")
    } else {
        (pattern.starts_with(char::is_whitespace))
            .then_some("the blank after `:` is part of the pattern, as under LeakSanitizer")
    }
}

pub fn patterns_in(file: &Path, dialect: Dialect) -> Result<Vec<String>> {
    let bytes = fs::read(file)?;
    // A byte order mark overrides UTF-8. What is invalid becomes U+FFFD, which a comment may hold.
    let (text, encoding, _) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !text.contains('\0'),
        "it has zero bytes, as a binary file has, or UTF-16 without a byte order mark. Save it as UTF-8"
    );
    let text = text.replace("\r\n", "\n").replace('\u{a0}', " ");
    let mut patterns = Vec::new();
    for (line, number) in text.split(['\n', '\r']).zip(1..) {
        // Files that were joined have a byte order mark in the middle.
        let line = line.replace(['\u{feff}', '\u{200b}', '\u{1a}'], "");
        patterns.extend(
            parse_line(&line, encoding.name(), dialect)
                .with_context(|| format!("line {number}"))?,
        );
    }
    Ok(patterns)
}

fn comment_in(line: &str) -> Option<usize> {
    // A `#` within a word belongs to a name, such as `{lambda()#1}`.
    let starts_word =
        |&(index, _): &(usize, &str)| index == 0 || line[..index].ends_with(char::is_whitespace);
    line.match_indices('#')
        .find(starts_word)
        .map(|(index, _)| index)
}

fn parse_line(line: &str, encoding: &str, dialect: Dialect) -> Result<Option<String>> {
    let (line, is_exact) = (line.trim(), dialect == Dialect::Exact);
    let comment = comment_in(line).filter(|&index| index == 0 || !is_exact);
    let line = line[..comment.unwrap_or(line.len())].trim_end();
    if line.is_empty() {
        return Ok(None);
    }
    ensure!(
        !line.contains(char::REPLACEMENT_CHARACTER),
        "this is not valid {encoding}. Save the file as UTF-8"
    );
    ensure!(
        line != "{",
        "this is Valgrind's syntax. Write one `leak:PATTERN` on each line instead"
    );
    match line
        .split_once(':')
        .map(|(kind, pattern)| (kind.trim().to_lowercase(), pattern))
    {
        Some((kind, pattern)) if kind == "leak" && is_exact => Ok(Some(pattern.to_owned())),
        Some((kind, pattern)) if kind == "leak" => {
            ensure!(
                !pattern.is_empty(),
                "`leak:` needs a function, a file or a library after it"
            );
            Ok(Some(pattern.trim().to_owned()))
        }
        Some((kind, _)) if OTHER_KINDS.split_whitespace().any(|other| other == kind) => Ok(None),
        _ => bail!("expected `leak:PATTERN` or a `#` comment, not `{line:.60}`"),
    }
}

/// As [`matches`], with LeakSanitizer's quirks: a pattern ends at its first `$`, and each part takes the
/// first place where it is found, even if only a later one is at the end.
pub fn matches_exactly(pattern: &str, text: &str) -> bool {
    let (body, at_end) = (pattern.split_once('$')).map_or((pattern, false), |(it, _)| (it, true));
    let (body, at_start) = body
        .strip_prefix('^')
        .map_or((body, false), |it| (it, true));
    let mut parts = body.split('*').enumerate();
    let rest = parts.try_fold(text, |rest, (index, part)| match at_start && index == 0 {
        true => rest.strip_prefix(part),
        false => rest.split_once(part).map(|(_, rest)| rest),
    });
    !text.is_empty() && rest.is_some_and(|rest| !at_end || rest.is_empty() || body.ends_with('*'))
}

/// A pattern is found anywhere, with `*` for any text, and `^` and `$` for the ends.
fn matches(pattern: &str, text: &str) -> bool {
    let (at_start, pattern) = pattern
        .strip_prefix('^')
        .map_or((false, pattern), |rest| (true, rest));
    let (at_end, pattern) = pattern
        .strip_suffix('$')
        .map_or((false, pattern), |rest| (true, rest));
    let last = pattern.matches('*').count();
    let rest = pattern
        .split('*')
        .enumerate()
        .try_fold(text, |rest, (index, part)| {
            match (at_start && index == 0, at_end && index == last) {
                (true, true) => (rest == part).then_some(""),
                (true, false) => rest.strip_prefix(part),
                (false, true) => rest.ends_with(part).then_some(""),
                (false, false) => rest.split_once(part).map(|(_, rest)| rest),
            }
        });
    rest.is_some()
}

#[cfg(test)]
mod tests {
    #[test]
    fn leaksanitizer_s_quirks_are_kept() {
        for (pattern, text, is_match) in [
            ("", "any", true),
            ("*", "", false),
            ("^a*c$", "abc", true),
            ("^*b*$", "abc", true),
            ("^b", "abc", false),
            ("/app$", "/app/app", false),
            ("abc$ignored", "abc", true),
            ("main::$_0", "main::$_0", false),
        ] {
            assert_eq!(super::matches_exactly(pattern, text), is_match, "{pattern}");
        }
    }
}
