//! Pure functions of the model, in a folder for each question. They need no kernel, file or clock.
//!
//! A [`Replay`] yields records, the stages in `selection` narrow them, and a [`Reporter`] sums them.

mod calls;
mod completeness;
mod contention;
mod findings;
mod native;
mod over_time;
mod report;
mod screens;
mod selection;
mod stream;
#[cfg(test)]
mod tests;
mod totals;
mod trends;
mod usage;
mod why;

pub use calls::blocked::{Blocked, Caller, alike};
pub use calls::slow::{Slow, SlowPath};
pub use calls::unlisted::{SlowCount, UnlistedSlowCalls};
pub use completeness::coverage::{NotTraced, Traced};
pub use completeness::mismatch::unmatched;
pub use completeness::probe_states::ProbeStates;
pub use contention::load_of;
pub use findings::{Finding, FindingKind, REAL_ERRORS, SlowdownFacts};
pub use native::*;
pub use over_time::activity::{Activity, activity};
pub use over_time::interval_report::{IntervalReport, IntervalReporter};
pub use over_time::iostat::{Iostat, IostatRow};
pub use over_time::long_calls::{LongCall, LongCalls};
pub use over_time::overview::Overview;
pub use over_time::rates::{Rates, job_rates};
pub use over_time::series::{RowSeries, SeriesFrame};
pub use over_time::timeline::{Lane, LaneName, Timeline, TimelineCell};
pub use report::capture_log::{CaptureSummary, fuse_daemon};
pub use report::diff::{Diff, DiffRow, ENOUGH_CALLS};
pub use report::reporter::Reporter;
pub use report::{HostEvent, Report};
pub use screens::*;
pub use selection::chosen_mounts::ChosenMounts;
pub use selection::extract::Extract;
pub use selection::process_limit::{
    FIRST_STAND_IN, MergedRows, ProcessLimiter, least_busy_processes,
};
pub use selection::redact::Redactor;
pub use selection::selector::Selector;
pub use selection::unmatched::Unmatched;
pub use stream::catalog::{Catalog, Origin};
pub use stream::follower::Follower;
pub use stream::interval_sum::IntervalSum;
pub use stream::merge::MergedCaptures;
pub use stream::period::{Period, SteadyClock};
pub use stream::redaction::Redaction;
pub use stream::replay::{Replay, SharedRedactor};
pub use totals::group::{By, GroupKey, Groups, ReportRow, Sort};
pub use totals::query::Query;
pub use totals::tally::{Figures, Tally};
pub use trends::*;
pub use usage::{Spread, Workload};
pub use why::{Cause, CostlyFile, Explanation, IoVerdict};
