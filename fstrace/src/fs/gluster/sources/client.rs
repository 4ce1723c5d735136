//! A client's counters: takes a mount, and gives the text that its daemon answers with.
//!
//! A thread that waits for a FUSE daemon cannot be killed, and would keep the whole process from
//! ending. So the mount is touched only by a child process.

use std::{fs, io::Write, path::Path};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::stats::live::{SourceReader, SourceResult};

/// The hidden command that runs [`print_client_file`].
pub const CLIENT_COMMAND: &str = "read-gluster-client";
const DUMP_FOLDER: &str = "/var/run/gluster";

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum ClientFile {
    Meta,
    Dump,
}

/// `file` is a [`ClientFile`] as the hidden command takes it.
pub(super) fn read(reader: &SourceReader, file: &str) -> SourceResult {
    let mount = &reader.argument;
    let mut found = reader.run_self("glusterfs", &[CLIENT_COMMAND, file, mount])?;
    for block in &mut found.blocks {
        block.subject.labels.set("mount", mount);
    }
    Ok(found)
}

/// Prints the client's release and then its counters, which resets them.
pub fn print_client_file(file: ClientFile, mount: &Path, out: &mut dyn Write) -> Result<()> {
    let meta = mount.join(".meta");
    let version = fs::read(meta.join("version"))
        .with_context(|| format!("{} is not the top of a Gluster mount", mount.display()))?;
    let mut lines = version.split_inclusive(|byte| *byte == b'\n');
    out.write_all(lines.find(|line| line.contains(&b':')).unwrap_or_default())?;
    match file {
        ClientFile::Meta => print_profiles(&meta, out),
        ClientFile::Dump => print_dump(mount, out),
    }
}

fn print_profiles(meta: &Path, out: &mut dyn Write) -> Result<()> {
    for translator in fs::read_dir(meta.join("graphs/active"))? {
        let translator = translator?;
        // `top` is a link to another translator. Reading resets a profile, so none is read twice.
        if translator.file_type()?.is_dir() {
            out.write_all(&fs::read(translator.path().join("profile"))?)?;
            writeln!(out)?;
        }
    }
    Ok(())
}

fn print_dump(mount: &Path, out: &mut dyn Write) -> Result<()> {
    let name = format!("fstrace-{}", std::process::id());
    let flags = rustix::fs::XattrFlags::empty();
    rustix::fs::setxattr(mount, "trusted.io-stats-dump", name.as_bytes(), flags)
        .context("cannot ask for a dump, which takes root and a writable mount")?;
    // The daemon adds a dot and the volume's name.
    let is_ours =
        |entry: &fs::DirEntry| entry.file_name().to_string_lossy().split('.').next() == Some(&name);
    let dumps: Vec<_> = fs::read_dir(DUMP_FOLDER)?
        .flatten()
        .filter(is_ours)
        .collect();
    ensure!(
        !dumps.is_empty(),
        "the daemon left no dump in {DUMP_FOLDER}"
    );
    for dump in dumps {
        let text = fs::read(dump.path());
        fs::remove_file(dump.path())?;
        out.write_all(&text?)?;
    }
    Ok(())
}
