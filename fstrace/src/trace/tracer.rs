//! One run of the probes, from loading them to the last interval. Takes the settings, and gives
//! records and intervals. The probes count into one of two generations of cells while the other is
//! drained.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fstrace_common::count::{self, Books, Call, PAUSED, layer};
use fstrace_common::request::Request;

use super::attach_gaps::{AttachGaps, AwaitedLayers};
use super::base;
use super::blocked::unprobed::UnprobedWaits;
use super::blocked::{BLOCKED_NS, BlockedCallNotes};
use super::client::ClientRef;
use super::clock::Clock;
use super::daemon_reads::DaemonReads;
use super::daemons::Daemons;
use super::detacher::Detacher;
use super::drain::{
    FileCells, IntervalCounts, JobCells, LeftFaults, Lives, MissedReturns, NodeState,
    ProbedTargets, RunningCallReader, RunningCalls,
};
use super::identity::{OwnerResolver, Owners};
use super::journal::Journal;
use super::mounts::Mounts;
use super::probes::{Kallsyms, KernelProbes, ProbeTools, register_subtypes};
use super::request_files::RequestFiles;
use super::settings::TraceSettings;
use crate::kernel::{self, Btf, Link, Marks, ProbeLoader, Tracefs, access, monotonic_ns, procfs};
use crate::model::{InFlight, Interval, Layer, PlaceLimit, Record, Totals};

/// Within a longer interval the cells are drained this often, so that they do not fill up.
const DRAIN_EVERY: Duration = Duration::from_millis(1500);
const SWEEP_EVERY: Duration = Duration::from_secs(5);
const SKIPPED: &str = "the kernel skipped some runs of the probes on tracepoints, as it had \
    preempted others, so requests may be in no count; leave out --gluster-hook tracepoint if it \
    was given, or boot with preempt=none where the kernel has that mode";

/// A tracer stays on the thread that made it. Dropping it detaches everything, and waits until that
/// is done.
pub struct Tracer {
    settings: TraceSettings,
    loader: ProbeLoader,
    tracefs: Result<Tracefs>,
    base: Vec<Link>,
    probes: KernelProbes,
    detacher: Detacher,
    node: NodeState,
    generation: u32,
    clock: Clock,
    drained: Instant,
    swept: Instant,
    counts: IntervalCounts,
    files: FileCells,
    place_limit: PlaceLimit,
    request_files: RequestFiles,
    lives: Lives,
    early_slow: Vec<count::SlowCall>,
    running: RunningCallReader,
    blocked: BlockedCallNotes,
    unprobed: UnprobedWaits,
    attach_gaps: AttachGaps,
}

/// What the probes had when a generation was drained.
struct Drained {
    switched_ns: u64,
    running: RunningCalls,
    books: Books,
    missed_returns: u64,
}

impl Tracer {
    /// Attaches to what is mounted. Nothing is counted until [`Tracer::begin`].
    pub fn attach(settings: TraceSettings) -> Result<Self> {
        access::check()?;
        let kallsyms = Kallsyms::read_ahead(settings.clients);
        let btf = Arc::new(Btf::of_kernel().context(access::NO_BTF)?);
        let offsets = kernel::offsets(&btf)?;
        let slow_ns = settings.slow.as_nanos() as u64;
        let constants = fstrace_common::settings::Settings {
            slow_ns,
            paths: settings.paths.into(),
            files: settings.max_files.is_some().into(),
            direct_flag: match settings.wants(Layer::Aio) {
                true => libc::O_DIRECT as u64,
                false => 0,
            },
            offsets,
            ..Default::default()
        };

        let loader = ProbeLoader::new(&constants, settings.max_cells).context(access::REFUSED)?;
        let mut maps = loader.maps()?;
        let resolver = OwnerResolver::new(&settings.job_variables, settings.clients);
        resolver.install(&mut maps)?;
        register_subtypes(&mut maps, &settings)?;
        let node = NodeState {
            maps,
            mounts: Mounts::new(&btf, settings.clients)?,
            owners: Owners::new(resolver),
            job_cells: JobCells::default(),
            daemons: Daemons::default(),
            targets: ProbedTargets::default(),
            journal: Journal::default(),
            rpc_by_process: !settings.filter.pids.is_empty(),
        };
        let mut tracer = Self {
            base: base::attach(&loader, &btf).context(access::REFUSED)?,
            tracefs: Tracefs::open(),
            probes: KernelProbes::new(&btf, kallsyms, &settings)?,
            running: RunningCallReader::new(offsets, settings.paths.then_some(slow_ns)),
            detacher: Detacher::default(),
            generation: PAUSED,
            clock: Clock::start(),
            drained: Instant::now(),
            swept: Instant::now(),
            counts: IntervalCounts::default(),
            files: FileCells::default(),
            place_limit: PlaceLimit::new(settings.max_files.unwrap_or(0)),
            request_files: RequestFiles::new(kernel::KernelTypes::of(&btf), offsets),
            lives: Lives::default(),
            early_slow: Vec::new(),
            blocked: BlockedCallNotes::default(),
            unprobed: UnprobedWaits::new(settings.is_file_lock),
            attach_gaps: AttachGaps::default(),
            settings,
            loader,
            node,
        };
        let memory = kernel::KernelReader::new(&tracer.node.maps);
        kernel::check_layout(&btf, &offsets, &memory)?;
        tracer.node.mounts.check(&memory)?;
        for shortfall in access::shortfalls() {
            log::warn!("{shortfall}");
            tracer.node.journal.warn(shortfall);
        }
        tracer.follow()?;
        Ok(tracer)
    }

