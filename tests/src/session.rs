//! One recording shared by many tests, as attaching probes takes seconds in an emulated guest.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use crate::{Capture, Document, Lab, Recording, Report};

/// A way to run `record`. The tests that name it act one after another while it runs.
pub struct Session {
    /// Names the capture.
    pub name: &'static str,
    pub args: &'static [&'static str],
}

/// What a test does before the recording starts.
pub(crate) type Prepare = Box<dyn FnOnce(&Lab) -> Result<Act> + Send>;
/// What it does during the recording.
pub type Act = Box<dyn FnOnce(&Lab, &Recording) -> Result<Check>>;
/// What it asserts afterwards.
pub type Check = Box<dyn FnOnce(&Seen) -> Result<()>>;

pub fn act(body: impl FnOnce(&Lab, &Recording) -> Result<Check> + 'static) -> Result<Act> {
    Ok(Box::new(body))
}

pub fn check(body: impl FnOnce(&Seen) -> Result<()> + 'static) -> Result<Check> {
    Ok(Box::new(body))
}

/// The result of a session.
pub struct Seen {
    pub capture: Capture,
    pub document: Document,
    /// Every layer, by job, pid, operation and mount.
    pub layers: Report,
    /// The same, but only the rows of [`Lab::layer`].
    pub report: Report,
}

impl Seen {
    pub fn read(lab: &Lab, capture: Capture) -> Result<Self> {
        let layers = capture.report(&["--layer", "all", "--by", "job,pid,op,mount"])?;
        Ok(Self {
            document: capture.document()?,
            report: layers.in_layer(lab.layer()),
            layers,
            capture,
        })
    }
}

impl Session {
    /// Gives each test's verdict, in order. One test's failure does not stop the others.
    pub(crate) fn run(&self, lab: &Lab, tests: Vec<Prepare>) -> Result<Vec<Result<()>>> {
        let acts = advance(tests.into_iter().map(Ok).collect(), |test| test(lab));
        let recording = Recording::start(lab, self.name, self.args)?;
        let checks = advance(acts, |act| act(lab, &recording));
        let seen = Seen::read(lab, recording.stop()?)?;
        Ok(advance(checks, |check| check(&seen)))
    }
}

/// Takes the tests that have not failed yet one phase further.
fn advance<T, U>(tests: Vec<Result<T>>, phase: impl Fn(T) -> Result<U>) -> Vec<Result<U>> {
    let (mut said, all) = (Instant::now(), tests.len());
    let step = |(index, test): (usize, Result<T>)| {
        let next = without_panic(|| phase(test?));
        // A guest that stays silent for long is taken to hang.
        if said.elapsed() > Duration::from_secs(60) {
            println!("{} of {all} tests are through this phase", index + 1);
            said = Instant::now();
        }
        next
    };
    tests.into_iter().enumerate().map(step).collect()
}

pub(crate) fn without_panic<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        Err(anyhow!("{}", text.unwrap_or("it panicked")))
    })
}
