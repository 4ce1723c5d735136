//! Readers on several mounts while their servers are frozen, and what fstrace says meanwhile.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use fstrace_tests::{Call, Capture, Lab, Recording, Report};

use crate::any_fs::Kind;
use crate::support::{self, Blocked, direct, now_ns, text};

/// On each mount.
const READERS: usize = 3;
/// Long enough for `stuck`.
const HOLD: Duration = Duration::from_secs(4);

/// A process that waits in one direct read, which no cache can answer.
struct Reader {
    kind: &'static str,
    job: String,
    file: PathBuf,
    pid: u32,
    /// How long the read took in the end.
    duration_ns: u64,
}

pub struct Freeze {
    readers: Vec<Reader>,
    /// Begun before the freeze, and ended during it.
    ended: Capture,
    /// Begun and ended during it.
    later: Capture,
    /// With no recording to help it.
    blocked: Blocked,
}

impl Freeze {
    pub fn run(lab: &Lab, name: &str, kinds: &[&Kind], servers: &[&str]) -> Result<Self> {
        let (mut mounts, mut waiting) = (Vec::new(), Vec::new());
        for (index, kind) in kinds.iter().enumerate() {
            let (mount, mounted) = kind.mount(lab)?;
            mounts.push(mounted);
            let job = format!("870{index}");
            for _ in 0..READERS {
                let file = mount.join(format!("frozen-{}", now_ns()?));
                direct(&file, 1, 0).run()?;
                let workload = direct(&file, 0, 1).job(&job).prepare()?;
                waiting.push((workload, kind.name, job.clone(), file));
            }
        }
        let ended = Recording::start(lab, &format!("{name}-ended"), &[])?;

        let stalls = servers.iter().map(|server| lab.stall(server));
        let stalls = stalls.collect::<Result<Vec<_>>>()?;
        for (workload, ..) in &mut waiting {
            workload.go()?;
            workload.wait_until_blocked(libc::SYS_pread64, 1)?;
        }
        thread::sleep(HOLD);
        let ended = ended.stop()?;
        let later = Recording::start(lab, &format!("{name}-later"), &[])?;
        later.wait_for_intervals(2)?;
        let later = later.stop()?;
        let blocked = support::blocked(&[])?;
        stalls.into_iter().try_for_each(|stall| stall.undo())?;

        let mut readers = Vec::new();
        for (workload, kind, job, file) in waiting {
            let ledger = workload.finish()?;
            readers.push(Reader {
                kind,
                job,
                file,
                pid: ledger.pid,
                duration_ns: ledger.mean_ns("read"),
            });
        }
        Ok(Self {
            readers,
            ended,
            later,
            blocked,
        })
    }

    /// The `vfs` call of each reader on this kind of mount, which must all be there.
    fn reads(&self, kind: &Kind, in_flight: &[Call]) -> Result<Vec<Call>> {
        let mut reads = Vec::new();
        for reader in self.readers.iter().filter(|it| it.kind == kind.name) {
            let is_its = |call: &&Call| call.pid == Some(reader.pid) && call.layer == "vfs";
            let calls = Vec::from_iter(in_flight.iter().filter(is_its));
            let [call] = calls[..] else {
                bail!("{} is not once among {in_flight:#?}", reader.pid);
            };
            assert_eq!(
                (&*call.op, call.job.as_deref(), call.path.as_deref()),
                ("read", Some(&*reader.job), Some(text(&reader.file)))
            );
            assert!(call.age_ns <= Some(reader.duration_ns), "{call:?}");
            reads.push(call.clone());
        }
        assert_eq!(reads.len(), READERS);
        Ok(reads)
    }

    /// Checks the recording that saw the reads begin, and gives them.
    pub fn in_ended(&self, kind: &Kind) -> Result<Vec<Call>> {
        let report = self.ended.report(&["--layer=vfs"])?;
        let reads = self.reads(kind, &report.in_flight)?;
        for read in &reads {
            let is_timed = read.age_ns >= Some(HOLD.as_nanos() as u64) && !read.at_least;
            assert!(is_timed, "{read:?}");
        }
        assert_stuck(&report)?;
        self.ended.document()?.totals.check_nothing_lost()?;
        Ok(reads)
    }

    /// Checks the recording that began and ended while they waited, and gives them.
    pub fn in_later(&self, kind: &Kind) -> Result<Vec<Call>> {
        let document = self.later.document()?;
        let mut probes = document.all("probe");
        assert!(probes.any(|it| it["fs"] == kind.fs && it["status"] == "attached"));
        document.totals.check_nothing_lost()?;
        self.reads(kind, &self.later.report(&["--layer=vfs"])?.in_flight)
    }

    /// Checks what `fstrace blocked` said, and gives the reads.
    pub fn in_blocked(&self, kind: &Kind) -> Result<Vec<Call>> {
        self.reads(kind, &self.blocked.in_flight)
    }
}

fn assert_stuck(report: &Report) -> Result<()> {
    let finding = report.findings("stuck").next().map(drop);
    finding.with_context(|| format!("not stuck: {:#?}", report.findings))
}
