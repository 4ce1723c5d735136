//! What do a session's records mean? Looks up their ids, dates them, and replays a capture.

pub mod catalog;
pub mod follower;
pub mod interval_sum;
pub mod merge;
pub mod period;
pub mod redaction;
pub mod replay;
