//! The names of a Lustre client's devices, such as `scratch-OST0001-osc-ffff9a0c41d35000`.

use fstrace_common::identity::mount;

#[derive(Debug, PartialEq, Eq)]
pub struct LustreDevice<'a> {
    pub target: &'a str,
    /// The address of its mount's superblock.
    pub superblock: u64,
    /// Whether the target is an OST.
    pub holds_data: bool,
}

impl<'a> LustreDevice<'a> {
    /// Nothing for a server's own devices, which end in its name instead.
    pub fn parse(name: &'a str) -> Option<Self> {
        let to_ost = name.rsplit_once("-osc-");
        let (target, superblock) = to_ost.or_else(|| name.rsplit_once("-mdc-"))?;
        Some(Self {
            target,
            superblock: u64::from_str_radix(superblock, 16).ok()?,
            holds_data: to_ost.is_some(),
        })
    }

    /// The name of its mount in llite's counters.
    pub fn instance(&self) -> String {
        let (file_system, _) = self.target.rsplit_once('-').unwrap_or((self.target, ""));
        format!("{file_system}-{:016x}", self.superblock)
    }
}

/// What the probes put for the mount of a request by a device of the `superblock` at this address.
pub fn stand_in(superblock: u64) -> u32 {
    let digits = format!("{superblock:016x}");
    mount::of_lustre_device(bytemuck::pod_read_unaligned(digits.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbouring_superblocks_have_different_stand_ins() {
        let addresses = (0..1000).map(|index| 0xffff_9a0c_41d3_5000 + 2048 * index);
        let all: std::collections::HashSet<_> = addresses.map(stand_in).collect();
        assert_eq!(all.len(), 1000);
        assert!(all.iter().all(|id| mount::fs(*id) == mount::LUSTRE));
    }

    #[test]
    fn only_a_clients_devices_are_targets() {
        let device = LustreDevice::parse("a-b-OST0001-osc-ff37153c18b31000").unwrap();
        let expected = LustreDevice {
            target: "a-b-OST0001",
            superblock: 0xff37_153c_18b3_1000,
            holds_data: true,
        };
        assert_eq!(device, expected);
        assert_eq!(device.instance(), "a-b-ff37153c18b31000");
        assert_eq!(LustreDevice::parse("lustre-OST0001-osc-MDT0000"), None);
        assert_eq!(LustreDevice::parse("MGC0@lo"), None);
    }
}
