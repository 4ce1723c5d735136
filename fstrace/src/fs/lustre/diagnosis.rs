//! What Lustre's names of targets and jobs mean, and what to do about its waits.

use compact_str::format_compact;

use super::requests;
use crate::fs::diagnosis::{DiagnosisRules, PeerGroup, Pseudonym, Throttle, WaitRemedy};
use crate::model::Text;

pub static DIAGNOSIS: DiagnosisRules = DiagnosisRules {
    protocols: &[&requests::REQUESTS],
    daemon: None,
    // `scratch-OST0001` names its file system and kind before four digits.
    peers: |target| PeerGroup::Named(target.get(..target.len().saturating_sub(4)).unwrap_or("")),
    redact_target,
    contended_waits: &[
        WaitRemedy {
            wait: "lock",
            waits_for: "locks",
            advice: "Look for other nodes that write the same files or directories.",
        },
        WaitRemedy {
            wait: "rpc_slot",
            waits_for: "a free slot for a metadata request",
            advice: "Look at the metadata server's load, and at max_mod_rpcs_in_flight.",
        },
    ],
    servers_count_jobs: true,
    // `1001.dd` is of job `1001`.
    is_id_of_job: |id, job| {
        id.strip_prefix(job)
            .is_some_and(|rest| rest.starts_with('.'))
    },
    is_lock_counter: |name| name.starts_with("ldlm_") || name.ends_with("lock"),
    file_system_of: |source| file_system_of(source).unwrap_or(source),
    throttle,
};

/// `scratch`, from `192.0.2.1@tcp:/scratch/sub`.
pub fn file_system_of(source: &str) -> Option<&str> {
    source.rsplit_once(":/")?.1.split('/').next()
}

/// A rule for the token bucket filter, which lets the job make a quarter of its requests.
fn throttle(job: &Throttle) -> Option<String> {
    // The rule is pasted into root's shell.
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "._-".contains(it);
    let id = Some(job.id).filter(|id| id.chars().all(is_plain))?;
    let service = match job.target.map_or(job.is_data, |it| it.contains("-OST")) {
        true => "ost.OSS.ost_io",
        false => "mds.MDS.mdt",
    };
    Some(format!(
        "To hold it back, run on that server: lctl set_param {service}.nrs_policies='tbf jobid' \
         {service}.nrs_tbf_rule='start noisy jobid={{{id}}} rate={}'",
        (job.calls_per_second / 4.0).clamp(1.0, 10_000.0) as u64
    ))
}

fn redact_target(target: &str, pseudonym: &mut Pseudonym) -> Option<Text> {
    // As `--target` may be given.
    if is_index(target) {
        return Some(target.into());
    }
    let parts: Vec<_> = target.split('-').collect();
    let at = parts.iter().position(|part| is_index(part));
    // Another file system's host or path may look like a device.
    let at = at.filter(|at| *at > 0 && !target.contains([':', '/']))?;
    let device = format_compact!("{}-{}", pseudonym("fs", &parts[..at].join("-")), parts[at]);
    // A client's device goes on with its kind and its mount's address.
    Some(match &parts[at + 1..] {
        [] => device,
        [kind @ ("osc" | "mdc"), rest @ ..] => {
            format_compact!("{device}-{kind}-{}", pseudonym("", &rest.join("-")))
        }
        rest => format_compact!("{device}-{}", pseudonym("", &rest.join("-"))),
    })
}

/// Such as `OST00a1`: always four digits, in lower case.
fn is_index(text: &str) -> bool {
    let index = text.strip_prefix("OST").or(text.strip_prefix("MDT"));
    index.is_some_and(|it| {
        it.len() == 4 && it.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
    })
}
