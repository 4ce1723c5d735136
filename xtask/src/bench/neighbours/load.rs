//! The jobs of a scene: processes that repeat one call, and time it themselves.

use std::{
    env,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    process::{self, Child, Command, Stdio},
    sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

/// Each thread has a file of its own, which is there already.
pub const FILES: usize = 20;
pub const FILE_BYTES: usize = 4 << 20;
const PAGE: usize = 4096;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Call {
    Read(usize),
    CachedRead(usize),
    Write(usize),
    /// Makes a directory and removes it.
    Metadata,
}

#[derive(Serialize, Deserialize)]
pub struct Load {
    pub dir: PathBuf,
    /// One thread for each.
    pub files: std::ops::Range<usize>,
    /// The second is made from the first mark to the second.
    pub calls: [Call; 2],
    pub pause: Duration,
}

pub struct RunningLoad(Child);

impl Load {
    pub fn start(&self, job: &str) -> Result<RunningLoad> {
        let mut command = Command::new(env::current_exe()?);
        command.args(["bench-stage", "load", &serde_json::to_string(self)?]);
        command
            .env("SLURM_JOB_ID", job)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        Ok(RunningLoad(command.spawn()?))
    }

    /// Each line of the input is a mark, and its end stops the calls.
    pub fn run(&self) -> Result<()> {
        let timer = Timer::default();
        thread::scope(|scope| {
            let repeat = |file| {
                let timer = &timer;
                scope.spawn(move || self.repeat(file, timer))
            };
            let threads = Vec::from_iter(self.files.clone().map(repeat));
            for _ in io::stdin().lines() {
                timer.marks.fetch_add(1, Relaxed);
            }
            timer.has_ended.store(true, Relaxed);
            (threads.into_iter()).try_for_each(|it| it.join().ok().context("a thread panicked")?)
        })?;
        let [beside, between] = [0, 1].map(|at| {
            timer.total_ns[at].load(Relaxed) as f64 / timer.calls[at].load(Relaxed) as f64
        });
        println!("{}", between / beside);
        Ok(())
    }

    fn repeat(&self, number: usize, timer: &Timer) -> Result<()> {
        let path = file(&self.dir, number);
        let open = |flags| {
            File::options()
                .read(true)
                .write(true)
                .custom_flags(flags)
                .open(&path)
        };
        let (direct, cached) = (open(nix::libc::O_DIRECT)?, open(0)?);
        let mut memory = vec![1; FILE_BYTES + PAGE];
        let start = memory.as_ptr().align_offset(PAGE);
        let buffer = &mut memory[start..];
        for turn in (0..).take_while(|_| !timer.has_ended.load(Relaxed)) {
            let at = usize::from(timer.marks.load(Relaxed) == 1);
            let offset = |size: usize| (turn * size % FILE_BYTES) as u64;
            let began = Instant::now();
            match self.calls[at] {
                Call::Read(size) => direct.read_exact_at(&mut buffer[..size], offset(size))?,
                Call::CachedRead(size) => cached.read_exact_at(&mut buffer[..size], 0)?,
                Call::Write(size) => direct.write_all_at(&buffer[..size], offset(size))?,
                Call::Metadata => {
                    let name = path
                        .with_extension("d")
                        .join(format!("{}-{turn}", process::id()));
                    fs::create_dir(&name).and_then(|()| fs::remove_dir(&name))?;
                }
            }
            timer.total_ns[at].fetch_add(began.elapsed().as_nanos() as u64, Relaxed);
            timer.calls[at].fetch_add(1, Relaxed);
            thread::sleep(self.pause);
        }
        Ok(())
    }
}

#[derive(Default)]
struct Timer {
    marks: AtomicUsize,
    has_ended: AtomicBool,
    /// Outside the marks, and between them.
    calls: [AtomicU64; 2],
    total_ns: [AtomicU64; 2],
}

impl RunningLoad {
    pub fn mark(&mut self) -> Result<()> {
        Ok(writeln!(self.0.stdin.as_ref().context("it has no input")?)?)
    }

    /// Gives its mean latency between the marks, over that outside them.
    pub fn stop(self) -> Result<f64> {
        let output = self.0.wait_with_output()?;
        ensure!(output.status.success(), "a job failed");
        Ok(String::from_utf8(output.stdout)?.trim().parse()?)
    }
}

fn file(dir: &Path, number: usize) -> PathBuf {
    dir.join(number.to_string())
}

pub fn prepare(dir: &Path) -> Result<()> {
    for number in 0..FILES {
        let mut data = File::create(file(dir, number))?;
        data.write_all(&vec![1; FILE_BYTES])?;
        data.sync_all()?;
        fs::create_dir(file(dir, number).with_extension("d"))?;
    }
    Ok(())
}
