//! Takes the keys of a row and other small values, and gives labels, which are not yet escaped.

use crate::analysis::{By, Finding, GroupKey};
use crate::model::{Layer, Text, Unattributed};

pub fn layer(layer: Layer, fuse_daemon: Option<&str>) -> String {
    let daemon = fuse_daemon.map_or("a FUSE".to_owned(), |name| format!("the {name}"));
    let holds = match layer {
        Layer::Vfs => "Calls into the file system",
        Layer::Fop => &format!("Requests served by {daemon} daemon"),
        Layer::Rpc => "Requests to servers",
        Layer::Aio => "Asynchronous calls, until they complete",
        Layer::Wait => "Waits",
    };
    format!("{holds} (layer {layer})")
}

pub fn heading(by: By) -> &'static str {
    match by {
        By::Job => "JOB",
        By::Pid => "PID",
        By::Comm => "COMM",
        By::User => "USER",
        By::Op => "OP",
        By::Errno => "ERRNO",
        By::Mount => "MOUNT",
        By::Fs => "FS",
        By::Target => "TARGET",
        By::Host => "HOST",
        By::File => "FILE",
        By::Dir => "DIRECTORY",
    }
}

pub fn job(job: Option<&Text>, why: Option<Unattributed>) -> String {
    match (job, why) {
        (Some(job), _) => job,
        (None, Some(Unattributed::NoJob)) => "(no job)",
        (None, Some(Unattributed::Background)) => "(background)",
        (None, Some(Unattributed::Overflow)) => "(overflow)",
        (None, Some(Unattributed::Unknown) | None) => "(unknown)",
    }
    .to_owned()
}

/// The label of the part `by` of a row's key. Empty where there is nothing to tell.
pub fn part(key: &GroupKey, by: By) -> String {
    let known = |part: &Option<Option<Text>>| text(part.as_ref().and_then(Option::as_ref));
    let lacking = |otherwise: &str| match key.unattributed {
        Some(Unattributed::Background | Unattributed::Overflow) => job(None, key.unattributed),
        _ => otherwise.to_owned(),
    };
    let place = |part: &Option<Option<Text>>| match part {
        Some(Some(path)) => path.to_string(),
        _ => "(others)".to_owned(),
    };
    match by {
        By::Job => job(key.job.as_ref().and_then(Option::as_ref), key.unattributed),
        By::Pid => match key.pid.flatten() {
            Some(pid) => pid.to_string(),
            None => lacking("(several)"),
        },
        By::Comm => known(&key.comm),
        By::User => match (&key.user, key.uid.flatten()) {
            (Some(Some(name)), _) => name.to_string(),
            (_, Some(uid)) => uid.to_string(),
            _ => lacking("(unknown)"),
        },
        By::Op => text(key.op.as_ref()),
        By::Errno => known(&key.errno),
        By::Mount => known(&key.mount),
        By::Fs => text(key.fs.flatten()),
        By::Target => known(&key.target),
        By::Host => text(key.host.as_ref()),
        By::File => place(&key.file),
        By::Dir => place(&key.dir),
    }
}

/// The keys to show for `by`. A pid also gets its command, and its host if there are several.
pub fn shown(by: &[By], several_hosts: bool) -> Vec<By> {
    let mut shown = Vec::new();
    for &key in by {
        if key == By::Pid && several_hosts && !by.contains(&By::Host) {
            shown.push(By::Host);
        }
        shown.push(key);
        if key == By::Pid && !by.contains(&By::Comm) {
            shown.push(By::Comm);
        }
    }
    shown
}

pub fn finding(finding: &Finding) -> String {
    format!("{}: {}", finding.kind.name(), finding.text)
}

/// Joins the notes whose condition is true.
pub fn notes(notes: &[(bool, &str)]) -> String {
    let held = notes
        .iter()
        .filter_map(|(holds, note)| holds.then_some(*note));
    Vec::from_iter(held).join(", ")
}

pub fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
