//! The names of the files that the service keeps. They tell enough to choose among the files without
//! opening any.

use std::fmt::{self, Write};
use std::path::Path;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::model::{Header, Span};
use crate::units;

/// Within the folder of `--keep`.
pub const HISTORY_FOLDER: &str = "history";
const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";

/// Users' text as a part of a file's name that is harmless in a path and in a shell.
pub fn name_part(text: &str) -> String {
    const LONGEST: usize = 100;
    let mut name = String::new();
    for byte in text.bytes() {
        let is_inner = b".-".contains(&byte) && !name.is_empty();
        match byte {
            _ if name.len() >= LONGEST => break,
            _ if byte.is_ascii_alphanumeric() || byte == b'_' || is_inner => name.push(byte.into()),
            _ => _ = write!(name, "%{byte:02X}"),
        }
    }
    name
}

fn time_part(time_ns: u64) -> impl fmt::Display {
    units::timestamp(time_ns).strftime(TIME_FORMAT)
}

fn time_of(part: &str) -> Option<u64> {
    let time = TimeZone::UTC.to_timestamp(DateTime::strptime(TIME_FORMAT, part).ok()?);
    time.ok()?.as_nanosecond().try_into().ok()
}

/// `JOB.HOST.TIME.json.gz`. Both a job's id and a host's name may hold dots.
pub struct JobFileName<'a> {
    job_and_host: &'a str,
    pub start_ns: u64,
}

impl<'a> JobFileName<'a> {
    const ENDING: &'static str = ".json.gz";

    /// `host` is a [`name_part`]. `attempt` counts from 1, for when the name is taken.
    pub fn make(job: &str, host: &str, start_ns: u64, attempt: u32) -> String {
        let number = if attempt > 1 {
            format!("-{attempt}")
        } else {
            String::new()
        };
        let (job, time) = (name_part(job), time_part(start_ns));
        format!("{job}.{host}.{time}{number}{}", Self::ENDING)
    }

    pub fn parse(name: &'a str) -> Option<Self> {
        let (job_and_host, time) = name.strip_suffix(Self::ENDING)?.rsplit_once('.')?;
        let start_ns = time_of(time.split('-').next()?)?;
        Some(Self {
            job_and_host,
            start_ns,
        })
    }

    /// `host` is a [`name_part`].
    pub fn is_of_host(&self, host: &str) -> bool {
        (self.job_and_host.strip_suffix(host)).is_some_and(|job| job.ends_with('.'))
    }

    /// Whether a file is named as the captures of `job` begin and end.
    pub fn is_of_job(file: &Path, job: &str) -> bool {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        // A pod's captures bear its uid, so any of those may be of `namespace/name`.
        let uid_letters = name
            .bytes()
            .take_while(|it| it.is_ascii_hexdigit() || *it == b'-');
        let may_be_the_pods = job.contains('/') && uid_letters.count() >= 32;
        (may_be_the_pods || name.starts_with(&format!("{}.", name_part(job))))
            && name.ends_with(Self::ENDING)
    }
}

/// `HOST.TIME.RUN.history.gz`
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HistoryName {
    /// A [`name_part`].
    pub host: String,
    /// The start of the header's id. The files of a run follow each other, on a clock without steps.
    pub run: String,
    start_ns: u64,
}

impl HistoryName {
    pub const ENDING: &str = ".history.gz";
    pub const PERIOD_NS: u64 = 600_000_000_000;
    const RUN_LETTERS: usize = 8;

    /// Gives the header of a session's run with this number.
    pub fn header_of_run(session: &Header, number: u64) -> Header {
        let letters = String::from_iter(session.id.chars().take(Self::RUN_LETTERS));
        Header {
            id: format!("{letters}-{number}").into(),
            session: Some(session.id.clone()),
            history: true,
            ..session.clone()
        }
    }

    /// The file for an interval whose middle is at `time_ns`.
    pub fn new(header: &Header, time_ns: u64) -> Self {
        Self {
            host: name_part(&header.host),
            run: name_part(&header.id).replace('.', "_"),
            start_ns: time_ns - time_ns % Self::PERIOD_NS,
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        let (rest, run) = name.strip_suffix(Self::ENDING)?.rsplit_once('.')?;
        let (host, time) = rest.rsplit_once('.')?;
        Some(Self {
            start_ns: time_of(time)?,
            host: host.to_owned(),
            run: run.to_owned(),
        })
    }

    /// The file of the same run that begins at `start_ns`.
    pub fn at(&self, start_ns: u64) -> Self {
        Self {
            start_ns,
            ..self.clone()
        }
    }

    /// The middle of each of the file's intervals lies in this.
    pub fn span(&self) -> Span {
        Span::new(self.start_ns, Self::PERIOD_NS)
    }

    /// Whether the run of the service that wrote this file also wrote a job's capture with `header`.
    pub fn is_beside(&self, header: &Header) -> bool {
        let letters = self.run.rsplit_once('-').map(|(letters, _)| letters);
        (header.session.as_ref().zip(letters)).is_some_and(|(id, start)| id.starts_with(start))
    }
}

impl fmt::Display for HistoryName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            host,
            run,
            start_ns,
        } = self;
        write!(f, "{host}.{}.{run}{}", time_part(*start_ns), Self::ENDING)
    }
}
