//! What the names of Ceph's daemons mean, and what to do about its waits.

use compact_str::format_compact;

use super::requests;
use crate::fs::diagnosis::{DiagnosisRules, PeerGroup, Pseudonym, WaitRemedy};
use crate::model::Text;

pub static DIAGNOSIS: DiagnosisRules = DiagnosisRules {
    protocols: &[&requests::MDS, &requests::OSD],
    peers: |target| PeerGroup::OnMount(target.split_once('.').map_or(target, |(kind, _)| kind)),
    redact_target,
    contended_waits: &[WaitRemedy {
        wait: "caps",
        waits_for: "capabilities",
        advice: "Look for other clients that use the same files.",
    }],
    ..DiagnosisRules::DEFAULT
};

fn redact_target(target: &str, pseudonym: &mut Pseudonym) -> Option<Text> {
    let (kind @ ("osd" | "mds" | "client"), id) = target.split_once('.')? else {
        return None;
    };
    // Ceph's numbers are decimal. Anything else, such as `db01`, is a name that a site chose.
    let is_number = id
        .parse::<u64>()
        .is_ok_and(|number| number.to_string() == id);
    Some(match is_number {
        true => target.into(),
        false => format_compact!("{kind}.{}", pseudonym("target", target)),
    })
}
