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

const HOUR_NS: u64 = 3_600_000_000_000;

#[derive(Args, Clone, Debug, Default)]
pub struct WindowArgs {
    /// Start here: 14:05, "yesterday 14:05", "2h ago", 2026-03-01T14:05, or 90s into the capture
    #[arg(long, value_name = "WHEN", value_parser = WindowBound::parse)]
    from: Option<WindowBound>,
    /// End here, written as for --from
    #[arg(long, value_name = "WHEN", value_parser = WindowBound::parse)]
    to: Option<WindowBound>,
}

/// What a time that is given only in part is measured from.
#[derive(Clone, Copy)]
pub struct TimeAnchor {
    /// For `90s`.
    start_ns: u64,
    /// A time of day means the first such time from here on.
    day_ns: u64,
    now_ns: u64,
    is_of_history: bool,
}

impl TimeAnchor {
    /// A time of day up to an hour before the start is taken as rounding, and earlier as the next day.
    pub fn of_captures(start_ns: u64) -> Self {
        Self {
            start_ns,
            day_ns: start_ns.saturating_sub(HOUR_NS),
            now_ns: units::wall_ns(),
            is_of_history: false,
        }
    }

    /// In a history of many days, a time of day means the last one.
    pub fn of_history(span: Span) -> Self {
        Self {
            day_ns: span.end_ns.saturating_sub(24 * HOUR_NS),
            is_of_history: true,
            ..Self::of_captures(span.start_ns)
        }
    }

    /// A time of day then means the one that is nearest to `time_ns`.
    pub fn around(self, time_ns: u64) -> Self {
        let day_ns = time_ns.saturating_sub(12 * HOUR_NS);
        Self { day_ns, ..self }
    }
}

impl WindowArgs {
    pub fn is_set(&self) -> bool {
        self.from.is_some() || self.to.is_some()
    }

    /// For a command that traces this node.
    pub fn refuse_without_capture(&self) -> Result<(), clap::Error> {
        let mistake = "--from and --to choose a part of a capture; name one\n";
        match self.is_set() {
            true => Err(clap::Error::raw(
                ErrorKind::MissingRequiredArgument,
                mistake,
            )),
            false => Ok(()),
        }
    }

