//! Picks the tests that suit the lab, and runs them one at a time, in order.

use std::collections::HashMap;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Result, anyhow, bail};
use libtest_mimic::{Arguments, Trial};
use nix::time::ClockId;

use crate::session::{Prepare, without_panic};
use crate::{Act, Check, Feature, Fs, Lab, Recording, Session, act};

type Alone = Box<dyn FnOnce(&Lab) -> Result<()> + Send>;

enum Body {
    Alone(Alone),
    In(&'static Session, Prepare),
}

/// The promises that `cargo xtask test` checks in every lab, even without `--full`.
#[derive(Clone, Copy)]
pub enum Promise {
    /// Counts, bytes and errors are exactly the workload's.
    ExactCounts,
    /// A call that waits for a stopped server is listed and timed.
    BlockedCalls,
}

/// A guest's topics are divided among several boots, which can run at once.
#[derive(Clone, Copy, PartialEq)]
pub enum Boot {
    /// This and the next take about as long as each other.
    First,
    Second,
    /// The file systems that borrow the Ceph lab's guest, such as NFS.
    OtherMounts,
}

/// Which of a lab's tests to run, as `FSTRACE_TEST_SHARE` says.
#[derive(Clone, Copy)]
enum Share {
    All,
    Promises,
    Boot(Boot),
}

impl Share {
    fn from_env() -> Result<Self> {
        Ok(match env::var("FSTRACE_TEST_SHARE").as_deref() {
            Err(_) | Ok("all") => Self::All,
            Ok("promises") => Self::Promises,
            Ok("first-half") => Self::Boot(Boot::First),
            Ok("second-half") => Self::Boot(Boot::Second),
            Ok("other-mounts") => Self::Boot(Boot::OtherMounts),
            Ok(other) => bail!("FSTRACE_TEST_SHARE names an unknown share: {other}"),
        })
    }

    fn includes(self, test: &Test, boot: Boot) -> bool {
        match self {
            Self::All => true,
            Self::Promises => test.promise.is_some(),
            Self::Boot(wanted) => wanted == boot,
        }
    }
}

pub struct Test {
    name: String,
    labs: &'static [Fs],
    /// The one of Debian's kernels that it runs on with Ceph, if not on all.
    ceph_kernel: Option<&'static str>,
    needs_servers_here: bool,
    is_native: bool,
    needs: Vec<Feature>,
    promise: Option<Promise>,
    body: Body,
}

impl Test {
    /// A test for every lab, which starts whatever it needs itself.
    pub fn new(
        name: impl Into<String>,
        body: impl FnOnce(&Lab) -> Result<()> + Send + 'static,
    ) -> Self {
        Self::with(name.into(), Body::Alone(Box::new(body)))
    }

    /// A test that acts during a shared recording, and returns what to [`check`](crate::check)
    /// once that has ended. It must leave the lab as it found it.
    pub fn during(
        session: &'static Session,
        name: impl Into<String>,
        body: impl FnOnce(&Lab, &Recording) -> Result<Check> + Send + 'static,
    ) -> Self {
        Self::before(session, name, |_| act(body))
    }

    /// Likewise, but it prepares before the recording starts, and returns how to [`act`].
    pub fn before(
        session: &'static Session,
        name: impl Into<String>,
        body: impl FnOnce(&Lab) -> Result<Act> + Send + 'static,
    ) -> Self {
        Self::with(name.into(), Body::In(session, Box::new(body)))
    }

    fn with(name: String, body: Body) -> Self {
        Self {
            name,
            labs: &[Fs::Gluster, Fs::Ceph, Fs::Lustre],
            ceph_kernel: None,
            needs_servers_here: false,
            is_native: false,
            needs: Vec::new(),
            promise: None,
            body,
        }
    }

    /// Leaves it out of the other labs.
    pub fn on(mut self, labs: &'static [Fs]) -> Self {
        self.labs = labs;
        self
    }

    /// Leaves it out of the Ceph guests with Debian's other kernels. RHEL's run everything.
    pub fn on_ceph_with(mut self, kernel: &'static str) -> Self {
        self.ceph_kernel = Some(kernel);
        self
    }

    /// For what does not depend on the file system: natively, on Debian's oldest, and on RHEL's.
    pub fn on_newest_and_oldest(self) -> Self {
        self.on(&[Fs::Gluster, Fs::Ceph]).on_ceph_with("5.10")
    }

    /// For what does not depend on the kernel either: only in the Gluster lab on this machine's.
    pub fn natively(mut self) -> Self {
        self.is_native = true;
        self.on(&[Fs::Gluster])
    }

    /// Leaves it out of the Lustre lab whose servers are in another guest.
    pub fn beside_the_servers(mut self) -> Self {
        self.needs_servers_here = true;
        self
    }

    /// Has it run in every lab that it suits, even without `--full`.
    pub fn proves(mut self, promise: Promise) -> Self {
        self.promise = Some(promise);
        self
    }

