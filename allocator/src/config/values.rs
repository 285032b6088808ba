//! The values of the settings, and how defaults, environment entries and calls fill them in.

use core::ffi::c_int;
use core::fmt;
use core::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

use super::parse::Kind;
use super::table::{COUNT, GlibcNames, Key, PREFIX, SETTINGS, Setting};
use crate::os::line::Escaped;

/// Where a value came from. A later source overrides an earlier one.
#[derive(Clone, Copy)]
enum Source {
    ProgramDefault = 1,
    GlibcVariable,
    Tunable,
    Call,
    OwnVariable,
}

/// A value for each setting. Each stands alone, so no access needs an ordering.
pub struct Values {
    /// One more than the value, or 0 if unset.
    values: [AtomicUsize; COUNT],
    sources: [AtomicU8; COUNT],
}

type Complain<'a> = &'a mut dyn FnMut(fmt::Arguments<'_>);

impl Values {
    /// No setting has a value.
    pub const fn unset() -> Self {
        Self {
            values: [const { AtomicUsize::new(0) }; COUNT],
            sources: [const { AtomicU8::new(0) }; COUNT],
        }
    }

    #[inline]
    pub(super) fn get(&self, key: Key) -> Option<usize> {
        self.values[key as usize].load(Relaxed).checked_sub(1)
    }

    /// Takes in one `NAME=value` entry of the environment, and complains once of each mistake.
    pub fn read_entry(&self, entry: &[u8], complain: Complain<'_>) {
        if entry.starts_with(PREFIX.as_bytes()) {
            self.read_own(entry, complain);
        } else if entry.starts_with(b"MALLOC_") {
            self.read_glibc(entry, Source::GlibcVariable, complain);
        } else if let Some(tunables) = entry.strip_prefix(b"GLIBC_TUNABLES=") {
            for tunable in tunables.split(|&byte| byte == b':') {
                self.read_glibc(tunable, Source::Tunable, complain);
            }
        }
    }

    /// Takes in one `name=value` entry of the program's own defaults.
    #[cold]
    pub fn read_default(&self, entry: &[u8], complain: Complain<'_>) {
        let Some((name, text)) = assignment(entry) else {
            return;
        };
        let complain: Complain<'_> =
            &mut |mistake| complain(format_args!("in the program's defaults, {mistake}"));
        let row = Key::named(name).map(|key| (key as usize, key.setting()));
        self.read_value(row, (name, text), Source::ProgramDefault, complain);
    }

    /// Takes in a call of `mallopt`. False for an unknown parameter, which is ignored.
    pub(super) fn set_parameter(&self, parameter: c_int, value: c_int) -> bool {
        find_glibc(|names| names.parameter == Some(parameter))
            .map(|(row, setting)| self.set(row, setting.kind.fit(value as usize), Source::Call))
            .is_some()
    }

    /// Sets or unsets a value, wherever the last one came from. `mallopt` may change it again.
    pub(super) fn replace(&self, key: Key, value: Option<usize>) {
        self.sources[key as usize].store(Source::Call as u8, Relaxed);
        self.values[key as usize].store(value.map_or(0, |it| it.saturating_add(1)), Relaxed);
    }

    fn read_own(&self, entry: &[u8], complain: Complain<'_>) {
        let Some((name, text)) = assignment(entry) else {
            return;
        };
        let mut rows = SETTINGS.iter().enumerate();
        let row = rows.find(|(_, setting)| setting.name.as_bytes() == name);
        self.read_value(row, (name, text), Source::OwnVariable, complain);
    }

    fn read_value(
        &self,
        row: Option<(usize, &Setting)>,
        (name, text): (&[u8], &[u8]),
        source: Source,
        complain: Complain<'_>,
    ) {
        match row {
            Some((row, setting)) => match setting.kind.parse(text) {
                Some(value) => self.set(row, value, source),
                None => refuse(name, text, setting, complain),
            },
            None => complain(format_args!(
                "{} is not a setting and is ignored; the settings are{Names}",
                Escaped(name)
            )),
        }
    }

    fn read_glibc(&self, entry: &[u8], source: Source, complain: Complain<'_>) {
        let Some((name, text)) = assignment(entry) else {
            return;
        };
        let spelling = |names: &GlibcNames| match source {
            Source::Tunable => names.tunable,
            _ => names.variable,
        };
        if let Some((row, setting)) = find_glibc(|names| spelling(names).as_bytes() == name) {
            match setting.kind.parse_as_glibc(text) {
                Some(value) => self.set(row, value, source),
                None => refuse(name, text, setting, complain),
            }
        }
    }

    fn set(&self, row: usize, value: usize, source: Source) {
        if let (Some(slot), Some(rank)) = (self.values.get(row), self.sources.get(row))
            && rank.fetch_max(source as u8, Relaxed) <= source as u8
        {
            slot.store(value.saturating_add(1), Relaxed);
        }
    }
}

fn find_glibc(matches: impl Fn(&GlibcNames) -> bool) -> Option<(usize, &'static Setting)> {
    let mut rows = SETTINGS.iter().enumerate();
    rows.find(|(_, setting)| setting.glibc.as_ref().is_some_and(&matches))
}

/// Splits `NAME=value`. An empty value means unset.
fn assignment(entry: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut parts = entry.splitn(2, |&byte| byte == b'=');
    let (name, text) = (parts.next()?, parts.next()?);
    (!text.trim_ascii().is_empty()).then_some((name, text))
}

fn refuse(name: &[u8], text: &[u8], setting: &Setting, complain: Complain<'_>) {
    let (kind, default): (Kind, &str) = (setting.kind, setting.default);
    complain(format_args!(
        "{}={} is ignored: expected {kind}; the default is {default}",
        Escaped(name),
        Escaped(text)
    ));
}

/// Lists every setting's name.
struct Names;

impl fmt::Display for Names {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names = SETTINGS.iter().map(|setting| setting.name);
        names.try_for_each(|name| write!(formatter, " {name}"))
    }
}

