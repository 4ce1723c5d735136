//! Pure functions on the model: they need no kernel, file or clock.

mod filter;
mod folder;
mod selector;

pub use filter::{Choice, Filter};
pub use folder::Folder;
pub use selector::Selector;
