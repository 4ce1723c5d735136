//! How many of its tests each lab runs.

use anyhow::Result;

use super::suite::Share;
use crate::{
    lab::{Lab, Variant},
    setup::kernel::{
        KernelName::{self, Built, Debian},
        Series,
    },
};

/// The oldest kernel that sites run, and the only one without BTF for any module.
const EL8: &str = "el8.10";
/// It differs from 9.6 in the layout of its tracepoints, which the promises cover.
const EARLY_EL9: &str = "el9.3";
const EL9: &str = "el9.6";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coverage {
    Nothing,
    /// The tests of exact counts and of blocked calls.
    Promises,
    /// All tests of the lab's own file system.
    Own,
    All,
}

/// The kernels to test, with those of RHEL that are missing, so that they are skipped by name.
pub fn kernels() -> Result<Vec<KernelName>> {
    let mut kernels = KernelName::all()?;
    for expected in [EL8, EARLY_EL9, EL9].map(|name| Built(name.to_owned())) {
        if !kernels.contains(&expected) {
            kernels.push(expected);
        }
    }
    Ok(kernels)
}

impl Coverage {
    /// All of Ceph on one kernel, and the promises on an older and a newer one. The newest attaches
    /// too slowly in an emulator that shares its CPU.
    pub fn by_default(lab: &Lab) -> Self {
        match lab {
            Lab::Gluster | Lab::Ceph(Debian(Series::V6_1)) => Self::Own,
            Lab::Ceph(Debian(Series::V5_10 | Series::V6_12))
            | Lab::Lustre(Variant::Plain | Variant::Client) => Self::Promises,
            Lab::Ceph(Built(name)) if name == EL8 => Self::Promises,
            _ => Self::Nothing,
        }
    }

    pub fn in_full_run(lab: &Lab) -> Self {
        match (lab, lab.kernel()) {
            (_, Some(Debian(Series::Newest | Series::Arm64))) => Self::Promises,
            (_, Some(Built(name))) if name == EARLY_EL9 => Self::Promises,
            // Ceph's guests mount Gluster on these too.
            (Lab::GlusterGuest(_), Some(Debian(_))) => Self::Nothing,
            _ => Self::All,
        }
    }

    /// Each share gets a start of the lab to itself.
    pub fn shares(self, lab: &Lab) -> &'static [Share] {
        match self {
            Self::Nothing => &[],
            Self::Promises => &[Share::Promises],
            // Two of these labs would see each other's mounts.
            Self::Own | Self::All if *lab == Lab::Gluster => &[Share::All],
            Self::Own => &[Share::FirstHalf, Share::SecondHalf],
            Self::All => &[Share::FirstHalf, Share::SecondHalf, Share::OtherMounts],
        }
    }
}