#[cfg(test)]
mod tests {
    use std::string::{String, ToString};
    use std::vec::Vec;

    use super::{Key, Values};

    fn read(entries: &[&str]) -> (Values, Vec<String>) {
        let (values, mut complaints) = (Values::unset(), Vec::new());
        for entry in entries {
            values.read_entry(entry.as_bytes(), &mut |line| {
                complaints.push(line.to_string())
            });
        }
        (values, complaints)
    }

    #[test]
    fn our_variable_wins_over_mallopt_over_tunables_over_glibc_variables() {
        let (values, complaints) = read(&[
            "TAPMALLOC_ARENA_MAX=3",
            "GLIBC_TUNABLES=glibc.cpu.x=y:glibc.malloc.arena_max=2:glibc.malloc.top_pad=0x10",
            "MALLOC_ARENA_MAX=1",
            "MALLOC_TOP_PAD_=5",
            "MALLOC_MMAP_MAX_=7",
            "MALLOC_CONF=theirs",
            "TAPMALLOC_CHECK= ",
        ]);
        assert_eq!(complaints, [""; 0]);
        assert_eq!(values.get(Key::TopPad), Some(16));
        assert_eq!(values.get(Key::MmapMax), Some(7));
        assert_eq!(values.get(Key::Check), None);
        values.set_parameter(crate::config::table::M_ARENA_MAX, 9);
        values.set_parameter(crate::config::table::M_TOP_PAD, 9);
        assert_eq!(values.get(Key::ArenaMax), Some(3));
        assert_eq!(values.get(Key::TopPad), Some(9));
    }

    #[test]
    fn any_variable_wins_over_a_default_and_a_call_over_both() {
        let (values, _) = read(&["MALLOC_ARENA_MAX=1", "TAPMALLOC_TOP_PAD=2"]);
        for entry in ["arena_max=7", "Top_Pad=7", "TAPMALLOC_MMAP_MAX=7"] {
            values.read_default(entry.as_bytes(), &mut |line| panic!("{line}"));
        }
        let all = || [Key::ArenaMax, Key::TopPad, Key::MmapMax].map(|key| values.get(key));
        assert_eq!(all(), [Some(1), Some(2), Some(7)]);
        values.replace(Key::TopPad, Some(3));
        values.replace(Key::MmapMax, None);
        assert_eq!(all(), [Some(1), Some(3), None]);
        values.set_parameter(crate::config::table::M_TOP_PAD, 4);
        assert_eq!(values.get(Key::TopPad), Some(4));
    }

    #[test]
    fn each_mistake_gets_one_line_with_the_choices() {
        let (values, complaints) = read(&["TAPMALLOC_CHECK=may\nbe", "TAPMALLOC_CHEK=1"]);
        assert_eq!(values.get(Key::Check), None);
        assert_eq!(complaints.len(), 2);
        assert!(complaints[0].starts_with("TAPMALLOC_CHECK=may\\x0abe is ignored: expected 1, on"));
        assert!(complaints[1].starts_with("TAPMALLOC_CHEK is not a setting"));
        assert!(complaints[1].contains(" TAPMALLOC_CHECK "));
    }
}
