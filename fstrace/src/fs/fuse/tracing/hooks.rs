//! Attaches to a daemon's reads of FUSE requests, and its writes of their replies.

use anyhow::{Result, anyhow};

use super::FuseDaemon;
use super::library::Library;
use crate::kernel::{
    Hook, Link, ProbeLoader, ProgramName, ProgramSpec, Tracefs, UserFunction, Words,
};

/// `readv` and `writev` take a descriptor and an `iovec` array.
const VECTORED: Words = Words {
    subject: Some(0),
    anchor: None,
    first: Some(1),
    second: None,
};

/// One set of tracepoints serves every daemon. The probe on replies is attached first, so that no
/// request is seen to begin without being seen to end.
pub fn tracepoints(loader: &ProbeLoader, tracefs: &Result<Tracefs>) -> Result<Vec<Link>> {
    let tracefs = tracefs.as_ref().map_err(|error| anyhow!("{error:#}"))?;
    let spec = ProgramSpec::of_words(VECTORED);
    let attach = |(program, name)| {
        Link::syscall(&loader.load(program, Hook::Syscall, &spec)?, tracefs, name)
    };
    let hooks = [
        (ProgramName::FuseWriteEnter, "sys_enter_writev"),
        (ProgramName::FuseReadReturn, "sys_exit_readv"),
        (ProgramName::FuseReadEnter, "sys_enter_readv"),
    ];
    hooks.into_iter().map(attach).collect()
}

pub fn uprobes(loader: &ProbeLoader, daemon: &FuseDaemon, pid: u32) -> Result<Vec<Link>> {
    let library = Library::of(pid, daemon.library)?;
    let (read, write) = (
        library.function(daemon.readv)?,
        library.function(daemon.writev)?,
    );
    Ok(vec![
        uprobe(loader, ProgramName::FuseWriteEnter, &write, VECTORED)?,
        uprobe(loader, ProgramName::FuseReadReturn, &read, VECTORED)?,
        uprobe(loader, ProgramName::FuseReadEnter, &read, VECTORED)?,
    ])
}

pub fn uprobe(
    loader: &ProbeLoader,
    name: ProgramName,
    function: &UserFunction,
    words: Words,
) -> Result<Link> {
    let program = loader.load(name, Hook::Probe, &ProgramSpec::of_words(words))?;
    Link::uprobe(&program, function, name == ProgramName::FuseReadReturn)
}
