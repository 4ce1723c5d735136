//! How to find and probe the kernel's CephFS client.

mod probes;
pub mod servers;

use super::CEPH;
use crate::trace::client::Client;

pub static CLIENT: Client = Client {
    instance: Some(servers::instance),
    server_lists: Some(&servers::LISTS),
    ..Client::new(CEPH, &["ceph"], &probes::TABLE)
};
