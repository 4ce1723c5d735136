//! QEMU's command line, and whether KVM works here.

use std::{
    fs,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};

use super::{SERVERS_TAP, TAP, initramfs, shares, tsc, uptime};
use crate::{
    lab::{FileSystem, lustre::Side, plan::Plan},
    setup::{self, arch::Arch, cache_dir, kernel::Kernel},
    util::{lock, setting, wait_for},
};

/// The limits on lock-ups are long, because a busy host starves an emulated CPU.
const KERNEL_ARGUMENTS: &str = "loglevel=5 oops=panic panic=-1 net.ifnames=0 \
    watchdog_thresh=60 rcupdate.rcu_cpu_stall_timeout=180 no_timer_check tsc=reliable \
    cryptomgr.notests";

/// The guest's messages arrive on the child's standard output.
pub fn start(plan: &Plan, console: &Path) -> Result<Child> {
    let kernel = plan.kernel.as_ref().context("this lab has no guest")?;
    let mut qemu = base_command(kernel, console)?;
    let cpus = match plan.machine.possible_cpus {
        Some(possible) => format!("{},maxcpus={possible}", plan.machine.cpus),
        None => plan.machine.cpus.to_string(),
    };
    let mut arguments = format!("{KERNEL_ARGUMENTS} lab={}", plan.dir.display());
    if let Some(userland) = setup::userland::of(kernel.arch())? {
        arguments += &format!(" userland={}", userland.display());
    }
    match kernel.arch() {
        Arch::X86_64 => arguments += " console=ttyS0",
        Arch::Aarch64 => {
            // Return addresses are signed, as on real servers, but with a cipher that is quick.
            qemu.args(["-machine", "virt", "-cpu", "max,pauth-impdef=on,sve=off"]);
            arguments += " console=ttyAMA0";
        }
    }
    if plan.machine.icount {
        qemu.args(["-accel", "tcg", "-smp", "1", "-icount", "shift=0"]);
    } else if kernel.arch() == Arch::X86_64 && kvm_works(kernel, &plan.dir)? {
        qemu.args(["-accel", "kvm", "-cpu", "host", "-smp", &cpus]);
    } else {
        // With a thread for each CPU, QEMU can keep running code that another CPU has just
        // patched, and the guest dies of a stale breakpoint while probes are being attached.
        qemu.args(["-accel", "tcg,thread=single", "-smp", &cpus]);
        // QEMU translates code again for each address that it runs at. At fixed addresses, a
        // program that has run before starts in half the time.
        arguments += " norandmaps";
        if kernel.arch() == Arch::X86_64
            && let Some(khz) = tsc::khz()
        {
            arguments += &format!(" tsc_early_khz={khz}");
        }
        if plan.machine.possible_cpus.is_some() && kernel.arch() == Arch::X86_64 {
            // Newer kernels count empty sockets only under a hypervisor that they know.
            qemu.args([
                "-cpu",
                "qemu64,-hypervisor",
                "-smbios",
                "type=1,serial=VMware",
            ]);
        }
    }
    let link = match (plan.file_system, plan.side) {
        (FileSystem::Ceph | FileSystem::Gluster, _) | (_, Side::Client) => Some((TAP, 1)),
        (_, Side::Servers) => Some((SERVERS_TAP, 2)),
        (_, Side::Both) => None,
    };
    if let Some((tap, number)) = link {
        qemu.arg("-netdev");
        qemu.arg(format!("tap,id=net,ifname={tap},script=no,downscript=no"));
        qemu.arg("-device");
        qemu.arg(format!(
            "virtio-net-pci,netdev=net,romfile=,mac=52:54:00:00:00:0{number}"
        ));
    }
    if plan.file_system == FileSystem::Ceph {
        let memory = format!("tcp:{},server=on,wait=off", uptime::MEMORY_ADDRESS);
        qemu.args(["-qtest", &memory, "-qtest-log", "none"]);
    }
    shares::offer(plan, kernel, &mut qemu)?;
    arguments += &shares::kernel_arguments(kernel)?;
    qemu.args(["-m", &plan.machine.memory.to_string()])
        .args(["-append", &arguments])
        .arg("-initrd")
        .arg(initramfs::build(kernel, &plan.dir)?)
        .args([
            "-device",
            "virtio-serial-pci",
            "-chardev",
            "stdio,id=port,signal=off",
        ])
        .args(["-device", "virtserialport,chardev=port"])
        // Held open and never written: at the end of its input QEMU would close the port.
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start QEMU")
}

fn base_command(kernel: &Kernel, console: &Path) -> Result<Command> {
    let mut qemu = setup::qemu::emulator(kernel.arch())?;
    qemu.args([
        "-nodefaults",
        "-no-user-config",
        "-no-reboot",
        "-display",
        "none",
    ])
    .args([
        "-chardev",
        &format!("file,id=console,path={}", escape(console)),
    ])
    .args(["-serial", "chardev:console", "-kernel"])
    .arg(kernel.image())
    .process_group(0);
    Ok(qemu)
}

pub fn escape(path: &Path) -> String {
    path.to_string_lossy().replace(',', ",,")
}

/// Some machines offer KVM and then hang in it, so it gets one short try, which is remembered.
fn kvm_works(kernel: &Kernel, dir: &Path) -> Result<bool> {
    if setting("FSTRACE_LAB_NO_KVM").is_some() || !Path::new("/dev/kvm").exists() {
        return Ok(false);
    }
    let host = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let answer = cache_dir()?.join(format!("kvm-on-{}", host.trim()));
    let _turn = lock(&cache_dir()?.join("kvm.lock"))?;
    if !answer.exists() {
        let console = dir.join("kvm-trial.log");
        let mut trial = base_command(kernel, &console)?
            .args(["-accel", "kvm", "-cpu", "host", "-smp", "2", "-m", "512"])
            .args(["-append", "console=ttyS0 quiet panic=-1"])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        wait_for("KVM", Duration::from_secs(10), || {
            Ok(trial.try_wait()?.is_some())
        })
        .ok();
        trial.kill()?;
        trial.wait()?;
        // With no root to mount, this is as far as a working kernel gets.
        let booted =
            fs::read_to_string(console).is_ok_and(|log| log.contains("Unable to mount root"));
        fs::write(&answer, if booted { "works" } else { "fails" })?;
    }
    Ok(fs::read_to_string(answer)? == "works")
}
