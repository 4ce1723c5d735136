//! Replaces all that names a site or its people, so that a capture can be handed on.
//!
//! Names are numbered in the order they are met. A hash would give away any that can be guessed,
//! as a job id can. A test lists every field of every record, so that a new one gets noticed.

use std::collections::HashMap;

use compact_str::format_compact;

use crate::fs;
use crate::model::{
    EventKind, Header, Interval, Labels, Mount, Owner, Record, Sample, Subject, Text, Value,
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

/// Any other scheduler's name is one that a site chose.
const SCHEDULERS: [&str; 6] = ["slurm", "pbs", "lsf", "sge", "flux", "kubernetes"];

/// One name has one pseudonym in all the captures that pass through the same redactor.
#[derive(Default)]
pub struct Redactor {
    numbers: HashMap<&'static str, HashMap<Text, u32>>,
}

impl Redactor {
    pub fn header(&mut self, mut header: Header) -> Header {
        header.host = self.name("host", &header.host);
        for flag in &mut header.filters {
            *flag = self.flag(flag);
        }
        header
    }

    pub fn apply(&mut self, mut record: Record) -> Record {
        match &mut record {
            Record::Mount(mount) => self.mount(mount),
            Record::Owner(owner) => self.owner(owner),
            Record::Probe(probe) => {
                let is_symbol = |c: char| c.is_ascii_alphanumeric() || c == '_';
                if !probe.function.chars().all(is_symbol) {
                    probe.function = self.name("function", &probe.function);
                }
                probe.reason = None;
            }
            Record::Source(state) => {
                state.source = self.source(&state.source);
                state.reason = None;
            }
            Record::Event(event) => event.text = event_text(&event.kind).to_owned(),
            Record::Interval(interval) => self.interval(interval),
        }
        record
    }

    fn mount(&mut self, mount: &mut Mount) {
        for path in mount.path.iter_mut().chain(&mut mount.aliases) {
            *path = self.path(path).into();
        }
        self.replace("source", &mut mount.source);
        self.replace_target(&mut mount.instance);
    }

    fn owner(&mut self, owner: &mut Owner) {
        self.replace("program", &mut owner.comm);
        owner.uid = owner.uid.map(|uid| match uid {
            0 => 0,
            _ => self.number("uid", &uid.to_string()),
        });
        owner.user = owner.uid.map(|uid| match uid {
            0 => "root".into(),
            _ => format_compact!("user{uid}"),
        });
        for id in [
            &mut owner.job,
            &mut owner.sluid,
            &mut owner.pod_uid,
            &mut owner.lustre_job,
        ] {
            self.replace("job", id);
        }
        self.replace("step", &mut owner.step);
        let is_sites_own = |name: &mut Text| !SCHEDULERS.contains(&name.as_str());
        owner.scheduler.take_if(is_sites_own);
    }

    fn interval(&mut self, interval: &mut Interval) {
        for row in &mut interval.rows {
            self.replace_target(&mut row.target);
            for place in row.files.iter_mut().flat_map(|calls| &mut calls.place) {
                *place.path_mut() = self.path(place.path()).into();
            }
        }
        let (in_flight, slow) = (interval.in_flight.iter_mut(), interval.slow.iter_mut());
        let in_flight = in_flight.map(|call| (&mut call.path, &mut call.target));
        let slow = slow.map(|call| (&mut call.path, &mut call.target));
        for (path, target) in in_flight.chain(slow) {
            *path = path.as_deref().map(|path| self.path(path));
            self.replace_target(target);
        }
        for load in &mut interval.others {
            self.replace_target(&mut load.target);
        }
        for reading in &mut interval.stats {
            reading.source = self.source(&reading.source);
            reading.samples.iter_mut().for_each(|it| self.sample(it));
            reading.gone.iter_mut().for_each(|it| self.subject(it));
        }
    }

    fn sample(&mut self, sample: &mut Sample) {
        self.subject(&mut sample.subject);
        self.labels(&mut sample.details);
        for counter in &mut sample.counters {
            if let Some(Value::Text(text)) = &mut counter.value
                && !HARMLESS.contains(&counter.name.as_str())
            {
                *text = self.name("value", text);
            }
        }
    }

    fn subject(&mut self, subject: &mut Subject) {
        self.replace("host", &mut subject.host);
        self.replace_target(&mut subject.target);
        self.replace("job", &mut subject.job);
        self.labels(&mut subject.labels);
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
            "--mount" | "--path" => self.path(value).into(),
            "--target" => self.target(value),
            _ => self.name("value", value),
        };
        format!("{name}={value}")
    }

    /// Takes a source as `--source` names it. Its argument may be a volume or a path.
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

    /// Keeps a server's kind and number, where a file system knows the shape of the name.
    fn target(&mut self, target: &str) -> Text {
        let mut pseudonym = |kind: &'static str, name: &str| self.name(kind, name);
        // A name such as `osd.x-OST0001` fits two file systems, and the later one decides.
        let mut known = fs::ALL.iter().rev();
        let shaped = known.find_map(|it| (it.diagnosis.redact_target)(target, &mut pseudonym));
        shaped.unwrap_or_else(|| self.name("target", target))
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

#[cfg(test)]
mod tests {
    use serde::de::value::Error;
    use serde::de::{Deserialize, Deserializer, Error as _, Visitor};

    use crate::model::*;

    /// Fails with the names of the fields that a struct asks for.
    struct FieldNames;

    impl<'de> Deserializer<'de> for FieldNames {
        type Error = Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
            Err(Error::custom("not a plain struct"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &str,
            fields: &[&str],
            _: V,
        ) -> Result<V::Value, Error> {
            Err(Error::custom(fields.join(" ")))
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
            unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    #[track_caller]
    fn assert_fields<T: for<'de> Deserialize<'de> + std::fmt::Debug>(known: &str) {
        let fields = T::deserialize(FieldNames).unwrap_err().to_string();
        assert_eq!(fields, known, "redact a new field that may hold a name");
    }

    #[test]
    fn every_field_of_a_capture_has_been_considered() {
        assert_fields::<Header>(
            "id session part history version host kernel arch cpus start_ns interval_ns slow_ns \
             filters",
        );
        assert_fields::<Mount>("id fs path source aliases instance top_layer");
        assert_fields::<Owner>(
            "id pid born_ns ancestors comm uid user job unattributed job_source scheduler step \
             sluid pod_uid lustre_job",
        );
        assert_fields::<ProbeState>("time_ns fs layer function ops status mechanism reason");
        assert_fields::<SourceState>("time_ns source status reason");
        assert_fields::<Event>("time_ns kind mount text");
        assert_fields::<Interval>(
            "start_ns length_ns rows lost in_flight slow slow_omitted slow_unsure undecided lives \
             others stats retired",
        );
        assert_fields::<Row>(
            "owner mount layer op target outcome count bytes total_ns min_ns max_ns buckets files",
        );
        assert_fields::<Load>("mount target count bytes total_ns");
        assert_fields::<FileCalls>("place count bytes total_ns max_ns accesses");
        assert_fields::<InFlight>(
            "owner mount layer op tid age_ns at_least target path path_shortened",
        );
        assert_fields::<SlowCall>(
            "owner mount layer op tid start_ns duration_ns at_least bytes outcome target path \
             path_shortened",
        );
        assert_fields::<Reading>("source time_ns length_ns samples gone");
        assert_fields::<Sample>("subject basis details time_ns length_ns counters");
        assert_fields::<Subject>("source host target job window labels");
        assert_fields::<Counter>(
            "name unit count count_error min max sum squares sum_error value histogram",
        );
    }
}
