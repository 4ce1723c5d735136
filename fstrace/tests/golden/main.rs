//! Runs the binary on the fixtures, and compares its output, messages and exit status with the files
//! in `recorded/`. The unit tests named `golden_tests` do the same for the metrics and for `iostat`.
//!
//! These files are the test of the project's two promises: scripts keep working, and captures made by
//! a release still open. So update them only for an addition (a new flag, field, column at the end or
//! metric) or for the correction of a wrong figure or message, and name it in the commit. Nothing may
//! be removed or renamed, or change its meaning. The fixtures that they read never change.
//!
//! ```text
//! cargo test -p fstrace --test golden
//! FSTRACE_BIN=/usr/bin/fstrace cargo test -p fstrace --test golden       # another build
//! INSTA_UPDATE=always cargo test -p fstrace --test golden                # then read `git diff`
//! ```

mod files;
mod flags;
#[path = "../page/mod.rs"]
mod page;
mod report;
mod stats;
mod transcript;
