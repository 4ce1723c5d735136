//! Pure functions on the model: they need no kernel, file or clock.
//!
//! [`Selector`] and [`Folder`] are stages of a stream of records, and [`Reporter`] is its end.
//! A view that needs other sums builds them from a [`Catalog`], [`Groups`] and [`Tally`].

mod blocked;
mod catalog;
mod chosen_mounts;
mod coverage;
mod diff;
mod extract;
mod findings;
mod folder;
mod group;

mod iostat;
mod mismatch;
mod moment;
mod native;
mod node_losses;
mod overview;
mod parts;
mod period;
mod query;
mod redact;
mod report;
mod reporter;
mod screens;
mod selector;
mod series;
mod session;
mod slow;

mod tally;
#[cfg(test)]
mod tests;
mod timeline;
mod trends;
mod unlisted;
mod unmatched;

pub use blocked::{Blocked, Caller, alike};
pub use catalog::{Catalog, Origin};
pub use chosen_mounts::ChosenMounts;
pub use coverage::{NotTraced, Traced};
pub use diff::{Change, Diff, ENOUGH_CALLS};
pub use extract::Extract;
pub use findings::Finding;
pub use folder::{FIRST_STAND_IN, Folder, MergedRows, add_row, least_busy_processes};
pub use group::{By, Groups, Key, Line, Sort};
pub use iostat::{Iostat, IostatRow};
pub use mismatch::unmatched;
pub use moment::{Activity, Moment, Moments, activity};
pub use native::*;
pub use overview::Overview;
pub use period::{Period, SteadyClock};
pub use query::Query;
pub use redact::Redactor;
pub use report::{HostEvent, Report};
pub use reporter::Reporter;
pub use screens::*;
pub use selector::Selector;
pub use series::{Frame, Series};
pub use session::Capture;
pub use slow::{Slow, SlowPath};
// SHIM
pub use crate::model::Span;
pub use tally::{Figures, Tally};
pub use timeline::{Cell, JobKey, Lane, Timeline};
pub use trends::*;
pub use unlisted::{SlowCount, Unlisted};
pub use unmatched::Unmatched;
