//! The other tests trust the workload's ledger, so it is checked against the file system itself.
//! They also trust the lab with the host.

use std::fs;
use std::io::ErrorKind;

use anyhow::Result;
use fstrace_tests::{Counts, Feature, Lab, Task, Test, Workload};
use nix::mount::{MsFlags, mount};

use crate::support::CEPH;

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("ledger_matches_what_is_left", ledger_matches),
        Test::new("the_guest_can_write_only_results", shares)
            .on(CEPH)
            .needs(Feature::Virtiofs),
    ]
}

/// The host must refuse, since a guest can mount the share as it likes.
fn shares(lab: &Lab) -> Result<()> {
    let result = tempfile::NamedTempFile::new_in(&lab.out)?;
    let host = lab.local_dir("host")?;
    let (none, writable) = (None::<&str>, MsFlags::empty());
    mount(Some("root"), &host, Some("virtiofs"), writable, none)?;
    let _mounted = Lab::unmounting(&host);
    mount(none, &host, none, MsFlags::MS_REMOUNT, none)?;
    let on_host = host.join(result.path().strip_prefix("/")?);
    assert!(on_host.exists(), "results go to another folder");
    let refusal = fs::write(on_host, "changed").err().map(|it| it.kind());
    assert_eq!(refusal, Some(ErrorKind::ReadOnlyFilesystem));
    Ok(())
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