    /// Fails if a mechanism that was asked for by name cannot be had.
    pub fn check_choices(&self) -> Result<()> {
        self.probes.check_choice(&self.settings)?;
        self.node.daemons.check_choice(self.settings.daemon_hook)
    }

    pub fn traces_anything(&self) -> bool {
        let is_traced = |client: &ClientRef| {
            [Layer::Vfs, Layer::Fop]
                .iter()
                .any(|it| self.probes.traces(*client, *it))
        };
        self.node.daemons.traces_any() || self.settings.clients.iter().any(is_traced)
    }

    /// The records that have arisen since the last call: so far, the mounts and probes.
    pub fn take_records(&mut self) -> Vec<Record> {
        self.node.journal.take()
    }

    /// Starts counting, and the first interval.
    pub fn begin(&mut self) {
        self.node
            .owners
            .resolver
            .read_older(procfs::numbers("/proc"));
        self.generation = 1;
        self.node.maps.control.set_generation(self.generation);
        self.clock = Clock::start();
        self.lives.since_ns = monotonic_ns();
        self.drained = Instant::now();
        self.attach_gaps.begin();
        self.take_daemon_reads();
        self.unprobed.scan(&[], 0, &mut self.node);
        // Now, so that the first interval can name a server.
        (self.blocked).read_servers(!self.unprobed.is_empty(), &self.node.mounts);
    }

    /// Empties the queues and follows the mounts. Call this a few times a second.
    pub fn poll(&mut self) -> Result<()> {
        self.follow()?;
        self.lives.collect(&mut self.node.maps);
        self.node.collect_owners(&self.settings.filter);
        self.loader.flush_diagnostics();
        if self.generation != PAUSED && self.drained.elapsed() >= DRAIN_EVERY {
            self.drain_and_inspect(self.next_generation())?;
        }
        Ok(())
    }

    /// Ends an interval. The records are those that must go before it.
    pub fn tick(&mut self) -> Result<(Vec<Record>, Interval)> {
        let (interval, _) = self.close_interval(self.next_generation())?;
        Ok((self.take_records(), interval))
    }

    /// Ends intervals of `length` for as long as they end before `until_ns`. It is for a time in
    /// which the [marks](Self::marks) told of no event, so nothing is drained.
    pub fn pass_quiet_time(&mut self, until_ns: u64, length: Duration) -> Vec<Record> {
        // The tick that follows drains what has come since.
        self.drained = Instant::now();
        let journal = &mut self.node.journal;
        while let Some(end_ns) = self.clock.end_before(until_ns, length) {
            let interval = self.clock.lap(end_ns, journal);
            journal.add(Record::Interval(interval));
        }
        journal.take()
    }

    pub fn marks(&self) -> Marks {
        self.node.maps.control.marks()
    }

    /// Has the next call of every thread set a mark as it begins, as it may never end.
    pub fn mark_next_calls(&self) {
        self.node.maps.control.invalidate_caches();
    }

    /// What the daemons have read since the last call, by a count that needs no probe.
    pub fn take_daemon_reads(&mut self) -> Vec<DaemonReads> {
        (self.node.daemons).take_reads(&self.node.mounts, &self.probes, &self.node.maps)
    }

    /// Stops counting, and ends the last interval.
    pub fn finish(&mut self) -> Result<(Vec<Record>, Interval, Totals)> {
        let (mut interval, in_flight) = self.close_interval(PAUSED)?;
        let mut books = self.node.maps.books()?;
        books.entered += self.node.maps.frames_entered();
        let totals =
            std::mem::take(&mut self.counts.ledger).close(&books, in_flight, &mut interval.lost);
        Ok((self.take_records(), interval, totals))
    }

