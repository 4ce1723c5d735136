//! All that is known of FUSE, whichever daemon serves a mount.

pub mod requests;
pub mod tracing;
