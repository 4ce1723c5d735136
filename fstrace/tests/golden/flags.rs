//! Every command's flags, and what a wrong value is answered with.

use crate::transcript::Transcript;

#[test]
fn help() {
    let mut transcript = Transcript::default();
    for command in
        " top iostat record blocked serve doctor why report stats diff completions man".split(' ')
    {
        transcript.run_whole(&format!("{command} --help"));
    }
    transcript.compare("help");
}

#[test]
fn wrong_calls() {
    let mut transcript = Transcript::default();
    let wrong = "--fs=x --fs=gpfs --fs=fuse --layer=x --by=x --sort=x --format=x --top=0 --from=x --pid=x --since=x --series";
    for flag in wrong.split(' ') {
        transcript.run(&format!("report golden/nodes/node2.json {flag}"));
    }
    let wrong = "--fs=x --source=x --source=gluster-profile --source=lustre-client:x --no-source=x --tz=x --mds-rank=x --client-id=x --gluster-version=x --interval=0 --count=1";
    for flag in wrong.split(' ') {
        transcript.run(&format!("stats --root counters/lustre/root-2.12 {flag}"));
    }
    // Each of these fails while its flags are parsed, before anything is traced.
    for command in ["record", "top", "iostat", "blocked", "serve"] {
        for flag in ["--fs=x/y", "--layer=x", "--source=x", "--probes=x"] {
            transcript.run(&format!("{command} {flag}"));
        }
    }
    for arguments in ["", "reprot", "report", "diff golden/nodes", "completions x"] {
        transcript.run(arguments);
    }
    transcript.compare("wrong_calls");
}
