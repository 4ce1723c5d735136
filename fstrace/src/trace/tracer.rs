//! One run of the probes, from loading them to the last interval.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fstrace_common::count::{self, Books, Call, PAUSED, layer};
use fstrace_common::request::Request;

use super::arrivals::{Arrivals, Awaited};
use super::blocked::{BLOCKED_NS, Blocked};
use super::clock::Clock;
use super::detacher::Detacher;
use super::drain::{
    Ledger, Namer, Phantoms, Rows, Running, SlowCalls, Snapshot, StalledWaits, TargetNames,
    take_left_faults,
};
use super::gluster::Daemons;
use super::identity::{Owners, Resolver};
use super::journal::Journal;
use super::mounts::Mounts;
use super::probes::{Kallsyms, KernelProbes, Means};
use super::unseen::Unseen;
use super::{Settings, base, procfs};
use crate::kernel::{
    self, Btf, Diagnostics, Link, Loader, Maps, Sizes, Tracefs, access, monotonic_ns,
};
use crate::model::{InFlight, Interval, Layer, Record, Totals};

/// Within a longer interval the cells are drained this often, so that they do not fill up.
const DRAIN_EVERY: Duration = Duration::from_millis(1500);
const SWEEP_EVERY: Duration = Duration::from_secs(5);

/// It stays on the thread that made it. Dropping it detaches everything, and waits for that.
pub struct Tracer {
    settings: Settings,
    loader: Loader,
    tracefs: Result<Tracefs>,
    base: Vec<Link>,
    probes: KernelProbes,
    detacher: Detacher,
    world: World,
    generation: u32,
    clock: Clock,
    drained: Instant,
    swept: Instant,
    rows: Rows,
    slow: SlowCalls,
    early_slow: Vec<count::SlowCall>,
    running: Running,
    blocked: Blocked,
    unseen: Unseen,
    arrivals: Arrivals,
    ledger: Ledger,
}

/// The maps, and all that it takes to put names to what they hold.
struct World {
    maps: Maps,
    mounts: Mounts,
    owners: Owners,
    daemons: Daemons,
    targets: TargetNames,
    journal: Journal,
    rpc_by_process: bool,
}

/// What the probes had when a generation was drained.
struct Survey {
    switched_ns: u64,
    running: Snapshot,
    books: Books,
    phantoms: u64,
}

impl World {
    fn follow_mounts(&mut self, settings: &Settings) {
        self.mounts
            .follow(&mut self.maps, &settings.filter, &mut self.journal);
    }

    fn namer(&mut self) -> Namer<'_> {
        let Self {
            maps,
            mounts,
            owners,
            daemons,
            targets,
            journal,
            rpc_by_process,
        } = self;
        Namer {
            maps,
            mounts,
            owners,
            daemons,
            targets,
            journal,
            rpc_by_process: *rpc_by_process,
        }
    }
}

