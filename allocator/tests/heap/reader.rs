//! Gives any bytes to the settings parser in each place where text can reach it.
//!
//! The property tests and the fuzz target share this.

use tapmalloc::internal::{Kind, SETTINGS, Values};

/// How many complaints `entry` draws. Each must be one printable line that names a setting.
fn complaints(entry: &[&[u8]]) -> usize {
    let mut count = 0;
    Values::unset().read_entry(&entry.concat(), &mut |line| {
        let line = line.to_string();
        assert!(
            line.bytes().all(|byte| matches!(byte, b' '..=b'~')),
            "{line:?}"
        );
        assert!(line.to_ascii_uppercase().contains("MALLOC"), "{line}");
        count += 1;
    });
    count
}

pub fn read_everywhere(text: &[u8]) {
    complaints(&[text]);
    complaints(&[b"GLIBC_TUNABLES=", text]);
    assert!(complaints(&[b"TAPMALLOC_", text]) <= 1);
    let is_given = !text.trim_ascii().is_empty();
    for setting in &SETTINGS {
        let is_refused = is_given && setting.kind.parse(text).is_none();
        let count = complaints(&[setting.name.as_bytes(), b"=", text]);
        assert_eq!(count, usize::from(is_refused), "{}", setting.name);
        let (entry, mut count) = ([setting.name.as_bytes(), b"=", text].concat(), 0);
        Values::unset().read_default(&entry, &mut |_| count += 1);
        assert_eq!(count, usize::from(is_refused), "{}", setting.name);
        if let Some(glibc) = &setting.glibc {
            assert!(complaints(&[glibc.variable.as_bytes(), b"=", text]) <= count);
            complaints(&[b"GLIBC_TUNABLES=", glibc.tunable.as_bytes(), b"=", text]);
        }
    }
    for (kind, most) in [
        (Kind::Switch, 1),
        (Kind::Byte, 255),
        (Kind::Size, usize::MAX),
    ] {
        let value = kind.parse(text);
        assert!(value.max(kind.parse_as_glibc(text)) <= Some(most));
        let restyled = [b" ", &text.to_ascii_uppercase()[..], b"\t"].concat();
        assert_eq!(kind.parse(&restyled), value, "case and blanks mean nothing");
    }
    compare_with_std(text);
}

/// A size that is accepted is the number that `std` reads, times its unit.
fn compare_with_std(text: &[u8]) {
    let Some(size) = Kind::Size.parse(text) else {
        return assert_eq!(Kind::Count.parse(text), None);
    };
    let text = str::from_utf8(text).unwrap().trim().to_ascii_lowercase();
    if let Some(digits) = text.strip_prefix("0x") {
        return assert_eq!(usize::from_str_radix(digits, 16), Ok(size));
    }
    let (amount, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = unit.get(..1).map_or(0, |unit| "bkmgt".find(unit).unwrap());
    let exact = amount.trim().parse::<f64>().unwrap() * (1_u64 << (10 * power)) as f64;
    assert!(
        (exact - size as f64).abs() <= 1.0 + exact * 1e-15,
        "{text}: {size}"
    );
}
