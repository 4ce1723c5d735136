//! Takes a command, and holds its child between fork and exec until the caller lets it go.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::unistd::{self, Gid, Pid, Uid};

pub struct Credentials {
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
}

/// Holds a child before its exec. If the gate is dropped unopened, the child exits.
pub struct Gate(UnixStream);

/// Makes the child of `command` wait at a gate, and then take on `credentials`.
pub fn hold_before_exec(
    command: &mut Command,
    credentials: Option<Credentials>,
) -> io::Result<Gate> {
    let (parents, mut childs) = UnixStream::pair()?;
    let parents_copy = parents.as_raw_fd();
    let wait = move || {
        // SAFETY: this is the child's own copy of the descriptor, which nothing in it uses.
        unsafe { libc::close(parents_copy) };
        childs.write_all(&unistd::getpid().as_raw().to_ne_bytes())?;
        if childs.read_exact(&mut [0]).is_err() {
            // SAFETY: it ends the child without running anything of the parent's.
            unsafe { libc::_exit(1) };
        }
        if let Some(Credentials { uid, gid, groups }) = &credentials {
            unistd::setgroups(groups)?;
            unistd::setgid(*gid)?;
            unistd::setuid(*uid)?;
        }
        Ok(())
    };
    // SAFETY: the closure makes only system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(wait) };
    Ok(Gate(parents))
}

impl Gate {
    pub fn wait_for_fork(&mut self) -> io::Result<Pid> {
        let mut pid = [0; 4];
        self.0.read_exact(&mut pid)?;
        Ok(Pid::from_raw(i32::from_ne_bytes(pid)))
    }

    pub fn open(&mut self) {
        // A child that has died meanwhile tells so by its status.
        let _ = self.0.write_all(&[1]);
    }
}
