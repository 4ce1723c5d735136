//! The ways to show what `analysis` found. None of them works anything out.

mod text;

pub use text::safe;
