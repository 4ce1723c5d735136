//! The ways to show what `analysis` found. None of them works anything out.

pub mod blocked;
pub mod calls;
pub mod counters;
pub mod csv;
pub mod diff;
pub mod doctor;
pub mod gaps;
mod grid;
pub mod html;
pub mod iostat;
#[cfg(test)]
mod iostat_golden_tests;
pub mod json;
pub mod label;
mod native;
mod rows;
pub mod summary;
pub mod table;
pub mod top;
