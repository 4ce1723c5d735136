//! Attaches to what a daemon does: its FUSE reads and writes, and its calls to bricks.

use anyhow::{Result, anyhow};

use super::library::Library;
use crate::kernel::{
    Context, Description, Hook, Link, Loader, ProgramName, Tracefs, UserFunction, Words,
};

/// `readv` and `writev` take a descriptor and an `iovec` array.
const VECTORED: Words = Words {
    subject: Some(0),
    anchor: None,
    first: Some(1),
    second: None,
};
const TRANSPORT: Words = Words {
    second: Some(2),
    ..VECTORED
};

/// They serve every daemon. As everywhere, what sees a request end is attached first.
pub fn tracepoints(loader: &Loader, tracefs: &Result<Tracefs>) -> Result<Vec<Link>> {
    let tracefs = tracefs.as_ref().map_err(|error| anyhow!("{error:#}"))?;
    let description = Description::of_words(VECTORED, Context::Syscall);
    let attach = |(program, name)| {
        Link::syscall(
            &loader.load(program, Hook::Syscall, &description)?,
            tracefs,
            name,
        )
    };
    let hooks = [
        (ProgramName::FuseWriteEnter, "sys_enter_writev"),
        (ProgramName::FuseReadReturn, "sys_exit_readv"),
        (ProgramName::FuseReadEnter, "sys_enter_readv"),
    ];
    hooks.into_iter().map(attach).collect()
}

pub fn uprobes(loader: &Loader, pid: u32) -> Result<Vec<Link>> {
    let library = Library::of(pid, "/libglusterfs.so")?;
    let (read, write) = (
        library.function("sys_readv")?,
        library.function("sys_writev")?,
    );
    Ok(vec![
        uprobe(loader, ProgramName::FuseWriteEnter, &write, VECTORED)?,
        uprobe(loader, ProgramName::FuseReadReturn, &read, VECTORED)?,
        uprobe(loader, ProgramName::FuseReadEnter, &read, VECTORED)?,
    ])
}

pub fn bricks(loader: &Loader, pid: u32) -> Result<Vec<Link>> {
    let notify = Library::of(pid, "/libgfrpc.so")?.function("rpc_transport_notify")?;
    let submit = Library::of(pid, "/rpc-transport/socket.so")?.first_of("tops")?;
    Ok(vec![
        uprobe(loader, ProgramName::BrickReply, &notify, TRANSPORT)?,
        uprobe(loader, ProgramName::BrickRequest, &submit, TRANSPORT)?,
    ])
}

fn uprobe(
    loader: &Loader,
    name: ProgramName,
    function: &UserFunction,
    words: Words,
) -> Result<Link> {
    let program = loader.load(
        name,
        Hook::Probe,
        &Description::of_words(words, Context::Registers),
    )?;
    Link::uprobe(&program, function, name == ProgramName::FuseReadReturn)
}
