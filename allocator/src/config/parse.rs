//! Turning the text of a setting into a number. Pure functions over bytes.

use core::fmt;

/// What values a setting takes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Kind {
    /// On (1) or off (0).
    Switch,
    /// A whole number.
    Count,
    /// A number from 0 to 255.
    Byte,
    /// A number of bytes, with an optional binary unit.
    Size,
    /// One of these words. The value is its index.
    Choice(&'static [&'static str]),
    /// Any text, such as a path. It is kept as it is, blanks and case included.
    Text,
}

/// Describes the values that a kind takes, to follow "expected".
impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Choice(words) = self else {
            return formatter.write_str(self.description());
        };
        for (index, word) in words.iter().enumerate() {
            let separator = match index {
                0 => "",
                _ if index + 1 == words.len() => " or ",
                _ => ", ",
            };
            write!(formatter, "{separator}{word}")?;
        }
        Ok(())
    }
}

impl Kind {
    /// As it is displayed, but without the words of a choice.
    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Switch => "1, on, yes, true, 0, off, no or false",
            Self::Count => "a whole number",
            Self::Byte => "a number from 0 to 255",
            Self::Size => "a size such as 65536, 64k or 2 MiB",
            Self::Choice(_) => "one of the words that the manual lists",
            Self::Text => "text",
        }
    }

    /// Reads the value of a `TAPMALLOC_*` variable. Case and surrounding blanks do not matter.
    /// For [`Kind::Text`] the value is the address of the text.
    pub fn parse(self, text: &[u8]) -> Option<usize> {
        let word = text.trim_ascii();
        match self {
            Self::Switch => {
                let words = ["0", "1", "off", "on", "no", "yes", "false", "true"];
                position(&words, word).map(|index| index % 2)
            }
            Self::Count => number(word, false),
            Self::Byte => number(word, false).filter(|&value| value <= 255),
            Self::Size => number(word, false).or_else(|| size(word)),
            Self::Choice(words) => position(words, word),
            Self::Text => Some(text.as_ptr().expose_provenance()),
        }
    }

    /// Reads a value meant for glibc, which also takes octal, and negative numbers as huge ones.
    pub fn parse_as_glibc(self, text: &[u8]) -> Option<usize> {
        let value = match text.trim_ascii() {
            [b'-', digits @ ..] => number(digits, true).map(usize::wrapping_neg),
            digits => number(digits, true),
        };
        value
            .map(|value| self.fit(value))
            .or_else(|| self.parse(text))
    }

    /// Brings any number into range, as glibc does.
    pub(super) fn fit(self, value: usize) -> usize {
        match self {
            Self::Switch => usize::from(value != 0),
            Self::Byte => value & 0xff,
            _ => value,
        }
    }
}

fn position(words: &[&str], text: &[u8]) -> Option<usize> {
    let matches = |word: &&str| word.as_bytes().eq_ignore_ascii_case(text);
    words.iter().position(matches)
}

fn number(text: &[u8], zero_means_octal: bool) -> Option<usize> {
    match text {
        [b'0', b'x' | b'X', rest @ ..] => digits(rest, 16),
        [b'0', ..] if zero_means_octal => digits(text, 8),
        _ => digits(text, 10),
    }
}

fn digits(text: &[u8], radix: u8) -> Option<usize> {
    let value = text.iter().try_fold(0_usize, |value, &byte| {
        let digit = char::from(byte).to_digit(16)? as usize;
        let radix = Some(usize::from(radix)).filter(|&radix| digit < radix)?;
        value.checked_mul(radix)?.checked_add(digit)
    });
    value.filter(|_| !text.is_empty())
}

/// A decimal number, perhaps with a fraction, and a unit.
fn size(text: &[u8]) -> Option<usize> {
    let (amount, unit) = text.split_at_checked(text.iter().position(u8::is_ascii_alphabetic)?)?;
    let (prefix, suffix) = unit.split_at_checked(1)?;
    let power = position(&["b", "k", "m", "g", "t"], prefix)?;
    position(
        if power == 0 {
            &[""]
        } else {
            &["", "b", "i", "ib"]
        },
        suffix,
    )?;
    let unit = 1_usize << (10 * power);

    let mut parts = amount.trim_ascii().splitn(2, |&byte| byte == b'.');
    let whole = digits(parts.next()?, 10)?.checked_mul(unit)?;
    let Some(fraction) = parts.next() else {
        return Some(whole);
    };
    let scale = 10_usize.checked_pow(u32::try_from(fraction.len()).ok()?)?;
    whole.checked_add(
        digits(fraction, 10)?
            .checked_mul(unit)?
            .checked_div(scale)?,
    )
}

#[cfg(test)]
mod tests {
    use super::Kind;

    #[test]
    fn values_are_read_as_people_type_them() {
        let modes = Kind::Choice(&["none", "reloc"]);
        for (kind, text, value) in [
            (Kind::Switch, " On\r", 1),
            (Kind::Switch, "TRUE", 1),
            (Kind::Switch, "no", 0),
            (Kind::Count, "010", 10),
            (Kind::Byte, "0xA5", 165),
            (Kind::Size, "4096", 4096),
            (Kind::Size, "12 B", 12),
            (Kind::Size, "64k", 65536),
            (Kind::Size, " 2 MiB ", 2 << 20),
            (Kind::Size, "1.5GB", 3 << 29),
            (modes, "\tRELOC", 1),
        ] {
            assert_eq!(kind.parse(text.as_bytes()), Some(value), "{text:?}");
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for (kind, text) in [
            (Kind::Switch, "2"),
            (Kind::Count, "-1"),
            (Kind::Count, "4k"),
            (Kind::Count, "0x"),
            (Kind::Byte, "256"),
            (Kind::Size, "k"),
            (Kind::Size, "1,5M"),
            (Kind::Size, "1.M"),
            (Kind::Size, "1bb"),
            (Kind::Size, "2 megs"),
            (Kind::Size, "99999999999T"),
            (Kind::Size, "18446744073709551616"),
        ] {
            assert_eq!(kind.parse(text.as_bytes()), None, "{text:?}");
        }
    }

    #[test]
    fn glibc_values_keep_their_meaning() {
        assert_eq!(Kind::Size.parse_as_glibc(b"-1"), Some(usize::MAX));
        assert_eq!(Kind::Count.parse_as_glibc(b"010"), Some(8));
        assert_eq!(Kind::Switch.parse_as_glibc(b"3"), Some(1));
        assert_eq!(Kind::Byte.parse_as_glibc(b"257"), Some(1));
        assert_eq!(Kind::Size.parse_as_glibc(b"128k"), Some(128 << 10));
    }
}
