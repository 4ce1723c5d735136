//! Gluster's counters: the bricks' through `gluster`, and a client's through its mount.

use std::{fs, io::Write, path::Path};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::collector::{Failure, Found, Node, parse_output};

/// The hidden command that runs [`print_client_file`].
pub const CLIENT_COMMAND: &str = "read-gluster-client";
const TOP_LISTS: [&str; 5] = ["open", "read", "write", "opendir", "readdir"];
const TOP_FILES: &str = "10";
const DUMP_FOLDER: &str = "/var/run/gluster";

/// The text is asked for, as only it labels its latencies truly in every release.
pub(super) fn profile(node: &Node, volume: &str, window: &str) -> Result<Found, Failure> {
    let arguments = ["--mode=script", "volume", "profile", volume, "info", window];
    let mut found = node.run("gluster", &arguments)?;
    found
        .blocks
        .iter_mut()
        .for_each(|block| block.details.set("volume", volume));
    Ok(found)
}

pub(super) fn top(node: &Node, volume: &str) -> Result<Found, Failure> {
    let mut all = Found::default();
    for op in TOP_LISTS {
        let arguments = [
            "--mode=script",
            "volume",
            "top",
            volume,
            op,
            "list-cnt",
            TOP_FILES,
        ];
        let found = match node.run("gluster", &arguments) {
            Err(Failure::NoData(_)) => continue,
            found => found?,
        };
        all.warnings.extend(found.warnings);
        for mut block in found.blocks {
            block.details.set("volume", volume);
            let counts = block.counters.iter_mut().filter(|c| c.accumulates());
            counts.for_each(|counter| counter.name = op.into());
            match all.blocks.iter_mut().find(|b| b.subject == block.subject) {
                Some(same_file) => same_file.counters.append(&mut block.counters),
                None => all.blocks.push(block),
            }
        }
    }
    Ok(all)
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum ClientFile {
    Meta,
    Dump,
}

/// A thread that waits for a FUSE daemon cannot be killed, and would keep the whole process from
/// ending. So a mount is touched only by a child.
pub(super) fn client(node: &Node, file: ClientFile, mount: &str) -> Result<Found, Failure> {
    let file = match file {
        ClientFile::Meta => "meta",
        ClientFile::Dump => "dump",
    };
    let arguments = [CLIENT_COMMAND, file, mount].map(Into::into);
    let output = node
        .runner
        .run_file(Path::new("/proc/self/exe"), "glusterfs", &arguments)?;
    let mut found = parse_output(
        "glusterfs",
        &output,
        node.host.clone(),
        &node.settings.parse,
    )?;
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
        // `top` is a link to one of the others, which a second reading would find empty.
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
