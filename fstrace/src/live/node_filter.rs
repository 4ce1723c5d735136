//! Takes a live command's filter, checks it against this node, and gives errors or warnings. So a
//! filter that can match nothing is not mistaken for a quiet node.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use crate::escape::safe;
use crate::fs::tracing::{self, clients};
use crate::model::{FileSystem, Filter, Text, Verdict};
use crate::trace::{self, Location, MountTable};
use crate::units;

/// What a command does about a mount that is not there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waiting {
    Never,
    /// Waits if the mount may yet come. A service may start before the mounts and the user
    /// database.
    IfPlausible,
    /// Waits in any case, as `--wait` asks.
    Always,
}

pub struct NodeFilter {
    /// The filter, with each `--mount` spelled as the mounts' records will spell it.
    pub filter: Filter,
    /// The mounted file systems that the filter selects; all traceable ones if it has neither
    /// `--mount` nor `--fs`.
    pub file_systems: Vec<FileSystem>,
    /// A warning for each value that matches nothing now, but may later.
    pub warnings: Vec<String>,
}

impl NodeFilter {
    /// Fails if a value cannot match. `job_variables` are the values of `--job-var`.
    pub fn new(filter: Filter, job_variables: &[String], waiting: Waiting) -> Result<Self> {
        let mut this = Self::unchecked(filter);
        this.check_host(&nix::unistd::gethostname()?.to_string_lossy())?;
        this.check_pids()?;
        this.check_users(waiting)?;
        if this.filter.selects_mounts() {
            let table = MountTable::read(tracing::clients_with(this.filter.file_systems.clone()));
            this.check_types(&table, waiting)?;
            this.check_mounts(&table, waiting)?;
        }
        this.check_jobs(job_variables);
        Ok(this)
    }

    fn unchecked(filter: Filter) -> Self {
        Self {
            filter,
            file_systems: clients().iter().map(|it| it.fs).collect(),
            warnings: Vec::new(),
        }
    }

    /// `--host` must name this node. It may name others too, as when one command runs on many.
    fn check_host(&self, host: &str) -> Result<()> {
        ensure!(
            self.filter.admits_host(host),
            "--host {} leaves out this node, {}, which is the only one that a live command sees; \
             run it there, or leave out --host",
            safe(&self.filter.hosts.join(",")),
            safe(host)
        );
        Ok(())
    }

    /// Fails for a thread's id, or if no pid is running. Some of the pids may have ended by now.
    fn check_pids(&mut self) -> Result<()> {
        let mut ended = Vec::new();
        for &pid in &self.filter.pids {
            match trace::process_of(pid) {
                Some(process) => ensure!(
                    process == pid,
                    "--pid {pid} is a thread; give its process, as --pid {process}"
                ),
                None => ended.push(pid.to_string()),
            }
        }
        if !ended.is_empty() {
            let text = format!("no process has --pid {}", units::listed(&ended, 8));
            ensure!(
                ended.len() < self.filter.pids.len(),
                "{text}; give one that is running"
            );
            self.warnings.push(text);
        }
        Ok(())
    }

    fn check_users(&mut self, waiting: Waiting) -> Result<()> {
        // Only names are checked: a uid can run processes without an entry in the user database.
        let is_name = |user: &&Text| user.parse::<u32>().is_err();
        for name in self.filter.users.iter().filter(is_name) {
            let exists = trace::user_exists(name);
            let text = format!(
                "--user {} {}; check the name, or give the uid",
                safe(name),
                match exists {
                    Some(true) => continue,
                    Some(false) => "is no user that this node knows",
                    None => "could not be looked up in time",
                }
            );
            ensure!(exists.is_none() || waiting != Waiting::Never, text);
            self.warnings.push(text);
        }
        Ok(())
    }

    /// Only warns, since a job may be yet to start, or be on other nodes.
    fn check_jobs(&mut self, job_variables: &[String]) {
        if self.filter.jobs.is_empty() {
            return;
        }
        let owners = trace::running_owners(job_variables, clients());
        let is_absent = |job: &&Text| {
            let only = Filter {
                jobs: vec![(*job).clone()],
                ..Filter::default()
            };
            !owners.iter().any(|it| only.judge_owner(it) == Verdict::Yes)
        };
        let absent = Vec::from_iter(self.filter.jobs.iter().filter(is_absent));
        if !absent.is_empty() {
            let jobs = units::listed(&absent, 8);
            let text = format!("no process on this node is in --job {jobs} now");
            self.warnings.push(text);
        }
    }

