//! How to find and probe a Lustre client.

mod device;
mod job_id;
mod probes;
pub mod servers;

use super::LUSTRE;
use crate::trace::client::{Client, ServerMounts};

pub static CLIENT: Client = Client {
    magic: Some(0x0bd0_0bd0),
    server_mounts: Some(ServerMounts {
        types: &["lustre", "lustre_tgt"],
        option: "svname=",
        title: "a Lustre server's target",
    }),
    instance: Some(device::instance),
    server_lists: Some(&servers::LISTS),
    job_ids: Some(job_id::LustreJobIds::read),
    ..Client::new(LUSTRE, &["lustre"], &probes::TABLE)
};
