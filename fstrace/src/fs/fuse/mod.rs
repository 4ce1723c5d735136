//! What every FUSE file system shares: the names of requests, and how to probe a daemon.

pub mod requests;
pub mod tracing;