    /// A type that is neither known nor mounted is most likely misspelt.
    fn check_types(&mut self, table: &MountTable, waiting: Waiting) -> Result<()> {
        let others = self.filter.file_systems.iter().copied();
        let others = Vec::from_iter(
            others
                .filter(|it| !tracing::is_traced_by_default(*it))
                .unique(),
        );
        ensure!(
            others.len() + self.filter.mounts.len().min(1) <= tracing::MOST_NAMED,
            "--fs names too many types; give fewer than {}",
            tracing::MOST_NAMED
        );
        for fs in others {
            if table.traced().iter().all(|it| it.client.fs != fs) {
                let known = Vec::from_iter(crate::fs::ALL.iter().map(|it| it.id.name()));
                let text = format!(
                    "no mount has the type --fs {fs}; give {}, or a type that `findmnt` shows",
                    known.join(", ")
                );
                ensure!(waiting == Waiting::Always, "{text}, or add --wait");
                self.warnings.push(text);
            }
            self.file_systems.push(fs);
        }
        Ok(())
    }

    fn check_mounts(&mut self, table: &MountTable, waiting: Waiting) -> Result<()> {
        let is_mounted = |fs: &FileSystem| table.traced().iter().any(|it| it.client.fs == *fs);
        let mut selected = Vec::new();
        for wanted in std::mem::take(&mut self.filter.mounts) {
            let mut name = table.resolve(&wanted);
            let (why, may_come) = match self.locate(table, &name, waiting) {
                Location::Traced { fs, name: mount } => {
                    ensure!(
                        self.filter.admits_file_system(fs),
                        "--mount {} is {fs}, which --fs leaves out; give only one of the two",
                        safe(&wanted)
                    );
                    selected.push(fs);
                    // While mounts are awaited, one may yet be made at the path itself.
                    if waiting == Waiting::Never {
                        name = mount;
                    }
                    (None, true)
                }
                Location::Untraced { kind, mount_point } => {
                    let is_taken = mount_point == name && kind != "autofs";
                    let why = format!(
                        "it is on {kind} (mounted at {}), which {}",
                        mount_point.display(),
                        match tracing::traceable(&kind) {
                            Some(_) => "is traced only if that mount point is named",
                            None => "cannot be traced",
                        }
                    );
                    (Some(why), !is_taken)
                }
                Location::StrayLink => (Some("its link leads to no traced mount".into()), true),
                // systemd makes a mount point only when it mounts.
                Location::Missing if name.is_absolute() => {
                    (Some("there is no such path".into()), true)
                }
                Location::Missing => (Some("no traced mount has that source".into()), true),
            };
            if let Some(why) = why {
                let text = format!("no mount matches --mount {wanted}: {why}");
                match waiting {
                    Waiting::Always => {}
                    Waiting::IfPlausible if may_come => {}
                    _ => bail!("{}; {}", safe(&text), remedy(table)),
                }
                self.warnings.push(format!("{text}; waiting for a mount"));
            }
            self.filter.mounts.push(name.to_string_lossy().into());
        }
        self.file_systems.retain(|fs| match self.filter.mounts[..] {
            [] => is_mounted(fs) && self.filter.admits_file_system(*fs),
            _ => selected.contains(fs),
        });
        Ok(())
    }

    /// Takes a mount of any type for traced, if the path names it. A folder on the root file
    /// system, or on any while mounts are awaited, is rather the point of a mount that is missing.
    fn locate(&mut self, table: &MountTable, path: &Path, waiting: Waiting) -> Location {
        let location = table.locate(path);
        let Location::Untraced { kind, mount_point } = &location else {
            return location;
        };
        let is_named =
            mount_point == path || waiting == Waiting::Never && mount_point != Path::new("/");
        let Some(fs) = tracing::traceable(kind).filter(|_| is_named) else {
            return location;
        };
        if mount_point != path {
            self.warnings.push(format!(
                "--mount {} is a folder on {fs}, so all of {} is traced",
                path.display(),
                mount_point.display()
            ));
        }
        self.file_systems
            .extend((!self.file_systems.contains(&fs)).then_some(fs));
        let name = mount_point.clone();
        Location::Traced { fs, name }
    }
}