    fn suits(&self, lab: &Lab) -> bool {
        let is_other_guest = self.ceph_kernel.is_some_and(|it| it != lab.kernel) && !lab.is_rhel();
        self.labs.contains(&lab.fs)
            && !(lab.fs == Fs::Ceph && is_other_guest)
            && !(self.needs_servers_here && lab.has_servers_apart)
            && !(self.is_native && lab.has(Feature::Guest))
    }

    /// Has it reported as ignored where the kernel lacks `feature`.
    pub fn needs(mut self, feature: Feature) -> Self {
        self.needs.push(feature);
        self
    }
}

/// The chosen tests of one session. They all run when the first of them has its turn.
#[derive(Default)]
struct Group {
    waiting: Vec<Prepare>,
    verdicts: Option<Result<Vec<Result<()>>>>,
}

impl Group {
    fn join(group: &Arc<Mutex<Self>>, session: &'static Session, test: Prepare) -> Alone {
        let waiting = &mut group.lock().expect("no holder panics").waiting;
        let index = waiting.len();
        waiting.push(test);
        let group = Arc::clone(group);
        Box::new(move |lab| {
            let Self { waiting, verdicts } = &mut *group.lock().expect("no holder panics");
            let run = || without_panic(|| session.run(lab, std::mem::take(waiting)));
            match verdicts.get_or_insert_with(run) {
                Ok(verdicts) => std::mem::replace(&mut verdicts[index], Ok(())),
                Err(error) => Err(anyhow!("the shared recording failed: {error:#}")),
            }
        })
    }
}

/// The `main` of a test binary, given each topic's boot, name and tests.
///
/// Many run in one boot. So a test that changes its guest for good, by moving the clock or by
/// lockdown, belongs in the last topics, such as `refusals::last_of_all`.
pub fn run(topics: Vec<(Boot, &str, Vec<Test>)>) -> Result<ExitCode> {
    let mut arguments = Arguments::from_args();
    // The tests stall servers and trace the whole node.
    arguments.test_threads = Some(1);
    let lab = Lab::from_env()?;
    if lab.is_none() && !arguments.list {
        eprintln!("No end-to-end test runs outside a lab. Run them with `cargo xtask test`.");
    }
    let share = Share::from_env()?;
    let mut groups = HashMap::new();
    let mut trials = Vec::new();
    for (boot, topic, tests) in topics {
        for test in tests.into_iter().filter(|test| share.includes(test, boot)) {
            let name = format!("{topic}::{}", test.name);
            let skipped = Trial::test(&name, || Err("this test cannot run here".into()));
            let lab = match &lab {
                Some(lab) if !test.suits(lab) => continue,
                Some(lab) if test.needs.iter().all(|feature| lab.has(*feature)) => lab.clone(),
                _ => {
                    trials.push(skipped.with_ignored_flag(true));
                    continue;
                }
            };
            let body = match test.body {
                Body::Alone(body) => body,
                Body::In(..) if arguments.is_filtered_out(&skipped) => {
                    trials.push(skipped);
                    continue;
                }
                Body::In(session, test) => {
                    Group::join(groups.entry(session.name).or_default(), session, test)
                }
            };
            trials.push(Trial::test(name, move || {
                timed(|| body(&lab)).map_err(|error| {
                    // At once, as a guest may not live until the summary.
                    eprintln!("\n{error:#}");
                    format!("{error:#}").into()
                })
            }));
        }
    }
    let conclusion = libtest_mimic::run(&arguments, trials);
    let _ = fs::remove_dir_all(Lab::scratch());
    Ok(conclusion.exit_code())
}

/// Shows which tests the suite's time goes to.
fn timed<T>(test: impl FnOnce() -> T) -> T {
    // The lab's `add-uptime` moves the ordinary clock by days, and leaves this one alone.
    let now = || {
        ClockId::CLOCK_MONOTONIC_RAW
            .now()
            .map_or(Duration::ZERO, Duration::from)
    };
    let start = now();
    let verdict = test();
    if let seconds @ 1.. = now().saturating_sub(start).as_secs() {
        print!("({seconds} s) ");
    }
    verdict
}

/// A scenario that runs once, for the first of the tests that check its result.
pub struct Shared<T> {
    scenario: fn(&Lab) -> Result<T>,
    result: OnceLock<Result<T>>,
}

impl<T> Shared<T> {
    pub const fn new(scenario: fn(&Lab) -> Result<T>) -> Self {
        Self {
            scenario,
            result: OnceLock::new(),
        }
    }

    pub fn get(&self, lab: &Lab) -> Result<&T> {
        let run = || without_panic(|| (self.scenario)(lab));
        let result = self.result.get_or_init(run).as_ref();
        result.map_err(|error| anyhow!("the shared scenario failed: {error:#}"))
    }
}
