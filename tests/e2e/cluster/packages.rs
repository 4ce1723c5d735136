//! What users install, run from outside the checkout.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use fstrace_tests::{Lab, Process, Recording, Report, Workload, fstrace};
use nix::sys::signal::Signal;

use super::{rhel8, tutorial};
use crate::support::text;

const SHIPPED: [&str; 8] = [
    "lib/systemd/system/fstrace.service",
    "share/man/man8/fstrace.8.gz",
    "share/bash-completion/completions/fstrace",
    "share/fstrace/alerts.yml",
    "share/fstrace/dashboard.json",
    "share/fstrace/epilog.sh",
    "share/fstrace/daemonset.yaml",
    "share/doc/fstrace/copyright",
];

/// The packages that `cargo xtask test` has made, and named in `variable`.
pub fn made(variable: &str) -> Result<Vec<PathBuf>> {
    let files = env::var_os(variable).context("`cargo xtask test` has made no packages")?;
    let files: Vec<_> = env::split_paths(&files).collect();
    assert_eq!(files.len(), 3);
    Ok(files)
}

/// Unpacks a package and checks its files. Gives the folder that stands for the root.
pub fn unpack(lab: &Lab, file: &Path) -> Result<PathBuf> {
    let root = lab.local_dir("package")?;
    let unpack = match file.extension().and_then(|end| end.to_str()) {
        Some("deb") => r#"dpkg-deb --extract "$0" ."#,
        Some("rpm") => r#"rpm2archive - < "$0" | tar xz"#,
        Some("gz") => r#"mkdir usr && tar xzf "$0" -C usr --strip-components=1"#,
        _ => bail!("{} is of no known kind", file.display()),
    };
    Process::output(
        Command::new("sh")
            .args(["-c", unpack])
            .arg(file)
            .current_dir(&root),
    )?;
    for name in SHIPPED {
        let length = root.join("usr").join(name).metadata().context(name)?.len();
        ensure!(length > 0, "{name} of {} is empty", file.display());
    }
    // What enables a service is a link, or a file in /etc.
    let others = [".", "-type", "l", "-o", "-path", "./etc"];
    assert_eq!(
        Process::output(Command::new("find").args(others).current_dir(&root))?,
        ""
    );
    Ok(root)
}

pub fn packages(lab: &Lab) -> Result<()> {
    for file in made("FSTRACE_DIST")? {
        let root = unpack(lab, &file)?;
        // It runs where there is no library at all.
        Process::output(
            Command::new("chroot")
                .arg(&root)
                .args(["/usr/bin/fstrace", "--version"]),
        )?;
        records_and_reports(lab, &root.join("usr/bin/fstrace"))
            .with_context(|| file.display().to_string())?;
        if text(&file).ends_with(".deb") {
            tutorial::follow(lab, &root.join("usr/bin/fstrace"))?;
        }
    }
    Ok(())
}

pub fn for_arm64(lab: &Lab) -> Result<()> {
    const LARGEST_PAGE: u64 = 64 << 10;
    for file in made("FSTRACE_DIST_ARM64")? {
        let binary = unpack(lab, &file)?.join("usr/bin/fstrace");
        if text(&file).ends_with(".rpm") {
            rhel8::check_rpm(&file, "aarch64")?;
        } else if text(&file).ends_with(".deb") {
            let field = ["--field", text(&file), "Architecture"];
            let arch = Process::output(Command::new("dpkg-deb").args(field))?;
            assert_eq!(arch.trim(), "arm64");
        }
        let headers = Process::output(Command::new("readelf").arg("-lW").arg(&binary))?;
        ensure!(!headers.contains("INTERP"), "it is not static: {headers}");
        let segments = headers.lines().filter(|it| it.trim().starts_with("LOAD"));
        let alignment = |line: &str| u64::from_str_radix(line.rsplit_once("0x")?.1, 16).ok();
        let least = segments.map(alignment).min().flatten();
        ensure!(least >= Some(LARGEST_PAGE), "{headers}");
        // The first arm64 processor.
        reports_alike(lab, &["qemu-aarch64", "-cpu", "cortex-a53"], &binary)?;
    }
    Ok(())
}

/// Under `emulator`, the binary gives the same report as the one under test.
pub fn reports_alike(lab: &Lab, emulator: &[&str], binary: &Path) -> Result<()> {
    let path = lab.local_dir("alike")?.join("run.json.gz");
    let recording = Recording::start_at(&path, &["--mount", text(&lab.mount)])?;
    Recording::warm_up(&lab.mount)?;
    Workload::statfs(&lab.mount, 53).job("7701").run()?;
    recording.stop()?;
    let report = ["report", text(&path), "--format=json", "--by=job,op"];
    let mut emulated = Command::new(emulator[0]);
    let emulated = Process::output(emulated.args(&emulator[1..]).arg(binary).args(report))?;
    assert_eq!(emulated, Process::output(fstrace().args(report))?);
    let report: Report = serde_json::from_str(&emulated)?;
    assert_eq!(report.of_job("7701", "statfs").count, 53);
    Ok(())
}

pub fn installed(lab: &Lab) -> Result<()> {
    let built =
        env::var_os("FSTRACE_INSTALLED").context("`cargo xtask test` has installed nothing")?;
    let binary = lab.local_dir("installed")?.join("fstrace");
    Process::output(Command::new("cp").arg(built).arg(&binary))?;
    records_and_reports(lab, &binary)?;
    tutorial::follow(lab, &binary)
}

fn records_and_reports(lab: &Lab, binary: &Path) -> Result<()> {
    let folder = lab.local_dir("elsewhere")?;
    let fstrace = || {
        let mut command = Command::new(binary);
        command.current_dir(&folder).env_clear();
        command
    };
    let record = ["record", "-o", "run.json.gz", "--mount", text(&lab.mount)];
    let mut recording = Process::spawn(fstrace().args(record))?;
    recording.wait_for_line("tracing")?;
    Recording::warm_up(&lab.mount)?;
    Workload::statfs(&lab.mount, 53).job("7701").run()?;
    recording.signal(Signal::SIGINT)?;
    recording.wait()?.success()?;
    let report = ["report", "run.json.gz", "--format=json", "--by=job,op,user"];
    let report: Report = serde_json::from_str(&Process::output(fstrace().args(report))?)?;
    let by_root = |row: &fstrace_tests::Row| {
        row.job.as_deref() == Some("7701") && row.user.as_deref() == Some("root")
    };
    assert_eq!(report.tally("statfs", by_root).count, 53);
    Ok(())
}
