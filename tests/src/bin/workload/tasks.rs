//! The tasks that repeat one kind of call.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Barrier;
use std::thread;

use anyhow::Result;
use fstrace_tests::Ledger;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{Mode, mkdirat};
use nix::sys::statfs::fstatfs;

use crate::buffer::{Buffer, PAGE, read_write};
use crate::{child, ready};

pub fn statfs(dir: &Path, threads: u32, each: u32) -> Result<Ledger> {
    in_threads(threads, |_, ledger| {
        for _ in 0..each {
            ledger.call("statfs", || Ok(nix::sys::statfs::statfs(dir)?))?;
        }
        Ok(())
    })
}

pub fn forks(dir: &Path, count: u32, reuse: &[u32]) -> Result<Ledger> {
    let dir = File::open(dir)?;
    ready()?;
    let mut ledger = Ledger::new();
    for index in 0..count as usize {
        let call = || Ok(fstatfs(&dir).map(drop)?);
        let pid = child::run(reuse.get(index).copied(), call)?;
        ledger.children.push(pid);
    }
    Ok(ledger)
}

pub fn direct(path: &Path, size: usize, writes: u32, reads: u32) -> Result<Ledger> {
    let file = read_write(true).create(true).open(path)?;
    let mut buffer = Buffer::new(size);
    ready()?;
    let mut ledger = Ledger::new();
    for block in 0..u64::from(writes) {
        ledger.transfer("write", || file.write_at(&buffer, block * size as u64))?;
    }
    for block in 0..u64::from(reads) {
        ledger.transfer("read", || file.read_at(&mut buffer, block * size as u64))?;
    }
    Ok(ledger)
}

pub fn many_files(dir: &Path, count: u32, slow_writes: u32) -> Result<Ledger> {
    const PER_DIRECTORY: u32 = 1000;
    ready()?;
    let mut ledger = Ledger::new();
    for index in 0..count {
        let parent = dir.join((index / PER_DIRECTORY).to_string());
        if index % PER_DIRECTORY == 0 {
            ledger.call("mkdir", || fs::create_dir(&parent))?;
        }
        let path = parent.join(index.to_string());
        let file = ledger.call("create", || File::create_new(path))?;
        ledger.transfer("write", || file.write_at(&[0; 100], 0))?;
        if index == count / 2 {
            let slow = ledger.call("create", || File::create_new(dir.join("slow")))?;
            for _ in 0..slow_writes {
                ledger.transfer("write", || slow.write_at(&[0; 100], 0))?;
                ledger.call("fsync", || slow.sync_all())?;
            }
        }
    }
    Ok(ledger)
}

pub fn mkdirs(dir: &Path, count: u32) -> Result<Ledger> {
    let dir = File::open(dir)?;
    ready()?;
    let mut ledger = Ledger::new();
    for index in 0..count {
        mkdir(&mut ledger, &dir, &format!("new{index}"))?;
    }
    Ok(ledger)
}

pub fn parallel_mkdirs(dir: &Path, threads: u32, one_directory: bool) -> Result<Ledger> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let mut places = Vec::new();
    for index in 0..threads {
        places.push(if one_directory {
            (File::open(dir)?, format!("new{index}"))
        } else {
            let parent = dir.join(format!("d{index}"));
            fs::create_dir(&parent)?;
            (File::open(parent)?, "new".to_owned())
        });
    }
    in_threads(threads, |index, ledger| {
        let (parent, name) = &places[index];
        mkdir(ledger, parent, name)
    })
}

pub fn fsync_among_reads(path: &Path, reads: u32) -> Result<Ledger> {
    let file = read_write(false).create_new(true).open(path)?;
    let mut buffer = Buffer::new(PAGE);
    file.write_all_at(&buffer, 0)?;
    file.sync_all()?;
    file.read_exact_at(&mut buffer, 0)?;
    ready()?;
    let mut ledger = Ledger::new();
    for index in 0..reads {
        if index == reads / 2 {
            ledger.transfer("write", || file.write_at(&buffer, 0))?;
            ledger.call("fsync", || file.sync_all())?;
        }
        ledger.transfer("read", || file.read_at(&mut buffer, 0))?;
    }
    Ok(ledger)
}

fn mkdir(ledger: &mut Ledger, parent: &File, name: &str) -> Result<()> {
    Ok(ledger.call("mkdir", || Ok(mkdirat(parent, name, Mode::S_IRWXU)?))?)
}

/// Starts the threads as the last step of the preparation, and lets them all go at once.
fn in_threads(
    threads: u32,
    work: impl Fn(usize, &mut Ledger) -> Result<()> + Sync,
) -> Result<Ledger> {
    let barrier = Barrier::new(threads as usize + 1);
    let (barrier, work) = (&barrier, &work);
    thread::scope(|scope| {
        let spawn = |index| {
            let builder = thread::Builder::new().name(format!("worker{index}"));
            let body = move || {
                let mut ledger = Ledger::new();
                barrier.wait();
                work(index, &mut ledger).map(|()| ledger)
            };
            builder.stack_size(128 << 10).spawn_scoped(scope, body)
        };
        let workers: Vec<_> = (0..threads as usize).map(spawn).collect();
        let workers = workers.into_iter().collect::<Result<Vec<_>, _>>();
        let workers = workers.unwrap_or_else(|error| {
            // Returning would wait for the threads at the barrier for ever.
            eprintln!("cannot start {threads} threads: {error}");
            std::process::exit(1)
        });
        let told = ready();
        barrier.wait();
        told?;
        let mut ledger = Ledger::new();
        for worker in workers {
            ledger.merge(worker.join().expect("a worker panicked")?);
        }
        Ok(ledger)
    })
}
