//! Lustre's own job id for a process, worked out as its client does.

use std::fs;

/// The longest id that fits a request.
const ID_BYTES: usize = 31;

/// The client's `jobid_var` and `jobid_name`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobIdSettings {
    pub mode: Mode,
    pub format: Vec<u8>,
    pub release: Release,
    pub host: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mode {
    Disabled,
    NameAndUid,
    NodeLocal,
    /// Each session may have set an id, which nobody outside it can read.
    Session,
    Variable(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(u32, u32, u32);

/// The thread that makes a request.
pub struct Caller<'a> {
    pub comm: &'a [u8],
    pub tid: u32,
    pub fsuid: u32,
    pub fsgid: u32,
    /// The value of the variable that `jobid_var` names.
    pub variable: Lookup<'a>,
}

#[derive(Clone, Copy)]
pub enum Lookup<'a> {
    Set(&'a [u8]),
    Unset,
    Unknown,
}

#[derive(Debug, PartialEq, Eq)]
pub enum JobId {
    Known(Vec<u8>),
    None,
    Unknown,
}

impl JobIdSettings {
    /// Nothing where Lustre is not loaded.
    pub fn read() -> Option<Self> {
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
            "disable" | "" => Mode::Disabled,
            "procname_uid" => Mode::NameAndUid,
            "nodelocal" => Mode::NodeLocal,
            "session" => Mode::Session,
            name => Mode::Variable(name.to_owned()),
        };
        let mut numbers = version
            .split(|it: char| !it.is_ascii_digit())
            .filter_map(|it| it.parse().ok());
        let mut next = || numbers.next().unwrap_or(u32::MAX);
        Self {
            mode,
            format: format.to_vec(),
            release: Release(next(), next(), next()),
            host: host.to_vec(),
        }
    }

    pub fn job_id(&self, caller: &Caller) -> JobId {
        let format_wins = self.format.windows(2).any(|pair| pair == b"%j");
        let id = match (&self.mode, caller.variable) {
            (Mode::Disabled, _) => return JobId::None,
            (Mode::NameAndUid, _) => self.expand(b"%e.%u", caller, Lookup::Unset),
            (Mode::NodeLocal, _) => self.expand(&self.format, caller, Lookup::Unset),
            (Mode::Session, _) => None,
            (Mode::Variable(_), _) if self.is_reserved(caller.comm) => return JobId::None,
            (Mode::Variable(_), Lookup::Unknown) => None,
            (Mode::Variable(_), Lookup::Set(value)) if !format_wins => Some(value.to_vec()),
            (Mode::Variable(_), value) => self.expand(&self.format, caller, value),
        };
        match id {
            None => JobId::Unknown,
            Some(id) if id.is_empty() => JobId::None,
            Some(id) => JobId::Known(id[..id.len().min(ID_BYTES)].to_vec()),
        }
    }

    /// Lustre takes threads of these names for its own, or the kernel's.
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
        let later = later.iter().filter(|_| self.release >= Release(2, 15, 50));
        comm.is_empty()
            || always
                .iter()
                .chain(later)
                .any(|prefix| comm.starts_with(prefix.as_bytes()))
    }

    /// Nothing where releases that cannot be told apart would differ.
    fn expand(&self, mut format: &[u8], caller: &Caller, job: Lookup) -> Option<Vec<u8>> {
        let mut id = Vec::new();
        while let Some(&byte) = format.split_off_first() {
            if byte != b'%' {
                id.extend((!byte.is_ascii_whitespace()).then_some(byte));
                continue;
            }
            let mut width = usize::MAX;
            if let Some(rest) = format
                .strip_prefix(b".")
                .filter(|_| self.release >= Release(2, 16, 50))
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
                Some(b'H') if self.release < Release(2, 13, 50) => return None,
                Some(b'H') => self.host.split(|it| *it == b'.').next()?.to_vec(),
                Some(b'j') => {
                    let value = if let Lookup::Set(value) = job {
                        value
                    } else {
                        &[]
                    };
                    // `%j?%H` is the job, or else what the code after it gives.
                    if format.starts_with(b"?") && self.release >= Release(2, 15, 50) {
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

    fn id(version: &str, variable: &str, format: &str, comm: &str, value: Lookup) -> String {
        let settings = JobIdSettings::new(variable, format.as_bytes(), version, b"n1.example");
        let caller = Caller {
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
        let (set, unset) = (Lookup::Set(b"7712"), Lookup::Unset);
        for (variable, format, value, expected) in [
            ("disable", "%e.%u", set, "None"),
            ("procname_uid", "%j", set, "mkdir.2001"),
            ("nodelocal", "rack 7-%h", unset, "rack7-n1.example"),
            ("session", "%e.%u", unset, "Unknown"),
            ("SLURM_JOB_ID", "%e.%u", set, "7712"),
            ("SLURM_JOB_ID", "%e.%u", unset, "mkdir.2001"),
            ("SLURM_JOB_ID", "%e.%u", Lookup::Unknown, "Unknown"),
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
        let old = |version, format, comm| id(version, "JOB", format, comm, Lookup::Unset);
        assert_eq!(old("2.15.6", "%.3e", "mkdir"), "3e");
        assert_eq!(old("2.15.6", "%j?%H", "mkdir"), "?n1");
        assert_eq!(old("2.12.9", "%H", "mkdir"), "Unknown");
        assert_eq!(old("2.15.6", "%e", "irqtop"), "irqtop");
        assert_eq!(old("2.16.1", "%e", "irqtop"), "None");
    }
}
