//! Runs test commands side by side, passes their output on, and adds it to the tally.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    sync::Mutex,
    time::Instant,
};

use anyhow::{Context, Result, anyhow};

use super::{
    room::{CpuNeed, Room},
    tally::Tally,
};

pub struct Job {
    /// They must not overlap, and run in this order.
    pub steps: Vec<Step>,
    pub need: CpuNeed,
}

/// A command with nothing left to build. A compiler takes every CPU, and a guest beside it would
/// see its healthy servers as slow.
pub struct Step {
    name: String,
    command: Command,
}

impl Step {
    pub fn new(name: impl Into<String>, command: Command) -> Self {
        Self {
            name: name.into(),
            command,
        }
    }
}

/// Starts the jobs in the order given, each as soon as there is room for it.
pub fn run(jobs: Vec<Job>, room: Room, tally: &mut Tally) -> Result<()> {
    let tally = Mutex::new(tally);
    let work = |job: Job| {
        for Step { name, command } in job.steps {
            let (output, succeeded) = relay(&name, command)?;
            let mut tally = tally.lock().map_err(|_| anyhow!("a job panicked"))?;
            tally.add(&name, &output, succeeded);
        }
        Ok(())
    };
    room.fill(jobs.into_iter().map(|job| (job.need, move || work(job))))
}

/// Passes on each line of a part's output under its name. Gives the output, and whether it succeeded.
fn relay(part: &str, mut command: Command) -> Result<(String, bool)> {
    let start = Instant::now();
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()?;
    let pipe = child.stdout.take().context("the tests have no output")?;
    let mut output = String::new();
    for line in BufReader::new(pipe).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        println!("[{part}] {line}");
        output += &(line + "\n");
    }
    let succeeded = child.wait()?.success();
    println!("[{part}] took {} s", start.elapsed().as_secs());
    Ok((output, succeeded))
}
