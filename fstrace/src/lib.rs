//! fstrace times every file operation of Lustre, CephFS and GlusterFS clients, by process and job.
//!
//! Its interface is the command line and the formats in `docs/`; this library only runs it.

mod cli;
mod model;

pub use cli::run;
