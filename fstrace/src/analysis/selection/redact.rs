//! Replaces all that names a site or its people, so that a capture can be handed on.
//!
//! Names are numbered in the order they are met. A hash would give away any that can be guessed,
//! as a job id can. Records are taken apart field by field, so that a new one gets noticed.

use std::collections::HashMap;

use compact_str::format_compact;

use crate::fs;
use crate::model::{
    Counter, Event, EventKind, Header, InFlight, Interval, Labels, Mount, Owner, ProbeState,
    Reading, Record, Row, Sample, SlowCall, SourceState, Subject, Text, Value,
};

/// The labels and settings of native counters that name nothing of a site's own.
const HARMLESS: [&str; 7] = [
    "unattributed",
    "remainder",
    "ranks",
    "subsystem",
    "version",
    "state",
    "current_state",
];

/// One name has one pseudonym in all the captures that pass through the same redactor.
#[derive(Default)]
pub struct Redactor {
    numbers: HashMap<&'static str, HashMap<Text, u32>>,
}

impl Redactor {
    pub fn header(&mut self, mut header: Header) -> Header {
        let Header {
            host,
            filters,
            id: _,
            session: _,
            part: _,
            version: _,
            kernel: _,
            arch: _,
            cpus: _,
            start_ns: _,
            interval_ns: _,
            slow_ns: _,
        } = &mut header;
        *host = self.name("host", host);
        filters.iter_mut().for_each(|flag| *flag = self.flag(flag));
        header
    }

