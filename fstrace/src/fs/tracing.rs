//! Gathers each traced file system's [`Client`] into the table that the tracer is handed.

use std::sync::LazyLock;

use fstrace_common::identity::mount::KINDS;

pub use crate::trace::client::Client;
use crate::trace::client::{ClientRef, Clients};

const _: () = assert!(
    super::ALL.len() <= KINDS as usize,
    "a mount's id has no room for more kinds"
);

pub fn clients() -> Clients {
    static TABLE: LazyLock<Vec<ClientRef>> =
        LazyLock::new(|| ClientRef::table(super::ALL.iter().filter_map(|it| it.client)));
    &TABLE
}

#[cfg(test)]
pub fn client(fs: crate::model::FileSystem) -> ClientRef {
    *clients().iter().find(|it| it.fs == fs).unwrap()
}