    fn next_generation(&self) -> u32 {
        3 - self.generation
    }

    fn follow(&mut self) -> Result<()> {
        self.node.follow_mounts(&self.settings.filter);
        self.attach_gaps
            .open(self.awaited(), &mut self.node.journal);
        self.follow_with_probes()?;
        if self.settings.paths || self.settings.max_files.is_some() {
            self.request_files.follow(&mut self.node);
        }
        self.attach_gaps
            .close(&self.awaited(), &mut self.node.journal);
        Ok(())
    }

    fn awaited(&self) -> AwaitedLayers {
        let NodeState {
            mounts, daemons, ..
        } = &self.node;
        let mut awaited = AwaitedLayers::new();
        for client in mounts.mounted_clients() {
            let layers = self.probes.awaited(client, &self.settings);
            awaited.extend(layers.into_iter().map(|layer| (client.fs, layer)));
        }
        for (id, known) in mounts.live().filter(|(_, it)| it.client.daemon.is_some()) {
            let layers = daemons.awaited(
                id,
                self.probes.traces(known.client, Layer::Fop),
                &self.settings,
            );
            awaited.extend(layers.into_iter().map(|layer| (known.mount.fs, layer)));
        }
        awaited
    }

    fn follow_with_probes(&mut self) -> Result<()> {
        let NodeState {
            maps,
            mounts,
            owners,
            daemons,
            journal,
            ..
        } = &mut self.node;
        owners.resolver.follow_client_ids(maps, journal);
        let tools = ProbeTools {
            settings: &self.settings,
            loader: &self.loader,
            tracefs: &self.tracefs,
        };
        self.probes
            .follow(mounts, &tools, maps, &mut self.detacher, journal)?;
        daemons.follow(
            mounts,
            &self.probes,
            maps,
            &tools,
            &mut self.detacher,
            journal,
        );
        let top_layer = |client: ClientRef| match client.daemon_requests {
            Some(_) if !self.probes.traces(client, Layer::Vfs) => Layer::Fop,
            _ => Layer::Vfs,
        };
        mounts.record(top_layer, journal);
        Ok(())
    }

    /// Moves the probes on to `next`, and empties the generation that they leave. Gives the time
    /// of the switch.
    fn drain(&mut self, next: u32) -> Result<u64> {
        let idle = std::mem::replace(&mut self.generation, next);
        let maps = &mut self.node.maps;
        maps.control.set_generation(next);
        let switched_ns = monotonic_ns();
        self.drained = Instant::now();
        maps.control.wait_for_probes()?;
        (self.probes).review_requests(maps, &mut self.detacher, &mut self.node.journal);
        let is_idle = |call: &Call| u32::from(call.generation) == idle;
        let mut cells = maps.front_cells.drain(idle);
        cells.extend(maps.cells.drain(is_idle));
        cells.extend(maps.overflow.drain(is_idle));
        // Once the probes are paused, no fault will be resumed.
        let now_ns = if next == PAUSED {
            u64::MAX
        } else {
            switched_ns
        };
        let faults = LeftFaults::take(maps, now_ns);
        cells.extend(faults.cells());
        self.files.drain(maps, idle);
        self.lives.collect(maps);
        if next == PAUSED {
            self.lives.end_all(maps, switched_ns);
        }
        // A slow call of the new generation waits, so as to be listed in the interval of its row.
        self.early_slow.extend(maps.slow.drain());
        let slow = self.early_slow.extract_if(.., |slow| is_idle(&slow.call));
        let slow = slow.collect();
        self.counts.ledger.slow += maps.control.slow_calls(idle);
        // After the cells, so that each of their owners and mounts is there to be found.
        self.node.collect_owners(&self.settings.filter);
        (self.node).note_requests(cells.iter().map(|(call, _)| call), &self.settings.filter);
        self.node.follow_mounts(&self.settings.filter);

        let answers = cells.iter().filter(|(call, _)| call.layer == layer::FOP);
        self.unprobed
            .note_answers(answers.map(|(call, _)| call.mount));
        self.counts.ledger.completed += self.counts.rows.add(cells, &mut self.node);
        if let Some(most) = self.settings.max_files {
            let files = (self.files).take(&faults, &self.settings.filter, &mut self.node);
            self.counts.rows.add_files(files, most, &mut self.node);
        }
        (self.lives).settle(switched_ns, &self.settings.filter, &mut self.node);
        self.counts.slow.add(
            slow,
            self.clock.wall_offset_ns,
            &self.settings.filter,
            &self.blocked,
            &mut self.node,
        );
        if self.swept.elapsed() >= SWEEP_EVERY {
            self.node.sweep();
            self.swept = Instant::now();
        }
        Ok(switched_ns)
    }

