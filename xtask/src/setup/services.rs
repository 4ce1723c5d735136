//! Keeps the services of newly installed packages from starting, now or at boot.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::util::{Capture, write_executable};

const POLICY_PATH: &str = "/usr/sbin/policy-rc.d";
const POLICY: &str = "#!/bin/sh\n# Temporary, from fstrace's set-up: start no service.\nexit 101\n";

/// Spans one run of the package manager.
pub struct Dormant {
    enabled_before: BTreeSet<PathBuf>,
}

impl Dormant {
    pub fn begin(sh: &Shell) -> Result<Self> {
        // This covers package scripts that call systemctl, and a site's own, laxer policy.
        sh.set_var("SYSTEMD_OFFLINE", "1");
        if fs::symlink_metadata(POLICY_PATH).is_err() {
            write_executable(Path::new(POLICY_PATH), POLICY)?;
        }
        Ok(Self {
            enabled_before: boot_links(Path::new("/etc")),
        })
    }

    /// Disables what was enabled meanwhile.
    pub fn finish(self, sh: &Shell) -> Result<()> {
        if fs::read_to_string(POLICY_PATH).is_ok_and(|text| text == POLICY) {
            fs::remove_file(POLICY_PATH)?;
        }
        let mut scripts = BTreeSet::new();
        for link in boot_links(Path::new("/etc")).difference(&self.enabled_before) {
            match init_script(link) {
                Some(script) => drop(scripts.insert(script.to_owned())),
                None => fs::remove_file(link)?,
            }
        }
        for script in scripts {
            cmd!(sh, "update-rc.d {script} disable").capture()?;
        }
        Ok(())
    }
}

/// The links by which systemd and System V start services at boot.
fn boot_links(etc: &Path) -> BTreeSet<PathBuf> {
    let wanted = entries(etc.join("systemd/system"))
        .filter(|dir| {
            dir.extension()
                .is_some_and(|end| end == "wants" || end == "requires")
        })
        .flat_map(entries);
    let started = ["S", "2", "3", "4", "5"]
        .into_iter()
        .flat_map(|level| entries(etc.join(format!("rc{level}.d"))))
        .filter(|link| init_script(link).is_some());
    wanted.chain(started).collect()
}

/// `rc2.d/S01ceph` starts `ceph`.
fn init_script(link: &Path) -> Option<&str> {
    if link.parent()?.extension()? != "d" {
        return None;
    }
    link.file_name()?.to_str()?.strip_prefix('S')?.get(2..)
}

fn entries(dir: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_links_that_start_a_service_are_found() {
        let etc = tempfile::tempdir().unwrap();
        let starting = [
            "rc2.d/S01ceph",
            "systemd/system/multi-user.target.wants/ceph.target",
        ];
        let others = [
            "rc2.d/K01ceph",
            "rc2.d/README",
            "systemd/system/ssh.service.d/site.conf",
        ];
        for name in starting.iter().chain(&others) {
            let path = etc.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        let expected = starting.map(|name| etc.path().join(name));
        assert_eq!(boot_links(etc.path()), BTreeSet::from(expected.clone()));
        assert_eq!(init_script(&expected[0]), Some("ceph"));
        assert_eq!(init_script(&expected[1]), None);
    }
}
