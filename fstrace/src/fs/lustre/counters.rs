//! How Lustre's own counters behave.

use crate::counters::Block;
use crate::counters::rules::TargetNaming::{PerNode, RarelyShared, WholeNode};
use crate::counters::rules::{CounterRules, SubjectRules};
use crate::model::Counter;

pub const JOB_STATS: &str = "lustre.job_stats";
pub const LLITE: &str = "lustre.llite";
pub const LNET: &str = "lustre.lnet";
pub const SETTINGS: &str = "lustre.settings";

pub static COUNTERS: CounterRules = CounterRules {
    sources: &[
        JOB_STATS_RULES,
        SubjectRules {
            comes_in_pieces: true,
            holds_settings: true,
            ..SubjectRules::of(SETTINGS).with_targets(WholeNode)
        },
        SubjectRules::of(LNET).with_targets(WholeNode),
        // Services have the same names on every server.
        SubjectRules::of("lustre.ost").with_targets(PerNode),
        SubjectRules::of("lustre.mds").with_targets(PerNode),
        SubjectRules::of("lustre.ldlm").with_targets(PerNode),
        SubjectRules::of("lustre.mgs").with_targets(PerNode),
        // A client names its devices after an address in its own memory.
        SubjectRules::of(LLITE).with_targets(RarelyShared),
        SubjectRules::of("lustre.osc").with_targets(RarelyShared),
        SubjectRules::of("lustre.mdc").with_targets(RarelyShared),
        SubjectRules::of("lustre.read_ahead_stats").with_targets(RarelyShared),
        SubjectRules::of("lustre.import").with_targets(RarelyShared),
        SubjectRules::of("lustre.mgc").with_targets(RarelyShared),
    ],
    trees: &[
        ["sys", "fs", "lustre"],
        ["proc", "fs", "lustre"],
        ["proc", "sys", "lnet"],
    ],
    pieces: &["version", "jobid_var", "jobid_name"],
};

pub const JOB_STATS_RULES: SubjectRules = SubjectRules {
    jobs: Some(request_name),
    ..SubjectRules::of(JOB_STATS)
};

fn request_name<'a>(job: &Block, counter: &'a Counter) -> Option<&'a str> {
    let unless_counted = |op| job.counter(op).is_none().then_some(op);
    match counter.name.as_str() {
        // Before 2.14, only these two count reads and writes.
        "read_bytes" => unless_counted("read"),
        "write_bytes" => unless_counted("write"),
        // These repeat requests that another counter counts, or count parts of a request.
        "samedir_rename"
        | "crossdir_rename"
        | "parallel_rename_file"
        | "parallel_rename_dir"
        | "rename_trylocks"
        | "prealloc" => None,
        name => Some(name),
    }
}