    /// Gives the interval, and the number of calls that the probes have in flight.
    fn close_interval(&mut self, next: u32) -> Result<(Interval, u64)> {
        let drained = self.drain_and_inspect(next)?;
        if self.loader.has_been_skipped() {
            self.node.journal.warn(SKIPPED.to_owned());
        }
        let lives = self.lives.take(self.clock.wall_offset_ns);
        let mut interval = self.clock.lap(drained.switched_ns, &mut self.node.journal);
        interval.lives = lives;
        interval.in_flight = drained.running.calls;
        self.counts
            .take_into(&mut interval, &drained.books, drained.missed_returns);
        (self.place_limit).apply(&mut interval.rows, interval.length_ns);
        interval.retired = self.node.owners.take_retired();
        Ok((interval, drained.running.count))
    }

    /// Drains a generation, and inspects the calls in flight. This is also done within a long
    /// interval, as a hang may begin and end there.
    fn drain_and_inspect(&mut self, next: u32) -> Result<Drained> {
        // Before the switch: once the probes are paused, every call that returns looks like a
        // missed return.
        let missed_returns = MissedReturns::find(&self.node.maps);
        let switched_ns = self.drain(next)?;
        // Read before the frames: a missed return that the probes count in between is then reported
        // late, and not twice.
        let books = self.node.maps.books()?;
        let requests = self.live_requests();
        let mut threads = self.node.maps.busy_threads();
        let missed_returns = missed_returns.remove_from(&mut threads);
        // A call may have begun just after the probes were told to stop.
        let end_ns = if next == PAUSED {
            monotonic_ns()
        } else {
            switched_ns
        };
        let mut running =
            self.running
                .snapshot(&threads, &requests, end_ns, &self.probes, &mut self.node);
        let (calls, paths) = (&mut running.calls, self.settings.paths);
        let is_file_lock = self.settings.is_file_lock;
        let is_blocked = |call: &InFlight| call.age_ns >= BLOCKED_NS && !is_file_lock(&call.op);
        let has_blocked_calls = calls.iter().any(is_blocked) || !self.unprobed.is_empty();
        self.blocked
            .read_servers(has_blocked_calls, &self.node.mounts);
        if (self.unprobed).is_due(self.blocked.has_silent_server(), calls, &self.node) {
            self.unprobed.scan(calls, end_ns, &mut self.node);
        }
        let (mut found, ended) = self.unprobed.update(calls, end_ns, paths, &mut self.node);
        for wait in ended {
            self.counts.add_wait(
                wait,
                self.clock.wall_offset_ns,
                &self.blocked,
                &self.settings,
            );
        }
        (self.blocked).complete(calls, &mut found, end_ns, paths, &self.node.mounts);
        calls.append(&mut found);
        Ok(Drained {
            switched_ns,
            running,
            books,
            missed_returns,
        })
    }

    /// The requests in flight, by their ids, without those that can get no reply any more.
    fn live_requests(&mut self) -> Vec<(u64, Request)> {
        let NodeState {
            maps,
            mounts,
            daemons,
            ..
        } = &mut self.node;
        let disconnects = maps.disconnects.drain(|_| true);
        let mounted = mounts.mounted_clients();
        let mut live = Vec::new();
        for (key, request) in maps.requests.entries() {
            let can_be_answered = match request.call.layer {
                layer::FOP | layer::DAEMON_RPC if request.probe == 0 => {
                    let is_cut = |(space, time_ns): &(u64, u64)| {
                        *space == key.space && *time_ns > request.start_ns
                    };
                    daemons.serves(request.call.mount) && !disconnects.iter().any(is_cut)
                }
                layer::AIO => self.probes.sees_completions(),
                _ => {
                    mounted.contains(&ClientRef::of_mount(mounts.clients, request.call.mount))
                        && self.probes.probe(request.probe).is_some()
                }
            };
            if can_be_answered {
                live.push((key.id, request));
            } else if maps.requests.remove(&key) {
                self.counts.ledger.abandoned += 1;
            }
        }
        live
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        let mut links = std::mem::take(&mut self.base);
        links.extend(self.probes.take_links());
        links.extend(std::mem::take(&mut self.node.daemons).into_links());
        Link::detach_all(links);
        // Wait for the detacher before `tracefs` is dropped, which releases its locks.
        drop(std::mem::take(&mut self.detacher));
    }
}
