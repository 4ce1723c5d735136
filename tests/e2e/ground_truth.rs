//! The other tests trust the workload's ledger, so it is checked against the file system itself.

use std::fs;

use anyhow::Result;
use fstrace_tests::{Counts, Lab, Task, Test, Workload};

pub fn tests() -> Vec<Test> {
    vec![Test::new("ledger_matches_what_is_left", ledger_matches)]
}

fn ledger_matches(lab: &Lab) -> Result<()> {
    let dir = lab.path("truth");
    let counts = Counts::SMALL;
    let ledger = Workload::new(Task::Mixed {
        dir: dir.clone(),
        counts,
        direct_only: false,
    })
    .run()?;
    let succeeded = |op| {
        let tally = ledger.tally(op);
        tally.count - tally.errnos.values().sum::<u64>()
    };
    let mut left = vec![dir.clone()];
    let mut directories = 0;
    let mut sizes = Vec::new();
    while let Some(path) = left.pop() {
        if path.is_dir() {
            directories += 1;
            for entry in fs::read_dir(path)? {
                left.push(entry?.path());
            }
        } else {
            sizes.push(path.metadata()?.len());
        }
    }
    assert_eq!(directories, succeeded("mkdir") - succeeded("rmdir"));
    assert_eq!(
        sizes.len() as u64,
        succeeded("create") - succeeded("unlink")
    );
    // Each round appends four units and overwrites five.
    assert_eq!(
        sizes.iter().sum::<u64>() * 9,
        ledger.tally("write").bytes * 4
    );
    let failures = u64::from(counts.failures);
    assert_eq!(ledger.tally("rmdir").errnos["ENOTEMPTY"], failures);
    assert_eq!(ledger.tally("write").errnos["EFAULT"], failures);
    Ok(())
}
