//! When did it happen? Takes intervals, and gives figures for each stretch of time.

pub mod activity;
pub mod interval_report;
pub mod iostat;
pub mod long_calls;
pub mod overview;
pub mod rates;
pub mod series;
pub mod timeline;
