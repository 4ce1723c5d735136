//! The two folders that a guest gets from the host: its root to read, and the results' to write.

use std::{
    fs::File,
    os::{
        fd::OwnedFd,
        unix::{net::UnixListener, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::qemu::escape;
use crate::{
    lab::{namespaces::mount_virtual, plan::Plan},
    setup::{
        self,
        kernel::{Kernel, Sharing},
    },
};

const NINE_P_OPTIONS: &str = "trans=virtio,version=9p2000.L,msize=512000";

struct Share<'a> {
    /// What the guest mounts.
    tag: &'static str,
    dir: &'a Path,
    is_writable: bool,
}

/// Adds the devices to QEMU's command line, and starts the daemons behind them.
pub fn offer(plan: &Plan, kernel: &Kernel, qemu: &mut Command) -> Result<()> {
    let root = Share {
        tag: "root",
        dir: Path::new("/"),
        is_writable: false,
    };
    let results = Share {
        tag: "out",
        dir: &plan.out,
        is_writable: true,
    };
    let sharing = kernel.sharing()?;
    for share in [root, results] {
        let tag = share.tag;
        match sharing {
            Sharing::NineP => {
                let (dir, readonly) = (
                    escape(share.dir),
                    if share.is_writable { "off" } else { "on" },
                );
                qemu.arg("-virtfs").arg(format!(
                    "local,security_model=none,multidevs=remap,mount_tag={tag},path={dir},readonly={readonly}"
                ));
            }
            Sharing::Virtiofs => {
                let socket = escape(&share.serve(plan)?);
                qemu.args(["-chardev", &format!("socket,id={tag},path={socket}")]);
                qemu.arg("-device");
                qemu.arg(format!("vhost-user-fs-pci,chardev={tag},tag={tag}"));
            }
        }
    }
    if sharing == Sharing::Virtiofs {
        // The daemons read and write the guest's memory themselves.
        let size = plan.machine.memory;
        qemu.arg("-object");
        qemu.arg(format!(
            "memory-backend-memfd,id=memory,size={size}M,share=on"
        ));
        qemu.args(["-machine", "memory-backend=memory"]);
    }
    Ok(())
}

impl Share<'_> {
    /// Starts a virtiofsd, which ends with QEMU, and gives its socket.
    fn serve(&self, plan: &Plan) -> Result<PathBuf> {
        let name = format!("virtiofs-{}", self.tag);
        let socket = plan.dir.join(&name);
        let log = File::create(plan.logs().join(format!("{name}.log")))?;
        let cache = if self.is_writable { "auto" } else { "always" };
        let mut daemon = setup::qemu::virtiofsd()?;
        daemon
            .args(["--fd=0", "--sandbox=chroot", "--no-announce-submounts"])
            .args(["--cache", cache])
            .args((!self.is_writable).then_some("--readonly"))
            .arg("--shared-dir")
            .arg(self.dir)
            .stdin(OwnedFd::from(UnixListener::bind(&socket)?))
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0);
        drop(daemon.spawn().context("cannot start virtiofsd")?);
        Ok(socket)
    }
}

/// Tells the guest's first process how to mount the root.
pub fn kernel_arguments(kernel: &Kernel) -> Result<String> {
    Ok(match kernel.sharing()? {
        Sharing::NineP => format!(" share_type=9p share_options=ro,{NINE_P_OPTIONS},cache=loose"),
        // QEMU does not see the daemon fill a page, and would run the code that the page had before.
        // It does see the guest clear it.
        Sharing::Virtiofs => " share_type=virtiofs share_options=ro init_on_alloc=1".to_owned(),
    })
}

/// In the guest.
pub fn mount_results(plan: &Plan) -> Result<()> {
    match std::env::var("share_type")?.as_str() {
        "9p" => mount_virtual("9p", "out", &plan.out, NINE_P_OPTIONS),
        kind => mount_virtual(kind, "out", &plan.out, ""),
    }
}
