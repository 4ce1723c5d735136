//! Attaches to a daemon's reads of FUSE requests, and its writes of their replies.

use anyhow::{Result, anyhow};

use super::FuseDaemon;
use super::library::Library;
use crate::kernel::{
    Hook, Link, Maps, ProbeLoader, ProgramName, ProgramSpec, SyscallCalibration, SyscallLayout,
    UserFunction, Words,
};
use crate::trace::probes::ProbeTools;

/// `readv` and `writev` take a descriptor and an `iovec` array.
const VECTORED: Words = Words {
    subject: Some(0),
    anchor: None,
    first: Some(1),
    second: None,
};

/// One set of tracepoints serves every daemon. The probe on replies is attached first, so that no
/// request is seen to begin without being seen to end.
pub fn tracepoints(tools: &ProbeTools, maps: &Maps) -> Result<Vec<Link>> {
    let tracefs = (tools.tracefs.as_ref()).map_err(|error| anyhow!("{error:#}"))?;
    let calibration = SyscallCalibration::run(tools.loader, tracefs, maps)?;
    let layout = calibration.layout;
    let mut spec = ProgramSpec::of_words(VECTORED);
    // The route from the context to the result.
    spec.probe.object.hops = 1;
    spec.probe.object.offsets[0] = 8 * layout.read_result as i64;
    let attach = |program, name, first_argument| {
        let program = (tools.loader).load(program, Hook::Syscall { first_argument }, &spec)?;
        Link::syscall(&program, tracefs, name)
    };
    Ok(vec![
        attach(
            ProgramName::FuseWriteEnter,
            SyscallLayout::WRITE_ENTER,
            layout.write_arguments,
        )?,
        attach(ProgramName::FuseReadReturn, SyscallLayout::READ_EXIT, 0)?,
        attach(
            ProgramName::FuseReadEnter,
            SyscallLayout::READ_ENTER,
            layout.read_arguments,
        )?,
    ])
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
    let program = loader.load(name, Hook::Uprobe, &ProgramSpec::of_words(words))?;
    Link::uprobe(&program, function, name == ProgramName::FuseReadReturn)
}
