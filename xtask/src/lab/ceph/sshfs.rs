//! sshfs, which speaks over plain TCP to OpenSSH's `sftp-server` on the host's side of the link.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    os::{fd::OwnedFd, unix::process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex, PoisonError},
    thread,
};

use anyhow::{Context, Result};
use xshell::cmd;

use super::{Request, client::ask_host};
use crate::{
    lab::{namespaces::SERVER_ADDRESS, plan::Plan},
    setup::packages::SFTP_SERVER,
    util::{Capture, shell},
};

const PORT: u16 = 7998;

/// An `sftp-server` for each mount.
#[derive(Clone, Default)]
pub struct Servers(Arc<Mutex<Vec<Child>>>);

impl Servers {
    /// On the host: from now on, gives each connection a server.
    pub fn listen(plan: &Plan) -> Result<Self> {
        fs::create_dir_all(files(plan))?;
        let listener = TcpListener::bind((SERVER_ADDRESS, PORT))?;
        let servers = Self::default();
        let shared = servers.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if let Err(error) = shared.start(stream) {
                    eprintln!("xtask: {error:#}");
                }
            }
        });
        Ok(servers)
    }

    fn start(&self, stream: TcpStream) -> Result<()> {
        stream.set_nodelay(true)?;
        let mut servers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let server = Command::new(SFTP_SERVER)
            .stdin(OwnedFd::from(stream.try_clone()?))
            .stdout(OwnedFd::from(stream))
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        servers.push(server.context("cannot start sftp-server")?);
        Ok(())
    }

    /// Of those whose mount is still there.
    pub fn pids(&self) -> Vec<u32> {
        let mut servers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        servers.retain_mut(|server| matches!(server.try_wait(), Ok(None)));
        servers.iter().map(Child::id).collect()
    }
}

fn files(plan: &Plan) -> PathBuf {
    plan.dir.join("sftp")
}

/// In the guest.
pub fn mount(plan: &Plan, dir: &Path, options: Option<&str>) -> Result<()> {
    let sh = shell()?;
    cmd!(sh, "modprobe fuse").capture()?;
    ask_host(&Request::ServeSftp)?;
    sh.create_dir(dir)?;
    let (files, extra) = (files(plan), options.unwrap_or_default());
    let options = format!("directport={PORT},allow_other,{extra}");
    let options = options.trim_end_matches(',');
    cmd!(sh, "sshfs {SERVER_ADDRESS}:{files} {dir} -o {options}").capture()?;
    Ok(())
}
