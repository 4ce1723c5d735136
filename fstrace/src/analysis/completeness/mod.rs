//! What is missing from the figures? Calls that were not traced or were lost, absent files, and
//! captures that do not fit each other.

pub mod counted_jobs;
pub mod coverage;
pub mod mismatch;
pub mod node_losses;
pub mod parts;
pub mod probe_states;
