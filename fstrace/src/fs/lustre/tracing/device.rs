//! The names of a Lustre client's devices, such as `scratch-OST0001-osc-ffff9a0c41d35000`.

use crate::model::Text;

#[derive(Debug, PartialEq, Eq)]
pub struct LustreDevice<'a> {
    pub target: &'a str,
    /// The address of the superblock of the device's mount.
    pub superblock: u64,
}

impl<'a> LustreDevice<'a> {
    /// `None` for a server's own devices, whose names end in the server's name and not an address.
    pub fn parse(name: &'a str) -> Option<Self> {
        let to_ost = name.rsplit_once("-osc-");
        let (target, superblock) = to_ost.or_else(|| name.rsplit_once("-mdc-"))?;
        Some(Self {
            target,
            superblock: u64::from_str_radix(superblock, 16).ok()?,
        })
    }

    /// The name of the device's mount in llite's counters.
    pub fn instance(&self) -> String {
        let (file_system, _) = self.target.rsplit_once('-').unwrap_or((self.target, ""));
        format!("{file_system}-{:016x}", self.superblock)
    }
}

/// A mount's name in llite, such as `scratch-ffff9a0c41d35000`: the file system's name and the
/// superblock's address.
pub fn instance(superblock: u64, _backing_device: Option<&str>) -> Option<Text> {
    let suffix = format!("-{superblock:016x}");
    let names = std::fs::read_dir("/sys/fs/lustre/llite")
        .ok()?
        .flatten()
        .map(|entry| entry.file_name());
    names
        .filter_map(|name| name.into_string().ok())
        .find(|name| name.ends_with(&suffix))
        .map(Text::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clients_devices_are_targets() {
        let device = LustreDevice::parse("a-b-OST0001-osc-ff37153c18b31000").unwrap();
        let expected = LustreDevice {
            target: "a-b-OST0001",
            superblock: 0xff37_153c_18b3_1000,
        };
        assert_eq!(device, expected);
        assert_eq!(device.instance(), "a-b-ff37153c18b31000");
        assert_eq!(LustreDevice::parse("lustre-OST0001-osc-MDT0000"), None);
        assert_eq!(LustreDevice::parse("MGC0@lo"), None);
    }
}
