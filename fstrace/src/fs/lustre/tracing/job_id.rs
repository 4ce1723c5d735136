//! Takes a calling thread and the client's settings, and gives the job id that Lustre puts into
//! that thread's requests.

use std::fs;

use crate::trace::identity::client_job::{CallingThread, JobId, JobIdRule, JobVariable};

/// The longest id that fits a request.
const ID_BYTES: usize = 31;

/// The client's `jobid_var` and `jobid_name`.
#[derive(Clone, Debug, PartialEq, Eq)]
struct JobIdSettings {
    mode: JobIdMode,
    format: Vec<u8>,
    release: LustreRelease,
    host: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum JobIdMode {
    Disabled,
    NameAndUid,
    NodeLocal,
    /// Each session may have set an id, which nobody outside it can read.
    Session,
    Variable(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct LustreRelease(u32, u32, u32);

/// The settings as last read, or `None` while Lustre is not loaded.
pub struct LustreJobIds(Option<JobIdSettings>);

impl LustreJobIds {
    pub fn read() -> Box<dyn JobIdRule> {
        Box::new(Self(JobIdSettings::read()))
    }
}

impl JobIdRule for LustreJobIds {
    fn refresh(&mut self) -> Option<&'static str> {
        let before = std::mem::replace(&mut self.0, JobIdSettings::read());
        (before? != *self.0.as_ref()?).then_some(
            "Lustre's job id settings changed; processes that were seen before keep their old id",
        )
    }

    fn variable(&self) -> Option<&str> {
        match &self.0.as_ref()?.mode {
            JobIdMode::Variable(name) => Some(name),
            _ => None,
        }
    }

    fn job_id(&self, caller: &CallingThread) -> JobId {
        self.0.as_ref().map_or(JobId::None, |it| it.job_id(caller))
    }
}

impl JobIdSettings {
    /// `None` if Lustre is not loaded.
    fn read() -> Option<Self> {
        let setting = |path| Some(fs::read(path).ok()?.trim_ascii_end().to_vec());
        let variable = setting("/sys/fs/lustre/jobid_var")?;
        let version = setting("/sys/fs/lustre/version").unwrap_or_default();
        Some(Self::new(
            &String::from_utf8_lossy(&variable),
            &setting("/sys/fs/lustre/jobid_name")?,
            &String::from_utf8_lossy(&version),
            &setting("/proc/sys/kernel/hostname").unwrap_or_default(),
        ))
    }

    fn new(variable: &str, format: &[u8], version: &str, host: &[u8]) -> Self {
        let mode = match variable {
            "disable" | "" => JobIdMode::Disabled,
            "procname_uid" => JobIdMode::NameAndUid,
            "nodelocal" => JobIdMode::NodeLocal,
            "session" => JobIdMode::Session,
            name => JobIdMode::Variable(name.to_owned()),
        };
        let mut numbers = version
            .split(|it: char| !it.is_ascii_digit())
            .filter_map(|it| it.parse().ok());
        let mut next = || numbers.next().unwrap_or(u32::MAX);
        Self {
            mode,
            format: format.to_vec(),
            release: LustreRelease(next(), next(), next()),
            host: host.to_vec(),
        }
    }

    fn job_id(&self, caller: &CallingThread) -> JobId {
        let format_wins = self.format.windows(2).any(|pair| pair == b"%j");
        let id = match (&self.mode, caller.variable) {
            (JobIdMode::Disabled, _) => return JobId::None,
            (JobIdMode::NameAndUid, _) => self.expand(b"%e.%u", caller, JobVariable::Unset),
            (JobIdMode::NodeLocal, _) => self.expand(&self.format, caller, JobVariable::Unset),
            (JobIdMode::Session, _) => None,
            (JobIdMode::Variable(_), _) if self.is_reserved(caller.comm) => return JobId::None,
            (JobIdMode::Variable(_), JobVariable::Unknown) => None,
            (JobIdMode::Variable(_), JobVariable::Set(value)) if !format_wins => {
                Some(value.to_vec())
            }
            (JobIdMode::Variable(_), value) => self.expand(&self.format, caller, value),
        };
        match id {
            None => JobId::Unknown,
            Some(id) if id.is_empty() => JobId::None,
            Some(id) => JobId::Known(id[..id.len().min(ID_BYTES)].to_vec()),
        }
    }

    /// Lustre reads no job variable for threads of these names: it takes them for its own or the
    /// kernel's.
    fn is_reserved(&self, comm: &[u8]) -> bool {
        let always = ["ll_ping", "ptlrpc", "ldlm", "ll_sa"];
        let later = [
            "kworker",
            "kswapd",
            "writeback",
            "irq",
            "ksoftirq",
            "ll_ucp",
        ];
        let later = later
            .iter()
            .filter(|_| self.release >= LustreRelease(2, 15, 50));
        comm.is_empty()
            || always
                .iter()
                .chain(later)
                .any(|prefix| comm.starts_with(prefix.as_bytes()))
    }

    /// Expands the `%` codes of `format`. `None` if the result differs between builds that have the
    /// same version number.
    fn expand(
        &self,
        mut format: &[u8],
        caller: &CallingThread,
        job: JobVariable,
    ) -> Option<Vec<u8>> {
        let mut id = Vec::new();
        while let Some(&byte) = format.split_off_first() {
            if byte != b'%' {
                id.extend((!byte.is_ascii_whitespace()).then_some(byte));
                continue;
            }
            let mut width = usize::MAX;
            if let Some(rest) = format
                .strip_prefix(b".")
                .filter(|_| self.release >= LustreRelease(2, 16, 50))
            {
                let digits;
                (digits, format) =
                    rest.split_at(rest.iter().take_while(|it| it.is_ascii_digit()).count());
                let number = str::from_utf8(digits).ok().and_then(|it| it.parse().ok());
                width = number.filter(|width| *width > 0).unwrap_or(width);
            }
            let number = |number: u32| number.to_string().into_bytes();
            let part = match format.split_off_first() {
                Some(b'e') => caller.comm.to_vec(),
                Some(b'g') => number(caller.fsgid),
                Some(b'p') => number(caller.tid),
                Some(b'u') => number(caller.fsuid),
                Some(b'h') => self.host.clone(),
                // Some builds of 2.12 and 2.13 have this code and some do not.
                Some(b'H') if self.release < LustreRelease(2, 13, 50) => return None,
                Some(b'H') => self.host.split(|it| *it == b'.').next()?.to_vec(),
                Some(b'j') => {
                    let value = if let JobVariable::Set(value) = job {
                        value
                    } else {
                        &[]
                    };
                    // `%j?%H` is the job, or else what the code after it gives.
                    if format.starts_with(b"?") && self.release >= LustreRelease(2, 15, 50) {
                        format = format
                            .get(if value.is_empty() { 1 } else { 3 }..)
                            .unwrap_or_default();
                    }
                    value.to_vec()
                }
                _ => Vec::new(),
            };
            id.extend(part.into_iter().take(width));
        }
        Some(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(version: &str, variable: &str, format: &str, comm: &str, value: JobVariable) -> String {
        let settings = JobIdSettings::new(variable, format.as_bytes(), version, b"n1.example");
        let caller = CallingThread {
            comm: comm.as_bytes(),
            tid: 307,
            fsuid: 2001,
            fsgid: 50,
            variable: value,
        };
        match settings.job_id(&caller) {
            JobId::Known(id) => String::from_utf8(id).unwrap(),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn every_mode_and_code_gives_the_clients_id() {
        let (set, unset) = (JobVariable::Set(b"7712"), JobVariable::Unset);
        for (variable, format, value, expected) in [
            ("disable", "%e.%u", set, "None"),
            ("procname_uid", "%j", set, "mkdir.2001"),
            ("nodelocal", "rack 7-%h", unset, "rack7-n1.example"),
            ("session", "%e.%u", unset, "Unknown"),
            ("SLURM_JOB_ID", "%e.%u", set, "7712"),
            ("SLURM_JOB_ID", "%e.%u", unset, "mkdir.2001"),
            ("SLURM_JOB_ID", "%e.%u", JobVariable::Unknown, "Unknown"),
            ("SLURM_JOB_ID", "%j.%e", set, "7712.mkdir"),
            ("SLURM_JOB_ID", "%j.%e", unset, ".mkdir"),
            ("SLURM_JOB_ID", "%.2j", set, "7712"),
            ("SLURM_JOB_ID", "%j:%.2j:%.3e", set, "7712:77:mkd"),
            (
                "SLURM_JOB_ID",
                "%j:%u:%g:%p:%H%z%",
                set,
                "7712:2001:50:307:n1",
            ),
            ("SLURM_JOB_ID", "%j?%H.%u", set, "7712.2001"),
            ("SLURM_JOB_ID", "%j?%H.%u", unset, "n1.2001"),
            (
                "SLURM_JOB_ID",
                "%j-%h-%h-%h",
                set,
                "7712-n1.example-n1.example-n1.e",
            ),
            ("SLURM_JOB_ID", "%j", unset, "None"),
        ] {
            assert_eq!(
                id("2.17.57", variable, format, "mkdir", value),
                expected,
                "{variable} {format}"
            );
        }
    }

    #[test]
    fn older_releases_lack_the_newer_codes() {
        let old = |version, format, comm| id(version, "JOB", format, comm, JobVariable::Unset);
        assert_eq!(old("2.15.6", "%.3e", "mkdir"), "3e");
        assert_eq!(old("2.15.6", "%j?%H", "mkdir"), "?n1");
        assert_eq!(old("2.12.9", "%H", "mkdir"), "Unknown");
        assert_eq!(old("2.15.6", "%e", "irqtop"), "irqtop");
        assert_eq!(old("2.16.1", "%e", "irqtop"), "None");
    }
}
