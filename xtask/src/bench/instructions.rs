//! Instructions that kernel probes add to a call.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use xshell::cmd;

use super::{
    Setting,
    figure::Figure,
    request,
    timing::{CALLS, per_call},
    tracer::Tracer,
};
use crate::util::{Capture, shell};

const UNIT: &str = "instructions";

struct Mechanism {
    name: &'static str,
    /// bpftrace's names for the two probes.
    entry: &'static str,
    exit: &'static str,
    target: f64,
    target_without_files: f64,
}

const MECHANISMS: [Mechanism; 2] = [
    Mechanism {
        name: "kprobe",
        entry: "kprobe",
        exit: "kretprobe",
        target: 0.48,
        target_without_files: 0.4,
    },
    Mechanism {
        name: "fentry",
        entry: "kfunc",
        exit: "kretfunc",
        target: 0.31,
        target_without_files: 0.24,
    },
];

pub fn cached_read(setting: &Setting) -> Result<Vec<Figure>> {
    let (on_ceph, on_ext4) = (
        Cached::new(&setting.mount()?)?,
        Cached::new(&mount_ext4(setting)?)?,
    );
    let untraced = on_ceph.read()?;
    let fsdist = on_ext4.added_by(|| Tracer::fsdist("ext4"), CALLS)?;
    let mut figures = vec![
        Figure::new("untraced", untraced, UNIT),
        Figure::new("added by fsdist, on ext4", fsdist, UNIT),
    ];
    for Mechanism {
        name,
        entry,
        exit,
        target,
        target_without_files,
    } in MECHANISMS
    {
        if name == "fentry" && !Path::new("/sys/kernel/btf/ceph").exists() {
            println!("  fentry: skipped, as this kernel's modules have no BTF");
            continue;
        }
        let (entry, exit) = (
            format!("{entry}:ceph_read_iter"),
            format!("{exit}:ceph_read_iter"),
        );
        let script = include_str!("read.bt")
            .replace("ENTRY", &entry)
            .replace("EXIT", &exit);
        let added =
            |options: &[&str]| on_ceph.added_by(|| Tracer::fstrace(setting, options), CALLS);
        let ours = added(&["--probes", name])?;
        let without_files = added(&["--probes", name, "--no-files"])?;
        let floor =
            on_ceph.added_by(|| Tracer::bpftrace(&format!("{entry} {{}} {exit} {{}}")), 0)?;
        let peer = on_ceph.added_by(|| Tracer::bpftrace(&script), CALLS)?;
        figures.extend([
            Figure::new(format!("{name}: added by empty programs"), floor, UNIT),
            Figure::new(format!("{name}: added by bpftrace"), peer, UNIT),
            Figure::new(format!("{name}: added by fstrace"), ours, UNIT),
            Figure::ratio(format!("{name}: fstrace / bpftrace"), ours, peer).at_most(target),
            Figure::new(
                format!("{name}: added with --no-files"),
                without_files,
                UNIT,
            ),
            Figure::ratio(
                format!("{name}: --no-files / bpftrace"),
                without_files,
                peer,
            )
            .at_most(target_without_files),
        ]);
        if name == "kprobe" {
            let ratio = Figure::ratio("kprobe: --no-files / fsdist", without_files, fsdist);
            figures.push(ratio.at_most(1.0));
        }
    }
    Ok(figures)
}

pub fn elsewhere(setting: &Setting) -> Result<Vec<Figure>> {
    let (on_ceph, on_ext4) = (
        Cached::new(&setting.mount()?)?,
        Cached::new(&mount_ext4(setting)?)?,
    );
    let both = || anyhow::Ok([("read", on_ext4.read()?), ("stat", on_ext4.stat()?)]);
    let untraced = both()?;
    let mut figures = Vec::from(
        untraced.map(|(call, cost)| Figure::new(format!("{call}: untraced"), cost, UNIT)),
    );
    let mut measure = |traced: &Cached, what: &str, options: &[&str], target: Option<f64>| {
        let tracer = Tracer::fstrace(setting, options)?;
        for ((call, before), (_, after)) in untraced.into_iter().zip(both()?) {
            let share = 100.0 * (after - before) / before;
            let figure = Figure::new(format!("{call}: added by tracing {what}"), share, "%");
            figures.push(figure.at_most(target));
        }
        traced.read()?;
        tracer.stop("read", CALLS)
    };
    for Mechanism { name, .. } in MECHANISMS {
        measure(
            &on_ceph,
            &format!("CephFS by {name}"),
            &["--probes", name],
            Some(1.0),
        )?;
    }
    let on_gluster = Cached::new(request::mount_in_guest()?)?;
    for hook in ["tracepoint", "uprobe"] {
        let options = ["--fs", "gluster", "--gluster-hook", hook];
        measure(&on_gluster, &format!("Gluster by {hook}"), &options, None)?;
    }
    request::control(&["mount-nfs", "4", "/mnt/nfs"])?;
    request::control(&["mount-sshfs", "/mnt/sshfs"])?;
    let everything = "CephFS, Gluster, NFS and sshfs by default";
    measure(&on_gluster, everything, &[], Some(1.0))?;
    Ok(figures)
}

fn mount_ext4(setting: &Setting) -> Result<PathBuf> {
    let sh = shell()?;
    let (disk, dir) = (
        setting.scratch.path().join("disk"),
        sh.create_dir("/mnt/ext4")?,
    );
    File::create(&disk)?.set_len(64 << 20)?;
    cmd!(sh, "modprobe -a loop ext4").capture()?;
    cmd!(sh, "mkfs.ext4 -q {disk}").capture()?;
    cmd!(sh, "mount -t ext4 -o loop {disk} {dir}").capture()?;
    Ok(dir)
}

/// A file whose one page is in the cache.
struct Cached {
    path: PathBuf,
    file: File,
}

impl Cached {
    fn new(dir: &Path) -> Result<Self> {
        let path = dir.join("cached");
        fs::write(&path, [1; 4096])?;
        let file = File::open(&path)?;
        file.sync_all()?;
        Ok(Self { path, file })
    }

    fn read(&self) -> Result<f64> {
        let mut page = [0; 4096];
        per_call(|| Ok(self.file.read_exact_at(&mut page, 0)?))
    }

    fn stat(&self) -> Result<f64> {
        per_call(|| Ok(fs::metadata(&self.path).map(drop)?))
    }

    fn added_by(&self, start: impl FnOnce() -> Result<Tracer>, must_count: u64) -> Result<f64> {
        let untraced = self.read()?;
        let tracer = start()?;
        let traced = self.read()?;
        tracer.stop("read", must_count)?;
        Ok(traced - untraced)
    }
}
