//! Finds words, numbers and times in bytes that need not be UTF-8.

use crate::model::{Number, Text};

pub const SECOND_NS: u64 = 1_000_000_000;

pub fn words(line: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace)
        .filter(|w| !w.is_empty())
}

/// The trimmed parts before and after the first `separator`.
pub fn split_at(line: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = line.iter().position(|byte| *byte == separator)?;
    Some((line[..at].trim_ascii(), line[at + 1..].trim_ascii()))
}

pub fn contains(text: &[u8], part: &str) -> bool {
    memchr::memmem::find(text, part.as_bytes()).is_some()
}

pub fn starts_with_any(line: &[u8], starts: &[&str]) -> bool {
    starts
        .iter()
        .any(|start| line.starts_with(start.as_bytes()))
}

pub fn text(bytes: &[u8]) -> Text {
    match str::from_utf8(bytes) {
        Ok(text) => text.into(),
        Err(_) => String::from_utf8_lossy(bytes).into(),
    }
}

/// Whether `word` could be the name of a counter.
pub fn is_name(word: impl AsRef<[u8]>) -> bool {
    let word = word.as_ref();
    let fits = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.()/".contains(byte);
    !word.is_empty() && word.iter().all(fits)
}

pub fn whole(digits: &[u8]) -> Option<u64> {
    if digits.is_empty() {
        return None;
    }
    digits.iter().try_fold(0u64, |number, byte| {
        let digit = byte.checked_sub(b'0').filter(|digit| *digit < 10)?;
        number.checked_mul(10)?.checked_add(digit.into())
    })
}

/// The numbers of a line that consists of exactly `N`.
pub fn wholes<const N: usize>(line: &[u8]) -> Option<[u64; N]> {
    let numbers: Option<Vec<_>> = words(line).take(N + 1).map(whole).collect();
    numbers?.try_into().ok()
}

pub fn real(word: impl AsRef<[u8]>) -> Option<f64> {
    let number: f64 = str::from_utf8(word.as_ref()).ok()?.parse().ok()?;
    number.is_finite().then_some(number)
}

/// The nearest whole number, if there is one in range.
pub fn rounded(number: f64) -> Option<u64> {
    Number::Real(number).rounded()
}

/// Converts seconds with up to nine decimals, without rounding.
pub fn seconds_as_ns(word: &[u8]) -> Option<u64> {
    let (seconds, decimals) = split_at(word, b'.').unwrap_or((word, b"0"));
    let scale = 10u64.pow(9u32.checked_sub(decimals.len().try_into().ok()?)?);
    let ns = whole(seconds)?.checked_mul(SECOND_NS)?;
    ns.checked_add(whole(decimals)? * scale)
}

pub fn since_epoch_ns(time: jiff::Timestamp) -> Option<u64> {
    time.as_nanosecond().try_into().ok()
}

/// Whether the line is a rule of dashes or equals signs.
pub fn is_rule(line: &[u8]) -> bool {
    line.iter().all(|byte| b"-= \t".contains(byte))
}

/// Whether the line looks like a shell's prompt, as in a saved session.
pub fn is_prompt(line: &[u8]) -> bool {
    let mut first_words = words(line).take(3);
    first_words.any(|word| word.ends_with(b"$") || word.ends_with(b"#"))
}
