//! The recordings that tests share.

use fstrace_tests::Session;

/// The default probes, on a healthy node: nothing may be lost.
pub static DEFAULT: Session = Session {
    name: "default",
    args: &["--job-var", "SITE_JOB"],
};

/// The default probes, while mounts, daemons and servers come and go.
pub static UPHEAVAL: Session = Session {
    name: "upheaval",
    args: &[],
};

/// The default probes, with NFS and the other FUSE daemons mounted.
pub static OTHER_MOUNTS: Session = Session {
    name: "other-mounts",
    args: &[],
};

/// Every layer, while servers are slow.
pub static DELAYS: Session = Session {
    name: "delays",
    args: &["--layer", "all"],
};

pub static KPROBE: Session = Session {
    name: "kprobe",
    args: &["--op=all", "--probes=kprobe", "--gluster-hook=uprobe"],
};

pub static FENTRY: Session = Session {
    name: "fentry",
    args: &["--op=all", "--probes=fentry", "--gluster-hook=tracepoint"],
};

pub static UPROBE: Session = Session {
    name: "uprobe",
    args: &["--gluster-hook=uprobe"],
};

pub static TRACEPOINT: Session = Session {
    name: "tracepoint",
    args: &["--gluster-hook=tracepoint"],
};

/// The default probes, while real programs run as jobs.
pub static PROGRAMS: Session = Session {
    name: "programs",
    args: &[],
};