fn remedy(table: &MountTable) -> String {
    let mut places = Vec::from_iter(table.traced().iter().map(|it| safe(&it.path)));
    places.sort();
    places.dedup();
    match &places[..] {
        [] => "nothing that can be traced is mounted, as `fstrace doctor` shows".to_owned(),
        _ => format!(
            "the mounts, as `fstrace doctor` lists them: {}",
            units::listed(&places, 8)
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mounts(wanted: &str, only: &[FileSystem], waiting: Waiting) -> Result<NodeFilter> {
        let mountinfo = "1 0 8:1 / / rw - xfs sda rw\n\
                         2 1 0:2 / /scratch rw - lustre a@tcp:/fs rw\n\
                         3 1 0:3 / /home rw - cifs //nas/home rw\n\
                         4 1 0:4 / /auto rw - autofs auto rw\n\
                         5 1 0:5 / /ost rw - lustre sdb rw,svname=fs-OST0000\n";
        let root = tempfile::tempdir()?;
        std::fs::create_dir(root.path().join("later"))?;
        let mut checked = NodeFilter::unchecked(Filter {
            mounts: wanted.split_whitespace().map(Text::from).collect(),
            file_systems: only.into(),
            ..Filter::default()
        });
        checked.check_mounts(&MountTable::of(root.path(), mountinfo, clients()), waiting)?;
        Ok(checked)
    }

    fn error(outcome: Result<NodeFilter>) -> String {
        outcome.err().expect("it is refused").to_string()
    }

    #[test]
    fn a_folder_stands_for_its_mount() {
        let checked = mounts("/scratch/proj", &[], Waiting::Never).unwrap();
        assert_eq!(checked.filter.mounts, ["/scratch"]);
        assert_eq!(checked.file_systems, [crate::fs::lustre::LUSTRE]);
        let ceph = mounts("", &[crate::fs::ceph::CEPH], Waiting::Never).unwrap();
        assert_eq!(ceph.file_systems, []);
    }

    #[test]
    fn a_mount_that_cannot_match_is_refused_with_the_reason() {
        for (wanted, words) in [
            ("/scratch /scrach", "--mount /scrach: there is no such path"),
            ("/auto", "on autofs (mounted at /auto), which cannot be"),
            ("/ost", "a Lustre server's target"),
            ("b@tcp:/fs", "no traced mount has that source"),
            (
                "/later",
                "only if that mount point is named; the mounts, as",
            ),
            ("/later", "lists them: /scratch"),
        ] {
            let said = error(mounts(wanted, &[], Waiting::Never));
            assert!(said.contains(words), "{said}");
        }
        let said = error(mounts(
            "/scratch",
            &[crate::fs::ceph::CEPH],
            Waiting::Always,
        ));
        assert!(said.contains("is lustre, which --fs leaves out"), "{said}");
    }

    #[test]
    fn a_service_waits_only_for_what_may_yet_be_mounted() {
        let warnings = |wanted, waiting| mounts(wanted, &[], waiting).map(|it| it.warnings.len());
        for wanted in [
            "/later",
            "/lustre/scratch",
            "/auto",
            "/auto/fs",
            "b@tcp:/fs",
        ] {
            assert_eq!(warnings(wanted, Waiting::IfPlausible).unwrap(), 1);
        }
        assert!(warnings("/ost", Waiting::IfPlausible).is_err());
        assert_eq!(warnings("/ost", Waiting::Always).unwrap(), 1);
    }

    #[test]
    fn a_mount_of_any_type_is_traced_when_it_is_named() {
        let cifs = FileSystem::new("cifs").unwrap();
        for (wanted, waiting, warnings) in [
            ("/home", Waiting::IfPlausible, 0),
            ("/home/ann", Waiting::Never, 1),
        ] {
            let checked = mounts(wanted, &[], waiting).unwrap();
            assert_eq!(checked.filter.mounts, ["/home"]);
            assert_eq!(
                (checked.file_systems, checked.warnings.len()),
                (vec![cifs], warnings)
            );
        }
    }

    #[test]
    fn hosts_pids_users_and_jobs_are_held_against_the_node() {
        const NO_PID: u32 = u32::MAX;
        let check = |change: &dyn Fn(&mut Filter)| {
            let mut filter = Filter::default();
            change(&mut filter);
            NodeFilter::new(filter, &[], Waiting::Never)
        };
        let (pid, tid) = (std::process::id(), nix::unistd::gettid().as_raw() as u32);
        let said = error(check(&|it| it.hosts = vec!["no-such-node".into()]));
        assert!(said.contains("leaves out this node"), "{said}");
        assert!(error(check(&|it| it.pids = vec![NO_PID])).contains("no process has"));
        let of_thread = error(check(&|it| it.pids = vec![tid]));
        assert!(of_thread.ends_with(&format!("as --pid {pid}")));
        let some_ended = check(&|it| it.pids = vec![pid, NO_PID]).unwrap();
        assert_eq!(
            some_ended.warnings,
            [format!("no process has --pid {NO_PID}")]
        );
        let said = error(check(&|it| it.users = vec!["root".into(), "ro0t".into()]));
        assert!(said.starts_with("--user ro0t is no user"), "{said}");
        let by_uid = check(&|it| it.users = vec!["4000123".into()]).unwrap();
        assert_eq!(by_uid.warnings, [""; 0]);

        let mut sleep = std::process::Command::new("sleep");
        let mut job = sleep.arg("60").env("PBS_JOBID", "81.head").spawn().unwrap();
        let checked = check(&|it| it.jobs = vec!["81.head".into(), "18.head".into()]);
        job.kill().and_then(|()| job.wait()).unwrap();
        let expected = ["no process on this node is in --job 18.head now"];
        assert_eq!(checked.unwrap().warnings, expected);
    }
}