impl Tracer {
    /// Attaches to what is mounted. Nothing is counted until [`Tracer::begin`].
    pub fn attach(settings: Settings) -> Result<Self> {
        access::check()?;
        let kallsyms = settings.wants_kernel_probes().then(Kallsyms::read_ahead);
        let btf = Arc::new(Btf::of_kernel().context(access::NO_BTF)?);
        let offsets = kernel::offsets(&btf)?;
        let slow_ns = settings.slow.as_nanos() as u64;
        let constants = fstrace_common::settings::Settings {
            slow_ns,
            paths: settings.paths.into(),
            direct_flag: match settings.wants(Layer::Aio) {
                true => libc::O_DIRECT as u64,
                false => 0,
            },
            offsets,
        };
        let diagnostics = if log::log_enabled!(log::Level::Debug) {
            Diagnostics::On
        } else {
            Diagnostics::Off
        };
        let loader = Loader::new(
            &constants,
            Sizes {
                cells: settings.max_cells,
            },
            diagnostics,
        )
        .context(access::REFUSED)?;
        let mut maps = loader.maps()?;
        let resolver = Resolver::new(&settings.job_variables);
        resolver.install(&mut maps)?;
        let world = World {
            maps,
            mounts: Mounts::new(&btf)?,
            owners: Owners::new(resolver),
            daemons: Daemons::default(),
            targets: TargetNames::default(),
            journal: Journal::default(),
            rpc_by_process: !settings.filter.pids.is_empty(),
        };
        let mut tracer = Self {
            base: base::attach(&loader).context(access::REFUSED)?,
            tracefs: Tracefs::open(),
            probes: KernelProbes::new(btf, kallsyms.unwrap_or_default()),
            running: Running::new(offsets, settings.paths.then_some(slow_ns)),
            detacher: Detacher::default(),
            generation: PAUSED,
            clock: Clock::start(),
            drained: Instant::now(),
            swept: Instant::now(),
            rows: Rows::default(),
            slow: SlowCalls::default(),
            early_slow: Vec::new(),
            blocked: Blocked::default(),
            unseen: Unseen::new(),
            arrivals: Arrivals::default(),
            ledger: Ledger::default(),
            settings,
            loader,
            world,
        };
        for shortfall in access::shortfalls() {
            log::warn!("{shortfall}");
            tracer.world.journal.warn(shortfall);
        }
        tracer.follow()?;
        Ok(tracer)
    }

    /// Fails if a mechanism that was asked for by name cannot be had.
    pub fn check_choices(&self) -> Result<()> {
        self.probes.check_choice(self.settings.probes)?;
        self.world.daemons.check_choice(self.settings.gluster_hook)
    }

    pub fn traces_anything(&self) -> bool {
        self.world.daemons.traces_any()
            || crate::fs::traced()
                .map(|it| it.id)
                .into_iter()
                .any(|fs| self.probes.traces(fs))
    }

    /// The records that have arisen since the last call: so far, the mounts and probes.
    pub fn take_records(&mut self) -> Vec<Record> {
        self.world.journal.take()
    }

    /// Starts counting, and the first interval.
    pub fn begin(&mut self) {
        self.world
            .owners
            .resolver
            .read_older(procfs::numbers("/proc"));
        self.generation = 1;
        self.world.maps.control.set_generation(self.generation);
        self.clock = Clock::start();
        self.drained = Instant::now();
        self.arrivals.begin();
        self.unseen.scan(&[], 0, &mut self.world.namer());
        // Now, so that the first interval can name a server.
        (self.blocked).read_servers(!self.unseen.is_empty(), &self.world.mounts);
    }

    /// To be called a few times a second: it empties the queues and follows the mounts.
    pub fn poll(&mut self) -> Result<()> {
        self.follow()?;
        self.world.owners.collect(&mut self.world.maps);
        self.loader.flush_diagnostics();
        if self.generation != PAUSED && self.drained.elapsed() >= DRAIN_EVERY {
            self.survey(self.next_generation())?;
        }
        Ok(())
    }

    /// Ends an interval. The records are those that must go before it.
    pub fn tick(&mut self) -> Result<(Vec<Record>, Interval)> {
        let (interval, _) = self.close_interval(self.next_generation())?;
        Ok((self.take_records(), interval))
    }

    /// Stops counting, and ends the last interval.
    pub fn finish(&mut self) -> Result<(Vec<Record>, Interval, Totals)> {
        let (mut interval, in_flight) = self.close_interval(PAUSED)?;
        let mut books = self.world.maps.books()?;
        books.entered += self.world.maps.frames_entered();
        let totals = std::mem::take(&mut self.ledger).close(&books, in_flight, &mut interval.lost);
        Ok((self.take_records(), interval, totals))
    }

    fn next_generation(&self) -> u32 {
        3 - self.generation
    }

