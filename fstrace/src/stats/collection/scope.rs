//! How far a subject's name reaches, which tells what it means to meet that name twice.

use crate::counters::input::Input;
use crate::counters::source;
use crate::model::Subject;

/// Lustre's services, which have the same names on every server.
const SERVICES: [&str; 4] = ["lustre.ost", "lustre.mds", "lustre.ldlm", "lustre.mgs"];
/// A client names these after an address in its own memory, which another may use too.
const CLIENT_DEVICES: [&str; 6] = [
    source::LLITE,
    "lustre.osc",
    "lustre.mdc",
    "lustre.read_ahead_stats",
    "lustre.import",
    "lustre.mgc",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// One thing has the name, so twice is two readings.
    Cluster,
    /// Each node has one of the name, and the node is not known.
    Node,
    /// The name leaves open what is counted, so twice is two things.
    Unnamed,
}

impl Scope {
    pub fn of(subject: &Subject, input: &Input) -> Self {
        let source = subject.source.as_str();
        let is_node_wide = [source::SETTINGS, source::LNET].contains(&source);
        let is_on_each_node = match subject.target.as_deref() {
            // The text of `volume top` does not say which calls it lists.
            _ if source == source::GLUSTER_TOP => return Self::Unnamed,
            // `lctl get_param -b` puts a star for each target's number.
            Some(target) if target.contains('*') => return Self::Unnamed,
            None if !is_node_wide => return Self::Unnamed,
            None => true,
            Some(_) => {
                SERVICES.contains(&source)
                    || [source::GLUSTER_DUMP, source::GLUSTER_META].contains(&source)
                    || (CLIENT_DEVICES.contains(&source) && input.is_named_like_host())
            }
        };
        match is_on_each_node && subject.host.is_none() {
            true => Self::Node,
            false => Self::Cluster,
        }
    }
}
