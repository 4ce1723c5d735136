//! The mounts that are traced.

use serde::{Deserialize, Serialize};

use super::{FileSystem, Layer, Text};

/// Names a mount within one session.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct MountId(pub u32);

/// One superblock during its life.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub id: MountId,
    pub fs: FileSystem,
    /// Unknown for a mount that no process could see by the time it was found.
    pub path: Option<Text>,
    /// What was mounted, such as `192.0.2.1:6789:/`.
    pub source: Option<Text>,
    /// Bind mounts, and where other mount namespaces see it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<Text>,
    /// The mount's `target` in the native counters: a llite instance, or Ceph's `client.N`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instance: Option<Text>,
    /// The layer that views show unless another is asked for.
    pub top_layer: Layer,
}