    fn follow(&mut self) -> Result<()> {
        self.world.follow_mounts(&self.settings);
        self.arrivals.open(self.awaited(), &mut self.world.journal);
        self.follow_with_probes()?;
        self.arrivals
            .close(&self.awaited(), &mut self.world.journal);
        Ok(())
    }

    fn awaited(&self) -> Awaited {
        let World {
            mounts, daemons, ..
        } = &self.world;
        let mut awaited = Awaited::new();
        for fs in mounts.file_systems() {
            let layers = self.probes.awaited(fs, &self.settings);
            awaited.extend(layers.into_iter().map(|layer| (fs, layer)));
        }
        let fs = crate::fs::gluster::GLUSTER;
        for (id, _) in mounts.live().filter(|(_, it)| it.mount.fs == fs) {
            let layers = daemons.awaited(id, &self.settings);
            awaited.extend(layers.into_iter().map(|layer| (fs, layer)));
        }
        awaited
    }

    fn follow_with_probes(&mut self) -> Result<()> {
        let World {
            maps,
            mounts,
            owners,
            daemons,
            journal,
            ..
        } = &mut self.world;
        owners.resolver.follow_lustre(maps, journal);
        let means = Means {
            settings: &self.settings,
            loader: &self.loader,
            tracefs: &self.tracefs,
        };
        self.probes.follow(
            &mounts.file_systems(),
            &means,
            maps,
            &mut self.detacher,
            journal,
        )?;
        daemons.follow(mounts, maps, &means, &mut self.detacher, journal);
        let by_daemon = |fs| fs == crate::fs::gluster::GLUSTER && !self.probes.traces(fs);
        mounts.record(
            |fs| {
                if by_daemon(fs) {
                    Layer::Fop
                } else {
                    Layer::Vfs
                }
            },
            journal,
        );
        Ok(())
    }

    /// Moves the probes on to `next`, and empties the generation that they leave. Gives the time
    /// of the switch.
    fn drain(&mut self, next: u32) -> Result<u64> {
        let idle = std::mem::replace(&mut self.generation, next);
        let maps = &mut self.world.maps;
        maps.control.set_generation(next);
        let switched_ns = monotonic_ns();
        self.drained = Instant::now();
        maps.control.wait_for_probes()?;
        let is_idle = |call: &Call| u32::from(call.generation) == idle;
        let mut cells = maps.cells.drain(is_idle);
        cells.extend(maps.overflow.drain(is_idle));
        // Once the probes are paused, no fault will be resumed.
        let now_ns = if next == PAUSED {
            u64::MAX
        } else {
            switched_ns
        };
        cells.extend(take_left_faults(maps, now_ns));
        // One of the new generation waits, so as to be listed in the interval of its row.
        self.early_slow.extend(maps.slow.drain());
        let slow = self.early_slow.extract_if(.., |slow| is_idle(&slow.call));
        let slow = slow.collect();
        self.ledger.slow += maps.control.slow_calls(idle);
        // After the cells, so that each of their owners and mounts is there to be found.
        self.world.owners.collect(maps);
        self.world.follow_mounts(&self.settings);
        let mut namer = self.world.namer();
        let answers = cells.iter().filter(|(call, _)| call.layer == layer::FOP);
        self.unseen
            .note_answers(answers.map(|(call, _)| call.mount));
        self.ledger.completed += self.rows.add(cells, &mut namer);
        self.slow.add(
            slow,
            self.clock.wall_offset_ns,
            &self.settings.filter,
            &self.blocked,
            &mut namer,
        );
        if self.swept.elapsed() >= SWEEP_EVERY {
            self.world.owners.sweep(&mut self.world.maps);
            self.world
                .targets
                .sweep(&mut self.world.maps, &self.world.mounts);
            self.swept = Instant::now();
        }
        Ok(switched_ns)
    }

