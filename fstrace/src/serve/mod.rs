//! The node's service: one session feeds the metrics for Prometheus, a capture for every job and
//! the node's history.
//!
//! Nothing here waits on a file system but the thread behind [`CaptureStore`].

mod disk;
mod history;
mod job_captures;
mod metrics;
mod presence;
mod web;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;

use self::history::HistoryBuilder;
pub use self::job_captures::CaptureStore;
use self::job_captures::JobCaptures;
use self::metrics::Metrics;
use self::presence::Presence;
pub use self::web::Listener;
use self::web::MetricsPage;
use crate::analysis::{Catalog, Selector};
use crate::live::Sink;
use crate::model::{EventKind, Filter, Header, Interval, MountId, Record, grow};

/// Calls on a mount can still end for a while after it has gone.
const MOUNT_REMEMBERED_NS: u64 = 3600 * 1_000_000_000;

pub struct ServiceSettings {
    pub filter: Filter,
    pub job_variables: Vec<String>,
    pub max_series: usize,
    pub expire: Duration,
    /// The length of an interval in the jobs' captures.
    pub interval: Duration,
    /// Whether those intervals grow longer to keep a capture small.
    pub is_paced: bool,
    /// The length of an interval in the node's history, if one is kept.
    pub history_interval: Option<Duration>,
    pub max_processes: usize,
    pub max_files: usize,
}

pub struct Service {
    selector: Selector,
    catalog: Catalog,
    presence: Presence,
    page: MetricsPage,
    captures: Option<JobCaptures>,
    history: Option<HistoryBuilder>,
    /// The sum of the intervals so far.
    now_ns: u64,
    /// The value of `now_ns` when each mount went.
    unmounted_ns: HashMap<MountId, u64>,
}

impl Service {
    pub fn new(header: &Header, settings: ServiceSettings, store: Option<CaptureStore>) -> Self {
        Self {
            catalog: Catalog::new(header.host.clone()),
            page: MetricsPage::new(Metrics::new(header, settings.max_series, settings.expire)),
            captures: store.map(|store| JobCaptures::new(header, &settings, store)),
            history: (settings.history_interval)
                .map(|it| HistoryBuilder::new(header, it.as_nanos() as u64)),
            presence: Presence::new(settings.job_variables),
            selector: Selector::new(settings.filter, header.slow_ns),
            now_ns: 0,
            unmounted_ns: HashMap::new(),
        }
    }

    pub fn page(&self) -> MetricsPage {
        self.page.clone()
    }

    fn count(&mut self, interval: &Interval) {
        grow(&mut self.now_ns, interval.length_ns);
        self.presence.poll();
        let health = self.captures.as_mut().map(|captures| {
            captures.add(&self.catalog, interval, |job| self.presence.has(job));
            captures.health()
        });
        self.page.update(|metrics| {
            metrics.add(&self.catalog, interval, &self.presence.names());
            metrics.capture_health = health;
        });
        let is_old = |since_ns: u64| self.now_ns - since_ns > MOUNT_REMEMBERED_NS;
        for (id, _) in self.unmounted_ns.extract_if(|_, since| is_old(*since)) {
            self.catalog.forget_mount(id);
        }
    }

    /// Closes the captures of the jobs that are still running.
    pub async fn close(self) -> Result<()> {
        let Some(captures) = self.captures else {
            return Ok(());
        };
        if let Some(last) = self.history.and_then(|mut it| it.take(&self.catalog)) {
            captures.store.send_history(last);
        }
        captures.close().await
    }
}

impl Sink<Vec<Record>> for Service {
    fn add(&mut self, records: Vec<Record>) -> Result<()> {
        let selected = records.into_iter().flat_map(|it| self.selector.apply(it));
        for record in selected.collect::<Vec<_>>() {
            self.catalog.learn(&record);
            self.presence.learn(&record);
            self.page.update(|metrics| metrics.learn(&record));
            if let Some(captures) = &mut self.captures {
                captures.learn(&record);
                let (store, history) = (&captures.store, self.history.iter_mut());
                let ended = history
                    .flat_map(|it| it.push(&self.catalog, &record, store.has_room_for_history()));
                ended.for_each(|interval| store.send_history(interval));
            }
            match record {
                Record::Interval(interval) => self.count(&interval),
                Record::Event(event) if event.kind == EventKind::Unmounted => self
                    .unmounted_ns
                    .extend(event.mount.map(|id| (id, self.now_ns))),
                _ => {}
            }
        }
        Ok(())
    }
}