    pub fn apply(&mut self, mut record: Record) -> Record {
        match &mut record {
            Record::Mount(mount) => self.mount(mount),
            Record::Owner(owner) => self.owner(owner),
            Record::Probe(ProbeState {
                function,
                reason,
                time_ns: _,
                fs: _,
                layer: _,
                ops: _,
                status: _,
                mechanism: _,
            }) => {
                if !function
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || c == '_')
                {
                    *function = self.name("function", function);
                }
                *reason = None;
            }
            Record::Source(SourceState {
                source,
                reason,
                time_ns: _,
                status: _,
            }) => {
                *source = self.source(source);
                *reason = None;
            }
            Record::Event(Event {
                kind,
                text,
                time_ns: _,
                mount: _,
            }) => *text = event_text(kind).to_owned(),
            Record::Interval(interval) => self.interval(interval),
        }
        record
    }

    fn mount(&mut self, mount: &mut Mount) {
        let Mount {
            path,
            source,
            aliases,
            instance,
            id: _,
            fs: _,
            top_layer: _,
        } = mount;
        for path in path.iter_mut().chain(aliases) {
            *path = self.path(path).into();
        }
        self.replace("source", source);
        self.replace_target(instance);
    }

    fn owner(&mut self, owner: &mut Owner) {
        let Owner {
            comm,
            uid,
            user,
            job,
            sluid,
            lustre_job,
            scheduler,
            step,
            id: _,
            pid: _,
            born_ns: _,
            ancestors: _,
            unattributed: _,
            job_source: _,
        } = owner;
        self.replace("program", comm);
        *uid = uid.map(|uid| self.uid(uid));
        *user = uid.map(|uid| match uid {
            0 => "root".into(),
            _ => format_compact!("user{uid}"),
        });
        for id in [job, sluid, lustre_job] {
            self.replace("job", id);
        }
        self.replace("step", step);
        scheduler.take_if(|name| {
            !matches!(
                name.as_str(),
                "slurm" | "pbs" | "lsf" | "sge" | "flux" | "kubernetes"
            )
        });
    }

    fn interval(&mut self, interval: &mut Interval) {
        let Interval {
            rows,
            in_flight,
            slow,
            stats,
            start_ns: _,
            length_ns: _,
            lost: _,
            slow_omitted: _,
            slow_unsure: _,
            undecided: _,
            retired: _,
        } = interval;
        for Row { target, .. } in rows {
            self.replace_target(target);
        }
        let in_flight = in_flight
            .iter_mut()
            .map(|InFlight { path, target, .. }| (path, target));
        let slow = slow
            .iter_mut()
            .map(|SlowCall { path, target, .. }| (path, target));
        for (path, target) in in_flight.chain(slow) {
            *path = path.as_deref().map(|path| self.path(path));
            self.replace_target(target);
        }
        for Reading {
            source,
            samples,
            gone,
            time_ns: _,
            length_ns: _,
        } in stats
        {
            *source = self.source(source);
            samples.iter_mut().for_each(|sample| self.sample(sample));
            gone.iter_mut().for_each(|subject| self.subject(subject));
        }
    }

    fn sample(&mut self, sample: &mut Sample) {
        let Sample {
            subject,
            details,
            counters,
            basis: _,
            time_ns: _,
            length_ns: _,
        } = sample;
        self.subject(subject);
        self.labels(details);
        for Counter { name, value, .. } in counters {
            if let Some(Value::Text(text)) = value
                && !HARMLESS.contains(&name.as_str())
            {
                *text = self.name("value", text);
            }
        }
    }

    fn subject(&mut self, subject: &mut Subject) {
        let Subject {
            host,
            target,
            job,
            labels,
            source: _,
            window: _,
        } = subject;
        self.replace("host", host);
        self.replace_target(target);
        self.replace("job", job);
        self.labels(labels);
    }

    fn labels(&mut self, labels: &mut Labels) {
        for (name, value) in labels.clone().iter() {
            match name {
                "fs" => labels.set(name, &self.name("fs", value)),
                _ if HARMLESS.contains(&name) => {}
                _ => labels.set(name, &self.name("value", value)),
            }
        }
    }

    fn flag(&mut self, flag: &str) -> String {
        let (name, value) = flag.split_once('=').unwrap_or(("--filter", flag));
        let value = match name {
            "--pid" | "--fs" | "--op" | "--layer" => value.into(),
            "--job" => self.name("job", value),
            "--host" => self.name("host", value),
            "--mount" => self.path(value).into(),
            "--target" => self.target(value),
            _ => self.name("value", value),
        };
        format!("{name}={value}")
    }

    /// As `--source` names it: its argument may be a volume or a path.
    fn source(&mut self, source: &str) -> Text {
        match source.split_once(':') {
            Some((name, argument)) => format_compact!("{name}:{}", self.name("value", argument)),
            None => source.into(),
        }
    }

    /// Keeps the tree's shape, so that sums by directory still work.
    fn path(&mut self, path: &str) -> String {
        let parts = path.split('/').map(|part| match part {
            "" | "…" => part.into(),
            _ => self.name("name", part),
        });
        parts.collect::<Vec<Text>>().join("/")
    }

    /// Keeps what tells its kind and number, where a file system knows the shape of the name.
    fn target(&mut self, target: &str) -> Text {
        let mut pseudonym = |kind: &'static str, name: &str| self.name(kind, name);
        // A name such as `osd.x-OST0001` fits two, and has always been taken as the later one's.
        let mut known = fs::ALL.iter().rev();
        let shaped = known.find_map(|it| (it.diagnosis.redact_target)(target, &mut pseudonym));
        shaped.unwrap_or_else(|| self.name("target", target))
    }

    fn uid(&mut self, uid: u32) -> u32 {
        if uid == 0 {
            0
        } else {
            self.number("uid", &uid.to_string())
        }
    }

    fn replace(&mut self, kind: &'static str, name: &mut Option<Text>) {
        *name = name.as_ref().map(|name| self.name(kind, name));
    }

    fn replace_target(&mut self, target: &mut Option<Text>) {
        *target = target.as_ref().map(|target| self.target(target));
    }

    fn name(&mut self, kind: &'static str, name: &str) -> Text {
        format_compact!("{kind}{}", self.number(kind, name))
    }

    fn number(&mut self, kind: &'static str, name: &str) -> u32 {
        let numbers = self.numbers.entry(kind).or_default();
        let next = numbers.len() as u32 + 1;
        *numbers.entry(name.into()).or_insert(next)
    }
}

/// Free text may name anything, so only the kind is told.
fn event_text(kind: &EventKind) -> &'static str {
    match kind {
        EventKind::Mounted => "a file system was mounted",
        EventKind::Unmounted => "a file system was unmounted",
        EventKind::DaemonStarted => "a daemon started",
        EventKind::DaemonExited => "a daemon exited",
        EventKind::Connection => "a connection to a server changed state",
        EventKind::ClockStepped => "the wall clock stepped",
        EventKind::Continued => "the job goes on in another file",
        EventKind::Warning => "there was a warning, whose text is redacted",
        _ => "there was an event, whose text is redacted",
    }
}
