//! The known calls, and the process that makes them. A thread that waits for a hung file system
//! cannot be killed, so they are never made by the one that traces.
//!
//! The process makes the calls once for each line of its input, and answers each with a line. When
//! the input ends, as it does however the tracing process ends, it removes its scratch folder.

use std::io::{self, BufRead, Write};
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd;
use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::kernel::procfs;
use crate::trace::Account;

/// The hidden command that runs [`make_known_calls`].
pub const CALLS_COMMAND: &str = "make-known-calls";

/// The size of each read and write. Direct I/O needs whole pages, which have up to 64 KiB.
pub const BLOCK_BYTES: u64 = 64 << 10;

const FOLDERS: u64 = 7;
const RENAMES: u64 = 5;
pub const FILES: u64 = 3;
const WRITES: u64 = 11;
const READS: u64 = 13;
const SYNCS: u64 = 2;
const STATS: u64 = 17;

/// Each operation, and how often one round calls it.
pub const KNOWN_CALLS: [(&str, u64); 10] = [
    ("mkdir", FOLDERS),
    ("rename", RENAMES),
    ("rmdir", FOLDERS),
    ("create", FILES),
    ("write", WRITES),
    ("fsync", SYNCS),
    ("open", 1),
    ("read", READS),
    ("unlink", FILES),
    ("statfs", STATS),
];

/// The first line of the process's input.
#[derive(Serialize, Deserialize)]
pub struct CallOrder {
    pub folder: PathBuf,
    /// The name of the scratch folder in it.
    pub scratch: String,
    /// `folder` must turn out to be on a mount with one of these ids of mountinfo's.
    pub mount_ids: Vec<u32>,
    pub user: Option<String>,
}

/// A line of the process's output.
pub type CallAnswer = Result<(), String>;

pub fn make_known_calls(input: impl BufRead, mut out: impl Write) -> Result<()> {
    let mut lines = input.lines().map_while(Result::ok);
    let Some(order) = lines.next() else {
        return Ok(());
    };
    let order: CallOrder =
        serde_json::from_str(&order).context("only `doctor --check` runs this")?;
    let mut answer = |outcome: Result<()>| {
        let answer: CallAnswer = outcome.map_err(|error| explain(&error, &order));
        // The folder must be removed even if nobody listens any more.
        let _ = writeln!(out, "{}", serde_json::json!(answer)).and_then(|()| out.flush());
    };
    match ScratchFolder::make(&order) {
        Ok(scratch) => {
            answer(Ok(()));
            lines.for_each(|_| answer(scratch.make_calls()));
            answer(scratch.remove(&order.scratch));
        }
        Err(error) => answer(Err(error)),
    }
    Ok(())
}

fn explain(error: &anyhow::Error, order: &CallOrder) -> String {
    let remedy = match error.downcast_ref() {
        Some(&Errno::ROFS) => "; it is read-only, so check a mount that can be written to",
        Some(&(Errno::ACCESS | Errno::PERM)) if order.user.is_none() => {
            "; the servers may squash root, so give --as USER, with a folder of that user's"
        }
        Some(&(Errno::ACCESS | Errno::PERM)) => "; give a folder that the user may write to",
        Some(&(Errno::NOENT | Errno::NOTDIR)) => "; give a folder that exists",
        Some(&(Errno::NOSPC | Errno::DQUOT)) => "; the check needs room for 1 MiB",
        _ => "",
    };
    format!("{error:#}{remedy}")
}

/// It is reached only through descriptors, and only known names are removed. So the owner of the
/// folder around it cannot turn the calls on anything else.
struct ScratchFolder {
    parent: OwnedFd,
    folder: OwnedFd,
}

