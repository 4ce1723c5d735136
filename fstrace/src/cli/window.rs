//! The part of a capture that `--from` and `--to` choose.

use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use clap::error::ErrorKind;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, civil};

use super::duration;
use crate::analysis::Period;
use crate::model::Span;
use crate::units;

#[derive(Args, Clone, Debug, Default)]
pub struct WindowArgs {
    /// Start here: a time into the capture (90s), of day (14:05), or with a date (2026-03-01T14:05)
    #[arg(long, value_name = "WHEN", value_parser = WindowBound::parse)]
    from: Option<WindowBound>,
    /// End here, written as for --from
    #[arg(long, value_name = "WHEN", value_parser = WindowBound::parse)]
    to: Option<WindowBound>,
}

impl WindowArgs {
    pub fn is_set(&self) -> bool {
        self.from.is_some() || self.to.is_some()
    }

    /// The period that the flags choose, where the earliest capture starts at `start_ns`.
    pub fn resolve(&self, start_ns: u64, zone: &TimeZone) -> Result<Period> {
        let mut window = Period::ALWAYS;
        if let Some(from) = self.from {
            from.span_in(&mut window).start_ns = from.resolve(start_ns, zone)?;
        }
        if let Some(to) = self.to {
            to.span_in(&mut window).end_ns = to.resolve(start_ns, zone)?;
        }
        if window.span().length_ns() == 0 {
            bail!(clap::Error::raw(
                ErrorKind::ValueValidation,
                "--to must be later than --from\n"
            ));
        }
        Ok(window)
    }
}

/// A value of `--from` or `--to`.
#[derive(Clone, Copy, Debug)]
enum WindowBound {
    AfterStart(Duration),
    TimeOfDay(civil::Time),
    Local(civil::DateTime),
    Exact(Timestamp),
}

impl WindowBound {
    fn parse(text: &str) -> Result<Self, String> {
        let moment = if text.contains([':', '-']) {
            (text.parse().map(Self::Exact))
                .or_else(|_| text.parse().map(Self::Local))
                .or_else(|_| text.parse().map(Self::TimeOfDay))
                .or_else(|_| format!("0{text}").parse().map(Self::TimeOfDay))
                .ok()
        } else {
            duration::parse(text).map(Self::AfterStart).ok()
        };
        moment.ok_or_else(|| {
            "give a time into the capture such as 90s, a time of day such as 14:05:30, \
             or a date and time such as 2026-03-01T14:05 (local, unless it ends in Z or an offset)"
                .to_owned()
        })
    }

    /// The span of `window` that this bound limits: that of the steady clock or of the wall clock.
    fn span_in(self, window: &mut Period) -> &mut Span {
        match self {
            Self::AfterStart(_) => &mut window.steady,
            Self::TimeOfDay(_) | Self::Local(_) | Self::Exact(_) => &mut window.wall,
        }
    }

    fn resolve(self, start_ns: u64, zone: &TimeZone) -> Result<u64> {
        let start = units::timestamp(start_ns);
        let moment = match self {
            Self::AfterStart(offset) => start.checked_add(offset)?,
            Self::Exact(moment) => moment,
            Self::Local(moment) => zone.to_timestamp(moment)?,
            Self::TimeOfDay(time) => {
                // Up to an hour before the start is taken as rounding, and earlier as the next day.
                let earliest = zone.to_datetime(start.checked_sub(1.hour())?);
                let days = i64::from(time < earliest.time()).days();
                zone.to_timestamp(earliest.date().checked_add(days)?.to_datetime(time))?
            }
        };
        Ok(moment.as_nanosecond().clamp(0, u64::MAX.into()) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::example::{SECOND, START};

    #[test]
    fn moments_are_relative_local_or_exact() {
        // The capture starts at 23:00 on 31 December, local time.
        let zone = TimeZone::fixed(jiff::tz::offset(-1));
        for (text, seconds) in [
            ("90s", 90),
            ("2000", 2000),
            ("23:05", 300),
            ("22:59:30", -30),
            ("0:10", 4200),
            ("2025-12-31 23:01", 60),
            ("2026-01-01T00:01:00Z", 60),
        ] {
            let resolved = WindowBound::parse(text)
                .unwrap()
                .resolve(START, &zone)
                .unwrap();
            assert_eq!(
                resolved,
                START.saturating_add_signed(seconds * SECOND as i64),
                "{text}"
            );
        }
        assert!(
            WindowBound::parse("noon")
                .unwrap_err()
                .contains("such as 90s")
        );
    }
}
