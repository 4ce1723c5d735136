//! Takes the model and the results of `analysis`, and shows them as text, JSON, CSV, a page or a
//! full screen. Views leave the figures to `analysis`, and escape users' text as their last step.

pub mod blocked;
mod calls;
pub mod counters;
pub mod csv;
pub mod diff;
pub mod doctor;
pub mod export;
mod facts;
pub mod gaps;
pub mod html;
pub mod iostat;
#[cfg(test)]
mod iostat_golden_tests;
pub mod json;
pub mod label;
mod native;
mod paragraph;
mod rows;
pub mod summary;
mod table;
pub mod top;
pub mod why;

pub use table::fit_to_terminal;
