//! What `doctor --check` found: the counts of known calls, layer by layer.

use serde::Serialize;

use super::{FileSystem, Layer, MountId, Text};

#[derive(Clone, Debug, Serialize)]
pub struct MountCheck {
    /// The folder under which the calls were made.
    pub path: Text,
    pub mount: MountId,
    pub fs: FileSystem,
    /// Some layer is confirmed, and none has a mismatch.
    pub passed: bool,
    pub layers: Vec<LayerCheck>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LayerCheck {
    pub layer: Layer,
    pub verdict: LayerVerdict,
    /// Why the layer is not traced.
    pub reason: Option<String>,
    pub counts: Vec<CountCheck>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LayerVerdict {
    Confirmed,
    Mismatch,
    NotTraced,
}

#[derive(Clone, Debug, Serialize)]
pub struct CountCheck {
    pub op: &'static str,
    pub expected: u64,
    pub counted: u64,
    /// Only for reads and writes, as is `counted_bytes`.
    pub expected_bytes: Option<u64>,
    pub counted_bytes: Option<u64>,
    /// More than is expected is right too.
    pub at_least: bool,
    pub matches: bool,
}
