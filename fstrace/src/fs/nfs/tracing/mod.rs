//! How to find and probe the kernel's NFS client.

mod probes;
mod sunrpc;

use std::path::Path;

use super::NFS;
use crate::trace::client::{Client, SoleServer};

pub static CLIENT: Client = Client {
    sole_server: Some(|options| server(options, has_parallel_layouts)),
    ..Client::new(NFS, &["nfs", "nfs4"], &probes::TABLE)
};

/// The value of a mount option. `name` ends in `=`.
pub fn option<'a>(options: &'a str, name: &str) -> Option<&'a str> {
    options.split(',').find_map(|it| it.strip_prefix(name))
}

fn server(options: &str, has_parallel_layouts: fn() -> bool) -> Option<SoleServer> {
    let may_be_parallel =
        option(options, "vers=").is_some_and(|it| it.starts_with("4.") && it != "4.0");
    Some(SoleServer {
        name: option(options, "addr=")?.into(),
        has_all_data: !(may_be_parallel && has_parallel_layouts()),
    })
}

/// The kernel loads one of these modules once a server offers pNFS, whose data is on other servers.
fn has_parallel_layouts() -> bool {
    let drivers = [
        "nfs_layout_nfsv41_files",
        "nfs_layout_flexfiles",
        "blocklayoutdriver",
    ];
    drivers
        .iter()
        .any(|it| Path::new("/sys/module").join(it).exists())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Op;

    #[test]
    fn a_blocked_call_waits_for_the_mounts_server_unless_another_may_hold_it() {
        let awaited = |version, op| {
            let options =
                format!("rw,vers={version},mountaddr=192.0.2.9,clientaddr=::1,addr=192.0.2.1");
            server(&options, || true)?.awaited_by(&Op::new(op))
        };
        assert_eq!(awaited("3", "read").as_deref(), Some("192.0.2.1"));
        assert_eq!(awaited("4.2", "mkdir").as_deref(), Some("192.0.2.1"));
        assert_eq!(awaited("4.2", "read"), None);
        assert_eq!(awaited("3", "lock"), None);
    }
}