    /// The period that the flags choose.
    pub fn resolve(&self, mut anchor: TimeAnchor, zone: &TimeZone) -> Result<Period> {
        let mut window = Period::ALWAYS;
        if let Some(from) = self.from {
            let start_ns = from.resolve(anchor, zone)?;
            from.span_in(&mut window, anchor).start_ns = start_ns;
            let names_day = !matches!(from, WindowBound::AfterStart(_) | WindowBound::TimeOfDay(_));
            if names_day || anchor.is_of_history {
                anchor.day_ns = start_ns;
            }
        }
        if let Some(to) = self.to {
            to.span_in(&mut window, anchor).end_ns = to.resolve(anchor, zone)?;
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
pub enum WindowBound {
    AfterStart(Duration),
    Ago(Duration),
    TimeOfDay(civil::Time),
    OnDay(NamedDay, civil::Time),
    Local(civil::DateTime),
    Exact(Timestamp),
}

#[derive(Clone, Copy, Debug)]
pub enum NamedDay {
    DaysAgo(u8),
    /// The last such day, which may be today.
    Last(civil::Weekday),
}

impl NamedDay {
    fn parse(word: &str) -> Option<Self> {
        let weekday = |format| jiff::fmt::strtime::parse(format, word).ok()?.weekday();
        match word {
            "today" => Some(Self::DaysAgo(0)),
            "yesterday" => Some(Self::DaysAgo(1)),
            _ => weekday("%A").or(weekday("%a")).map(Self::Last),
        }
    }

    fn date(self, today: civil::Date) -> Result<civil::Date> {
        let days = match self {
            Self::DaysAgo(days) => days.into(),
            Self::Last(weekday) => i64::from(today.weekday().since(weekday)),
        };
        Ok(today.checked_sub(days.days())?)
    }
}

fn time_of_day(text: &str) -> Option<civil::Time> {
    (text.parse().or_else(|_| format!("0{text}").parse())).ok()
}

impl WindowBound {
    pub fn parse(text: &str) -> Result<Self, String> {
        let lower = text.to_lowercase();
        let words = Vec::from_iter(lower.split_whitespace().filter(|word| *word != "at"));
        let moment = match words[..] {
            ["now"] => Some(Self::Ago(Duration::ZERO)),
            [.., "ago"] => {
                (duration::parse(&words[..words.len() - 1].join(" ")).ok()).map(Self::Ago)
            }
            [day] if let Some(day) = NamedDay::parse(day) => {
                Some(Self::OnDay(day, civil::Time::MIN))
            }
            [day, time] | [time, day] if let Some(day) = NamedDay::parse(day) => {
                time_of_day(time).map(|time| Self::OnDay(day, time))
            }
            _ if text.contains([':', '-']) => (text.parse().map(Self::Exact).ok())
                .or_else(|| text.parse().map(Self::Local).ok())
                .or_else(|| time_of_day(text).map(Self::TimeOfDay)),
            _ => duration::parse(text).map(Self::AfterStart).ok(),
        };
        moment.ok_or_else(|| {
            "give a time into the capture such as 90s, a time of day such as 14:05:30, words such as \
             \"yesterday 14:05\", \"monday 9:00\" or \"2h ago\", or a date and time such as \
             2026-03-01T14:05 (local, unless it ends in Z or an offset)"
                .to_owned()
        })
    }

    /// The span of `window` that this bound limits. A history has only the wall clock.
    fn span_in(self, window: &mut Period, anchor: TimeAnchor) -> &mut Span {
        match self {
            Self::AfterStart(_) if !anchor.is_of_history => &mut window.steady,
            _ => &mut window.wall,
        }
    }

    pub fn resolve(self, anchor: TimeAnchor, zone: &TimeZone) -> Result<u64> {
        let now = units::timestamp(anchor.now_ns);
        let moment = match self {
            Self::AfterStart(offset) => units::timestamp(anchor.start_ns).checked_add(offset)?,
            Self::Ago(age) => now.checked_sub(age)?,
            Self::Exact(moment) => moment,
            Self::Local(moment) => zone.to_timestamp(moment)?,
            Self::OnDay(day, time) => {
                zone.to_timestamp(day.date(zone.to_datetime(now).date())?.to_datetime(time))?
            }
            Self::TimeOfDay(time) => {
                let earliest = zone.to_datetime(units::timestamp(anchor.day_ns));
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

    const DAY: i64 = 86_400;

    /// [`START`] is 23:00 on Wednesday, 31 December, in this zone.
    fn zone() -> TimeZone {
        TimeZone::fixed(jiff::tz::offset(-1))
    }

    fn after_start(seconds: i64) -> u64 {
        START.saturating_add_signed(seconds * SECOND as i64)
    }

    #[test]
    fn moments_are_relative_local_exact_or_in_words() {
        let anchor = TimeAnchor {
            now_ns: START,
            ..TimeAnchor::of_captures(START)
        };
        for (text, seconds) in [
            ("90s", 90),
            ("2000", 2000),
            ("23:05", 300),
            ("22:59:30", -30),
            ("0:10", 4200),
            ("2025-12-31 23:01", 60),
            ("2026-01-01T00:01:00Z", 60),
            ("now", 0),
            ("2h ago", -7200),
            ("10 minutes ago", -600),
            ("today", -23 * 3600),
            ("yesterday 23:05", 300 - DAY),
            ("Yesterday at 9:00", -14 * 3600 - DAY),
            ("23:05 yesterday", 300 - DAY),
            ("wednesday 23:00", 0),
            ("Thu 23:00", -6 * DAY),
        ] {
            let resolved = WindowBound::parse(text).unwrap().resolve(anchor, &zone());
            assert_eq!(resolved.unwrap(), after_start(seconds), "{text}");
        }
        for text in ["noon", "ago", "yesterday noon", "monday tuesday"] {
            assert!(
                WindowBound::parse(text)
                    .unwrap_err()
                    .contains("such as 90s"),
                "{text}"
            );
        }
    }

    #[test]
    fn in_a_history_a_time_of_day_is_the_last_and_the_end_follows_the_start() {
        let anchor = TimeAnchor {
            now_ns: START,
            ..TimeAnchor::of_history(Span {
                start_ns: after_start(-14 * DAY),
                end_ns: START,
            })
        };
        for (from, to, start, end) in [
            ("22:00", "22:10", -3600, -3000),
            ("22:50", "23:10", -600, 600),
            ("23:10", "23:20", 600 - DAY, 1200 - DAY),
            ("monday 23:50", "0:10", 3000 - 2 * DAY, 4200 - 2 * DAY),
        ] {
            let [from, to] = [from, to].map(|it| WindowBound::parse(it).ok());
            let window = WindowArgs { from, to }
                .resolve(anchor, &zone())
                .unwrap()
                .wall;
            assert_eq!(
                (window.start_ns, window.end_ns),
                (after_start(start), after_start(end))
            );
        }
    }
}