    /// With the number of calls that the probes have in flight.
    fn close_interval(&mut self, next: u32) -> Result<(Interval, u64)> {
        let survey = self.survey(next)?;
        let mut interval = self.clock.lap(survey.switched_ns, &mut self.world.journal);
        interval.in_flight = survey.running.calls;
        interval.rows = self.rows.take();
        interval.slow = self.slow.take();
        interval.slow_omitted = self.ledger.new_slow_omitted(interval.slow.len() as u64);
        interval.lost = self.ledger.new_losses(&survey.books, survey.phantoms);
        interval.retired = self.world.owners.take_retired();
        Ok((interval, survey.running.count))
    }

    /// Drains, and looks at the running calls. Within a long interval too, as a hang may begin and
    /// end there.
    fn survey(&mut self, next: u32) -> Result<Survey> {
        // Before the switch: once the probes are paused, every call that returns looks like one.
        let phantoms = Phantoms::find(&self.world.maps);
        let switched_ns = self.drain(next)?;
        // Read before the frames: a phantom that is written off in between is then told of late,
        // and not twice.
        let books = self.world.maps.books()?;
        let requests = self.live_requests();
        let mut threads = self.world.maps.busy_threads();
        let phantoms = phantoms.remove_from(&mut threads);
        // A call may have begun just after the probes were told to stop.
        let end_ns = if next == PAUSED {
            monotonic_ns()
        } else {
            switched_ns
        };
        let mut namer = self.world.namer();
        let mut running =
            self.running
                .snapshot(&threads, &requests, end_ns, &self.probes, &mut namer);
        let (calls, paths) = (&mut running.calls, self.settings.paths);
        let is_blocked = |call: &InFlight| call.age_ns >= BLOCKED_NS && !call.op.is_file_lock();
        let has_blocked_calls = calls.iter().any(is_blocked) || !self.unseen.is_empty();
        self.blocked.read_servers(has_blocked_calls, namer.mounts);
        if (self.unseen).is_due(self.blocked.has_silent_server(), calls, &namer) {
            self.unseen.scan(calls, end_ns, &mut namer);
        }
        let timed = calls.len();
        let ended = self.unseen.add_to(calls, end_ns, paths, &mut namer);
        let mut stalled = StalledWaits {
            rows: &mut self.rows,
            slow: &mut self.slow,
            ledger: &mut self.ledger,
            wall_offset_ns: self.clock.wall_offset_ns,
        };
        for wait in ended {
            stalled.add(wait, &self.blocked, &self.settings);
        }
        (self.blocked).complete(calls, timed, end_ns, paths, &self.world.mounts);
        Ok(Survey {
            switched_ns,
            running,
            books,
            phantoms,
        })
    }

    /// The requests in flight, by their ids, without those that can get no reply any more.
    fn live_requests(&mut self) -> Vec<(u64, Request)> {
        let World {
            maps,
            mounts,
            daemons,
            ..
        } = &mut self.world;
        let disconnects = maps.disconnects.drain(|_| true);
        let mounted = mounts.file_systems();
        let mut live = Vec::new();
        for (key, request) in maps.requests.entries() {
            let can_be_answered = match request.call.layer {
                layer::FOP | layer::GLUSTER_RPC => {
                    let is_cut = |(space, time_ns): &(u64, u64)| {
                        *space == key.space && *time_ns > request.start_ns
                    };
                    daemons.serves(request.call.mount) && !disconnects.iter().any(is_cut)
                }
                layer::AIO => self.probes.sees_completions(),
                layer::LUSTRE_RPC => mounted.contains(&crate::fs::lustre::LUSTRE),
                _ => mounted.contains(&crate::fs::ceph::CEPH),
            };
            if can_be_answered {
                live.push((key.id, request));
            } else if maps.requests.remove(&key) {
                self.ledger.abandoned += 1;
            }
        }
        live
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        let mut links = std::mem::take(&mut self.base);
        links.extend(self.probes.take_links());
        links.extend(std::mem::take(&mut self.world.daemons).into_links());
        Link::detach_all(links);
        // Before tracefs goes, and its locks with it.
        drop(std::mem::take(&mut self.detacher));
    }
}
