//! Numbers and names as people read and type them.

/// Three or four digits and a decimal unit: `1.64 GB`, `819.1 MB`.
pub fn bytes(bytes: f64) -> String {
    let mut value = bytes.round() + 0.0;
    if value.abs() < 1000.0 {
        return format!("{value} B");
    }
    let mut units = ["kB", "MB", "GB", "TB", "PB", "EB"].iter();
    loop {
        value /= 1000.0;
        let unit = units.next().unwrap_or(&"EB");
        match value.abs() {
            ..9.995 => return format!("{value:.2} {unit}"),
            999.95.. if units.len() > 0 => {}
            _ => return format!("{value:.1} {unit}"),
        }
    }
}

/// A whole number with its thousands marked.
pub fn count(count: f64) -> String {
    let mut text = format!("{:.0}", count.round() + 0.0);
    let sign = usize::from(text.starts_with('-'));
    for position in (sign + 1..text.len().saturating_sub(2)).rev().step_by(3) {
        text.insert(position, ',');
    }
    text
}

/// A count with its noun: `1 call`, `2,000 calls`.
pub fn plural(number: f64, noun: &str) -> String {
    let ending = if number.abs().round() == 1.0 { "" } else { "s" };
    format!("{} {noun}{ending}", count(number))
}

pub fn duration(nanoseconds: f64) -> String {
    match nanoseconds.abs() {
        ..1e9 => format!("{:.1} ms", nanoseconds / 1e6),
        _ => format!("{:.2} s", nanoseconds / 1e9),
    }
}

/// Reads a time as nanoseconds. A bare number is seconds.
pub fn parse_time(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let factor = match unit.trim() {
        "ns" => Some(1.0),
        "us" | "µs" => Some(1e3),
        "ms" => Some(1e6),
        "" | "s" => Some(1e9),
        "m" | "min" => Some(60e9),
        "h" => Some(3600e9),
        _ => None,
    };
    let number = number.trim().parse::<f64>().ok();
    match number.zip(factor).map(|(number, factor)| number * factor) {
        Some(time) if (0.0..i64::MAX as f64).contains(&time) => Ok(time.round() as u64),
        _ => Err("expected a time such as 1.4s, 250ms or 2min".into()),
    }
}

/// Reads a size. As in GNU's tools, `k` and `KiB` are 1024, and `kB` is the 1000 that reports use.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = |prefix: &str| "kmgt".find(prefix).map(|index| index as i32 + 1);
    let factor = match unit.split_at_checked(1) {
        _ if unit.is_empty() || unit == "b" => Some(1.0),
        Some((prefix, "" | "i" | "ib")) => power(prefix).map(|power| 1024_f64.powi(power)),
        Some((prefix, "b")) => power(prefix).map(|power| 1000_f64.powi(power)),
        _ => None,
    };
    match number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(factor)
        .map(|(number, factor)| number * factor)
    {
        Some(size) if (0.0..i64::MAX as f64).contains(&size) => Ok(size.round() as u64),
        _ => Err("expected a size such as 4096, 64k, 2 MiB or 1.5 GB".into()),
    }
}

/// Text from the recorded program, made safe for one line of a terminal.
pub fn printable(text: &str) -> String {
    let escape = |c: char| {
        if c.is_control() {
            c.escape_default().collect()
        } else {
            String::from(c)
        }
    };
    text.chars().map(escape).collect()
}

/// The nearest whole number.
pub fn whole(value: f64) -> i64 {
    value.round() as i64
}
