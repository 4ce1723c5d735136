//! Takes intervals, and writes their slow and blocked calls and each job's rates in the JSON of trace
//! events, which Perfetto opens.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Write};

use serde_json::{Value, json};

use super::IntervalWriter;
use crate::analysis::{Follower, Origin, Query, Rates, job_rates};
use crate::model::{Interval, Layer, Span, Text};
use crate::view::label;

/// Above every pid of Linux.
const FIRST_SPARE_PID: u32 = 1 << 22;

/// One call, under the track of its process.
struct TracedCall {
    pid: u32,
    layer: Layer,
    name: String,
    span: Span,
    details: Value,
}

pub struct TraceWriter<W> {
    out: W,
    events: u64,
    /// By the name of the track. Nodes share pids, and reuse them.
    pids: HashMap<String, u32>,
    taken_pids: HashSet<u32>,
    /// These three tell of the last interval.
    capture: Text,
    blocked: Vec<TracedCall>,
    /// The tracks whose rates were not zero, and until when.
    busy: BTreeMap<u32, u64>,
}

impl<W: Write> IntervalWriter<W> for TraceWriter<W> {
    fn begin(mut out: W) -> io::Result<Self> {
        out.write_all(br#"{"displayTimeUnit":"ms","traceEvents":["#)?;
        Ok(Self {
            out,
            events: 0,
            pids: HashMap::new(),
            taken_pids: HashSet::new(),
            capture: Text::default(),
            blocked: Vec::new(),
            busy: BTreeMap::new(),
        })
    }

    fn add(&mut self, query: &Query, stream: &Follower, interval: &Interval) -> io::Result<()> {
        if self.capture != stream.header.id {
            self.end_capture()?;
            self.capture.clone_from(&stream.header.id);
        }
        self.add_rates(query, stream, interval)?;
        for call in &interval.slow {
            let origin = stream.catalog.origin(call.owner, Some(call.mount));
            if query.shows(call.layer, Some(&call.op), origin.top_layer()) {
                let call = TracedCall {
                    pid: self.process(origin)?,
                    layer: call.layer,
                    name: call.op.to_string(),
                    span: Span::new(call.start_ns, call.duration_ns),
                    details: json!({
                        "tid": call.tid, "path": call.path, "target": call.target,
                        "bytes": call.bytes, "outcome": call.outcome, "at_least": call.at_least,
                    }),
                };
                self.write_call(call)?;
            }
        }
        // A call that has ended since is among the slow ones.
        self.blocked.clear();
        let end_ns = Span::of(interval).end_ns;
        for call in &interval.in_flight {
            if call.age_ns >= stream.header.slow_ns && query.filter.layers.admits(&call.layer) {
                let pid = self.process(stream.catalog.origin(call.owner, call.mount))?;
                self.blocked.push(TracedCall {
                    pid,
                    layer: call.layer,
                    name: format!("{} (blocked)", call.op),
                    span: Span { start_ns: end_ns.saturating_sub(call.age_ns), end_ns },
                    details: json!({"tid": call.tid, "path": call.path, "target": call.target, "at_least": true}),
                });
            }
        }
        Ok(())
    }

    fn finish(mut self) -> io::Result<W> {
        self.end_capture()?;
        self.out.write_all(b"\n]}\n")?;
        Ok(self.out)
    }
}

impl<W: Write> TraceWriter<W> {
    fn add_rates(
        &mut self,
        query: &Query,
        stream: &Follower,
        interval: &Interval,
    ) -> io::Result<()> {
        let (span, mut earlier) = (Span::of(interval), std::mem::take(&mut self.busy));
        for (job, rates) in job_rates(query, &stream.catalog, interval) {
            let name = format!("rates of {}", job_on_host(job));
            let pid = self.track(name, None)?;
            earlier.remove(&pid);
            self.busy.insert(pid, span.end_ns);
            self.write_rates(pid, span.start_ns, rates)?;
        }
        self.write_zeros(earlier)
    }

    /// A counter keeps its value until it is given another.
    fn write_zeros(&mut self, ends_ns: BTreeMap<u32, u64>) -> io::Result<()> {
        (ends_ns.into_iter())
            .try_for_each(|(pid, end_ns)| self.write_rates(pid, end_ns, Rates::default()))
    }

    fn write_rates(&mut self, pid: u32, time_ns: u64, rates: Rates) -> io::Result<()> {
        for (name, unit, value) in [
            ("calls", "a second", rates.calls),
            ("bytes read", "a second", rates.bytes_read),
            ("bytes written", "a second", rates.bytes_written),
            ("threads", "waiting", rates.threads_waiting),
        ] {
            self.write(&json!({"ph": "C", "pid": pid, "ts": time_ns / 1000, "name": name, "args": {unit: value}}))?;
        }
        Ok(())
    }

    fn end_capture(&mut self) -> io::Result<()> {
        let (blocked, busy) = (
            std::mem::take(&mut self.blocked),
            std::mem::take(&mut self.busy),
        );
        blocked
            .into_iter()
            .try_for_each(|call| self.write_call(call))?;
        self.write_zeros(busy)
    }

    /// As an asynchronous slice: a thread's requests overlap, and slices of a thread must nest.
    fn write_call(&mut self, call: TracedCall) -> io::Result<()> {
        let mut event = json!({
            "ph": "b", "pid": call.pid, "tid": call.pid, "ts": call.span.start_ns / 1000,
            "cat": call.layer, "name": format!("{} {}", call.layer, call.name),
            "id2": {"local": format!("{:#x}", self.events)}, "args": call.details,
        });
        self.write(&event)?;
        (event["ph"], event["ts"], event["args"]) =
            ("e".into(), (call.span.end_ns / 1000).into(), json!({}));
        self.write(&event)
    }

    fn process(&mut self, origin: Origin) -> io::Result<u32> {
        let owner = origin.owner;
        let process = owner.comm.as_ref().zip(owner.pid);
        let process = process.map_or("processes".to_owned(), |(comm, pid)| {
            format!("{comm} {pid}")
        });
        self.track(format!("{process} of {}", job_on_host(origin)), owner.pid)
    }

    fn track(&mut self, name: String, own_pid: Option<u32>) -> io::Result<u32> {
        if let Some(pid) = self.pids.get(&name) {
            return Ok(*pid);
        }
        let is_free = |pid: &u32| *pid < FIRST_SPARE_PID && self.taken_pids.insert(*pid);
        let pid = own_pid
            .filter(is_free)
            .unwrap_or(FIRST_SPARE_PID.saturating_add(self.pids.len() as u32));
        self.write(
            &json!({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": name}}),
        )?;
        self.pids.insert(name, pid);
        Ok(pid)
    }

    fn write(&mut self, event: &Value) -> io::Result<()> {
        self.events += 1;
        write!(
            self.out,
            "{}\n{event}",
            if self.events > 1 { "," } else { "" }
        )
    }
}

fn job_on_host(origin: Origin) -> String {
    let job = label::job(origin.owner.job.as_ref(), origin.unattributed());
    format!("job {job} on {}", origin.host)
}
