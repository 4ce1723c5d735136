//! Every operation whose counts, bytes and errors are exact.

use std::fs::{self, File};
use std::io::{IoSlice, IoSliceMut, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::ptr;

use anyhow::{Result, ensure};
use fstrace_tests::{Counts, Ledger};
use nix::errno::Errno;
use nix::sys::uio::{preadv, pwritev};

use crate::buffer::{Buffer, PAGE, read_write};

pub fn run(dir: &Path, counts: Counts, direct_only: bool) -> Result<Ledger> {
    crate::ready()?;
    let mut ledger = Ledger::new();
    ledger.call("mkdir", || fs::create_dir(dir))?;
    data(&mut ledger, &dir.join("direct"), counts, true)?;
    files(&mut ledger, dir, counts)?;
    directories(&mut ledger, dir, counts)?;
    if !direct_only {
        let file = data(&mut ledger, &dir.join("buffered"), counts, false)?;
        edges(&mut ledger, &file, counts)?;
    }
    Ok(ledger)
}

fn data(ledger: &mut Ledger, path: &Path, counts: Counts, direct: bool) -> Result<File> {
    let mut file = ledger.call("create", || read_write(direct).create_new(true).open(path))?;
    let unit = if direct { PAGE } else { 1009 };
    let (mut one, mut two) = (Buffer::new(unit), Buffer::new(2 * unit));
    for round in 0..counts.writes as usize {
        let parts = [IoSlice::new(&one), IoSlice::new(&two)];
        let offset = round * 4 * unit;
        ledger.transfer("write", || file.write(&one))?;
        ledger.transfer("write", || file.write_vectored(&parts))?;
        ledger.transfer("write", || file.write_at(&two, offset as u64))?;
        ledger.transfer("write", || Ok(pwritev(&file, &parts, offset as i64)?))?;
    }
    for _ in 0..counts.fsyncs {
        ledger.call("fsync", || file.sync_all())?;
        ledger.call("fsync", || file.sync_data())?;
    }
    file.rewind()?;
    for round in 0..counts.reads as usize {
        let offset = round * 4 * unit;
        ledger.transfer("read", || file.read(&mut one))?;
        ledger.transfer("read", || file.read_at(&mut two, offset as u64))?;
        let mut parts = [IoSliceMut::new(&mut one), IoSliceMut::new(&mut two)];
        ledger.transfer("read", || file.read_vectored(&mut parts))?;
        ledger.transfer("read", || Ok(preadv(&file, &mut parts, offset as i64)?))?;
    }
    Ok(file)
}

/// Short and empty reads, and writes that the client itself refuses.
fn edges(ledger: &mut Ledger, file: &File, counts: Counts) -> Result<()> {
    let size = file.metadata()?.len();
    let mut buffer = Buffer::new(PAGE);
    ledger.transfer("read", || file.read_at(&mut buffer, size - 101))?;
    ledger.transfer("read", || file.read_at(&mut buffer, size))?;
    for _ in 0..counts.failures {
        let result = ledger.transfer("write", || {
            // SAFETY: the kernel only reads, and finds nothing at this address.
            let written = unsafe { libc::pwrite(file.as_raw_fd(), ptr::dangling(), 1, 0) };
            Ok(Errno::result(written)? as usize)
        });
        ensure!(result.is_err(), "a write from a bad address succeeded");
    }
    Ok(())
}

fn files(ledger: &mut Ledger, dir: &Path, counts: Counts) -> Result<()> {
    for index in 0..counts.files {
        let mut path = dir.join(format!("file{index}"));
        ledger.call("create", || File::create_new(&path))?;
        if index < counts.renames {
            let renamed = path.with_extension("renamed");
            ledger.call("rename", || fs::rename(&path, &renamed))?;
            path = renamed;
        }
        ledger.call("unlink", || fs::remove_file(&path))?;
    }
    Ok(())
}

fn directories(ledger: &mut Ledger, dir: &Path, counts: Counts) -> Result<()> {
    let (full, empty) = (dir.join("full"), dir.join("empty"));
    for path in [&full, &full.join("inner"), &empty] {
        ledger.call("mkdir", || fs::create_dir(path))?;
    }
    for index in 0..counts.directories {
        let path = dir.join(format!("dir{index}"));
        ledger.call("mkdir", || fs::create_dir(&path))?;
        ledger.call("rmdir", || fs::remove_dir(&path))?;
    }
    // Only the file system knows that a directory is not empty, so these failures reach it.
    for _ in 0..counts.failures {
        let removed = ledger.call("rmdir", || fs::remove_dir(&full));
        let replaced = ledger.call("rename", || fs::rename(&empty, &full));
        ensure!(
            removed.is_err() && replaced.is_err(),
            "a full directory was removed"
        );
    }
    Ok(())
}
