//! How does each job use its time and its files? Takes intervals, and keeps what habits and `why` are
//! drawn from, in memory that does not grow with the job's length.

mod places;
mod processes;
mod waiting;
mod workload;

pub use self::places::{PlaceUse, Places, Spent, Transfers};
use self::processes::{Processes, Sighting};
pub use self::waiting::{Spread, WaitingTime};
pub use self::workload::Workload;
use crate::analysis::{Follower, Origin, Query};
use crate::model::{FastMap, Interval, Layer, Op, OwnerId, Span, Text};

#[derive(Default)]
pub struct Usage {
    workloads: FastMap<Workload, WorkloadUse>,
    /// Numbers the captures by their ids. A job's files have one id.
    captures: FastMap<Text, usize>,
    /// How far each capture has come, by the steady clock.
    ends_ns: Vec<u64>,
}

#[derive(Default)]
struct WorkloadUse {
    places: Places,
    processes: Processes,
}

/// What one workload did, on all its nodes.
pub struct Profile<'a> {
    pub workload: &'a Workload,
    pub places: &'a Places,
    pub waiting: WaitingTime,
}

/// Whether a call holds its process up, and no call of another layer has that time.
fn is_waiting(layer: Layer, op: &Op, origin: Origin) -> bool {
    layer == origin.top_layer()
        || layer == Layer::Aio
        || layer == Layer::Wait && op.is_outside_calls()
}

impl Usage {
    pub fn add(&mut self, query: &Query, stream: &Follower, interval: &Interval) {
        let start_ns = stream.clock.start(interval).steady_ns;
        let sighting = Sighting {
            capture: self.number(&stream.header.id),
            span: Span::new(start_ns, interval.length_ns),
        };
        self.ends_ns[sighting.capture] = self.ends_ns[sighting.capture].max(sighting.span.end_ns);
        let catalog = &stream.catalog;
        let workload = |owner: OwnerId| Workload::of(catalog.origin(owner, None), query);
        for rows in interval.rows.chunk_by(|a, b| a.owner == b.owner) {
            let usage = self.workloads.entry(workload(rows[0].owner)).or_default();
            for row in rows {
                let origin = catalog.origin(row.owner, Some(row.mount));
                if is_waiting(row.layer, &row.op, origin) {
                    usage.places.add(origin.host, row);
                    usage.processes.add_row(origin, sighting, row);
                }
            }
        }
        for call in &interval.in_flight {
            let origin = catalog.origin(call.owner, call.mount);
            if is_waiting(call.layer, &call.op, origin) {
                let usage = self.workloads.entry(workload(call.owner)).or_default();
                usage.processes.add_blocked(origin, sighting, call.age_ns);
            }
        }
        for life in &interval.lives {
            let steady_ns =
                (life.start_ns.saturating_add(start_ns)).saturating_sub(interval.start_ns);
            // A job's capture begins with its first call, but a window cuts what came before.
            let lived = Span::new(steady_ns, life.length_ns).within(query.window.span());
            let usage = self.workloads.entry(workload(life.owner)).or_default();
            (usage.processes).add_life(catalog.origin(life.owner, None), sighting, lived);
        }
        for owner in &interval.retired {
            if let Some(usage) = self.workloads.get_mut(&workload(*owner)) {
                usage.processes.retire(catalog.origin(*owner, None));
            }
        }
    }

    fn number(&mut self, capture: &Text) -> usize {
        *self.captures.entry(capture.clone()).or_insert_with(|| {
            self.ends_ns.push(0);
            self.ends_ns.len() - 1
        })
    }

    /// `duration_ns` is the time that the captures cover.
    pub fn profiles(&self, duration_ns: u64) -> Vec<Profile<'_>> {
        let judged = (self.workloads.iter()).filter(|(workload, _)| workload.is_job_or_program());
        let profiles = judged.map(|(workload, usage)| Profile {
            workload,
            places: &usage.places,
            waiting: WaitingTime::new(workload, usage.processes.nodes(&self.ends_ns), duration_ns),
        });
        profiles.collect()
    }
}
