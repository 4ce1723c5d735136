//! Quantities as people read them: three significant digits and a unit.

use jiff::Timestamp;
use jiff::tz::TimeZone;

pub fn duration(ns: u64) -> String {
    const UNITS: [(&str, f64); 6] = [
        ("ns", 1e3),
        ("us", 1e3),
        ("ms", 1e3),
        ("s", 60.0),
        ("min", 60.0),
        ("h", 1.0),
    ];
    scaled(ns as f64, &UNITS)
}

pub fn size(bytes: u64) -> String {
    scaled(
        bytes as f64,
        &["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"].map(|unit| (unit, 1024.0)),
    )
}

pub fn rate(per_second: f64) -> String {
    match per_second {
        0.0 => "0".to_owned(),
        ..0.005 => "<0.01".to_owned(),
        ..99.95 => three_digits(per_second),
        _ => count(per_second.round() as u64),
    }
}

/// Exact, with commas between the thousands.
pub fn count(count: u64) -> String {
    let mut text = count.to_string();
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    text
}

/// `7`, or `5 to 7` for a count that is known no better.
pub fn count_between(least: u64, most: u64) -> String {
    match least == most {
        true => count(most),
        false => format!("{} to {}", count(least), count(most)),
    }
}

/// `1 call`, `2 calls`.
pub fn counted(number: u64, thing: &str) -> String {
    format!(
        "{} {thing}{}",
        count(number),
        if number == 1 { "" } else { "s" }
    )
}

pub fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".to_owned(),
        ..0.05 => "<0.1%".to_owned(),
        percent @ (..9.95 | 99.5..99.95) => format!("{percent:.1}%"),
        percent => format!("{percent:.0}%"),
    }
}

/// The wall clock, in nanoseconds since the Unix epoch.
pub fn wall_ns() -> u64 {
    Timestamp::now().as_nanosecond().try_into().unwrap_or(0)
}

pub fn timestamp(since_epoch_ns: u64) -> Timestamp {
    Timestamp::from_nanosecond(since_epoch_ns.into()).unwrap_or(Timestamp::MAX)
}

/// By a `strftime` format.
pub fn time(since_epoch_ns: u64, zone: &TimeZone, format: &str) -> String {
    timestamp(since_epoch_ns)
        .to_zoned_datetime(zone.clone())
        .strftime(format)
        .to_string()
}

/// `a, b, c and 4 more`.
pub fn listed(items: &[impl AsRef<str>], most: usize) -> String {
    let mut items: Vec<_> = items.iter().map(AsRef::as_ref).collect();
    let more = format!("{} more", items.len().saturating_sub(most));
    if items.len() > most + 1 {
        items.truncate(most);
        items.push(&more);
    }
    joined(&items, "and")
}

/// `a's`, or `as'` for a name that ends in s.
pub fn possessive(name: &str) -> String {
    format!("{name}'{}", if name.ends_with('s') { "" } else { "s" })
}

/// `a, b or c`, where the conjunction is `or`.
pub fn joined(items: &[&str], conjunction: &str) -> String {
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => {
            format!("{} {conjunction} {last}", rest.join(", "))
        }
        _ => items.concat(),
    }
}

/// Each unit comes with the factor to the next, which takes over at 1,000 of it.
fn scaled(mut value: f64, units: &[(&str, f64)]) -> String {
    let mut at = 0;
    while value >= 999.5 && at + 1 < units.len() {
        value /= units[at].1;
        at += 1;
    }
    let number = if at == 0 {
        value.to_string()
    } else {
        three_digits(value)
    };
    format!("{number} {}", units[at].0)
}

fn three_digits(value: f64) -> String {
    match value {
        ..9.995 => format!("{value:.2}"),
        ..99.95 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_round_into_the_next_unit() {
        let durations = [
            0,
            999,
            1_000,
            21_449,
            999_600,
            61_000_000_000,
            3_600_000_000_000,
        ];
        assert_eq!(
            durations.map(duration),
            [
                "0 ns", "999 ns", "1.00 us", "21.4 us", "1.00 ms", "61.0 s", "60.0 min"
            ]
        );
        assert_eq!(
            [512, 4096, 13_107_200].map(size),
            ["512 B", "4.00 KiB", "12.5 MiB"]
        );
        assert_eq!(
            [0, 999, 1000, 1_234_567].map(count),
            ["0", "999", "1,000", "1,234,567"]
        );
        assert_eq!(
            [0.0, 0.001, 5.0, 1234.5].map(rate),
            ["0", "<0.01", "5.00", "1,235"]
        );
        assert_eq!(
            [0.0, 1e-5, 0.05, 0.997, 1.0].map(percent),
            ["0%", "<0.1%", "5.0%", "99.7%", "100%"]
        );
    }

    #[test]
    fn long_lists_are_cut() {
        assert_eq!(listed(&["a"], 2), "a");
        assert_eq!(listed(&["a", "b", "c"], 2), "a, b and c");
        assert_eq!(listed(&["a", "b", "c", "d"], 2), "a, b and 2 more");
    }
}
