//! Lengths of time in flags, for clap's `value_parser`.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

/// A longer duration could overflow a clock that it is added to.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Reads `30s`, `10ms`, `1h30m`, `2d`, `01:30:00` or bare seconds. Zero is allowed.
pub fn parse(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let leading_zero = if text.starts_with('.') { "0" } else { "" };
    let unit = if text.parse::<f64>().is_ok() { "s" } else { "" };
    let length = format!("{leading_zero}{text}{unit}")
        .parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .map_err(|_| {
            "a duration is a number and a unit (ns, us, ms, s, m, h or d), \
             such as 30s, 10ms or 1h30m; a bare number is seconds"
        })?;
    match Duration::try_from(length) {
        Ok(length) if length <= LONGEST => Ok(length),
        Ok(_) => Err("a duration can be at most 100 years".to_owned()),
        Err(_) => Err("a duration cannot be negative".to_owned()),
    }
}

/// Like [`parse`], but rejects zero.
pub fn positive(text: &str) -> Result<Duration, String> {
    Some(parse(text)?)
        .filter(|length| !length.is_zero())
        .ok_or_else(|| "this duration must be more than zero, such as 1s".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_spellings_are_read() {
        for (text, micros) in [
            ("30s", 30_000_000),
            ("30", 30_000_000),
            (".5", 500_000),
            ("0.25", 250_000),
            ("10ms", 10_000),
            ("250us", 250),
            ("250µs", 250),
            ("5 min", 300_000_000),
            ("1h30m", 5_400_000_000),
            ("1.5h", 5_400_000_000),
            ("01:30:00", 5_400_000_000),
            ("2d", 172_800_000_000),
            ("0", 0),
        ] {
            assert_eq!(parse(text), Ok(Duration::from_micros(micros)), "{text}");
        }
    }

    #[test]
    fn the_rest_is_refused_with_a_reason() {
        for text in ["", "soon", "10x", "s", "nan", "inf", "1e400", "1 month"] {
            assert!(parse(text).unwrap_err().contains("such as 30s"), "{text}");
        }
        assert!(parse("-5s").unwrap_err().contains("negative"));
        assert!(parse("999999d").unwrap_err().contains("at most"));
        assert!(positive("0s").unwrap_err().contains("more than zero"));
    }
}