impl ScratchFolder {
    fn make(order: &CallOrder) -> Result<Self> {
        if let Some(name) = &order.user {
            let user = Account::find(name).with_context(|| {
                format!("there is no user {name:?}; give --as a user's name or uid")
            })?;
            unistd::setgroups(&user.groups()?)?;
            unistd::setgid(user.gid)?;
            unistd::setuid(user.uid)?;
        }
        let place = OFlags::PATH | OFlags::DIRECTORY;
        let parent = fs::open(&order.folder, place, Mode::empty()).context("cannot open it")?;
        let mount_id = procfs::descriptor_number(&parent, "mnt_id");
        ensure!(
            mount_id.is_none_or(|id| order.mount_ids.contains(&id)),
            "it leads to another mount than its name suggests; give a path without symbolic links, \
             in the namespace that has the mount"
        );
        let name = &order.scratch;
        fs::mkdirat(&parent, name, Mode::RWXU).context("cannot make a folder in it")?;
        match fs::openat(&parent, name, place | OFlags::NOFOLLOW, Mode::empty()) {
            Ok(folder) => Ok(Self { parent, folder }),
            Err(error) => {
                let _ = fs::unlinkat(&parent, name, AtFlags::REMOVEDIR);
                Err(anyhow!(error).context("cannot open a new folder in it"))
            }
        }
    }

    /// Makes [`KNOWN_CALLS`], which leave the folder empty.
    fn make_calls(&self) -> Result<()> {
        let here = &self.folder;
        for number in 0..FOLDERS {
            let mut name = format!("folder{number}");
            fs::mkdirat(here, &name, Mode::RWXU).context("mkdir failed")?;
            if number < RENAMES {
                let old = std::mem::replace(&mut name, format!("renamed{number}"));
                fs::renameat(here, old, here, &name).context("rename failed")?;
            }
            fs::unlinkat(here, name, AtFlags::REMOVEDIR).context("rmdir failed")?;
        }
        for number in 0..FILES {
            let name = format!("file{number}");
            let new = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::DIRECT;
            let file = fs::openat(here, &name, new, Mode::RUSR | Mode::WUSR);
            let file = file.context("cannot create a file for direct I/O")?;
            match number {
                0 => self.move_data(file, &name)?,
                _ => drop(file),
            }
            fs::unlinkat(here, name, AtFlags::empty()).context("unlink failed")?;
        }
        (0..STATS).try_for_each(|_| fs::fstatfs(here).map(drop).context("statfs failed"))
    }

    /// By direct I/O, so that each call reaches every layer.
    fn move_data(&self, file: OwnedFd, name: &str) -> Result<()> {
        const BYTES: usize = BLOCK_BYTES as usize;
        let mut room = vec![1; 2 * BYTES];
        let start = room.as_ptr().addr().wrapping_neg() % BYTES;
        let block = &mut room[start..][..BYTES];
        let whole = |moved: usize| match moved {
            BYTES => Ok(()),
            _ => Err(io::Error::other(format!(
                "only {moved} of {BYTES} bytes were moved"
            ))),
        };
        for number in 0..WRITES {
            whole(rustix::io::pwrite(&file, block, number * BLOCK_BYTES).context("write failed")?)?;
        }
        (0..SYNCS).try_for_each(|_| fs::fsync(&file).context("fsync failed"))?;
        drop(file);
        let flags = OFlags::RDONLY | OFlags::DIRECT | OFlags::NOFOLLOW;
        let file = fs::openat(&self.folder, name, flags, Mode::empty()).context("open failed")?;
        for number in 0..READS {
            let offset = number % WRITES * BLOCK_BYTES;
            whole(rustix::io::pread(&file, &mut *block, offset).context("read failed")?)?;
        }
        Ok(())
    }

    fn remove(self, name: &str) -> Result<()> {
        let remove = || fs::unlinkat(&self.parent, name, AtFlags::REMOVEDIR);
        if remove().is_ok() {
            return Ok(());
        }
        // A round that failed has left one of these.
        let kinds = [
            ("folder", FOLDERS, AtFlags::REMOVEDIR),
            ("renamed", RENAMES, AtFlags::REMOVEDIR),
            ("file", FILES, AtFlags::empty()),
        ];
        for (kind, count, flags) in kinds {
            for number in 0..count {
                let _ = fs::unlinkat(&self.folder, format!("{kind}{number}"), flags);
            }
        }
        remove().with_context(|| format!("cannot remove {name} from it"))
    }
}
