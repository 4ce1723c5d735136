//! Work on a server that is summed without saying whose it is.

use serde::{Deserialize, Serialize};

use super::{MountId, Text, grow, is_default};

/// The calls that gave one server work, or without a target a whole mount.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Load {
    pub mount: MountId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<Text>,
    pub count: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bytes: u64,
    pub total_ns: u64,
}

impl Load {
    pub fn server(&self) -> (MountId, Option<Text>) {
        (self.mount, self.target.clone())
    }

    /// Adds the calls of `other`, and takes on its server.
    pub fn merge(&mut self, other: &Self) {
        (self.mount, self.target) = other.server();
        grow(&mut self.count, other.count);
        grow(&mut self.bytes, other.bytes);
        grow(&mut self.total_ns, other.total_ns);
    }

    pub fn without(&self, part: &Self) -> Self {
        Self {
            count: self.count.saturating_sub(part.count),
            bytes: self.bytes.saturating_sub(part.bytes),
            total_ns: self.total_ns.saturating_sub(part.total_ns),
            ..self.clone()
        }
    }
}
