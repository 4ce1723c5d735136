//! Which records are wanted? Stages that take a stream of records and give a narrower one.

pub mod chosen_mounts;
pub mod extract;
pub mod process_limit;
pub mod redact;
pub mod selector;
pub mod unmatched;
