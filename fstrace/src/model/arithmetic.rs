//! Sums and ratios of counts that cannot panic, whatever numbers a capture holds.

/// Adds without overflow, which a damaged capture could cause.
pub fn grow(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}

/// Saturates at `u64::MAX`, as [`grow`] does.
pub fn sum(amounts: impl IntoIterator<Item = u64>) -> u64 {
    amounts.into_iter().fold(0, u64::saturating_add)
}

/// `part` as a fraction of `whole`, or 0 if `whole` is 0.
pub fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 {
        0.0
    } else {
        part as f64 / whole as f64
    }
}

/// Gives `None` if no time has passed.
pub fn per_second(count: u64, duration_ns: u64) -> Option<f64> {
    (duration_ns > 0).then(|| count as f64 * 1e9 / duration_ns as f64)
}
