//! `doctor --check`: has known calls made in a scratch folder while the probes count, and gives each
//! layer's verdict.

mod caller;
mod calls;
mod verdict;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

pub use self::caller::CallerProcess;
use self::calls::CallOrder;
pub use self::calls::{CALLS_COMMAND, make_known_calls};
use self::verdict::CheckedRow;
use super::tracer_thread::TracerThread;
use crate::analysis::{Catalog, ProbeStates};
use crate::fs;
use crate::model::{LayerCheck, LayerVerdict, Mount, MountCheck, Record};
use crate::trace::{Location, MountTable};

/// Lets the last replies of a round come in.
const PAUSE: Duration = Duration::from_millis(200);

pub struct CheckRequest {
    pub folder: CheckedFolder,
    /// Who makes the calls, if not this user.
    pub user: Option<String>,
    /// How long the file system has for one round of calls.
    pub limit: Duration,
}

/// A path on a traced mount.
pub struct CheckedFolder {
    pub path: PathBuf,
    pub mount_point: PathBuf,
    mount_ids: Vec<u32>,
}

impl CheckedFolder {
    /// Asks no file system that may hang.
    pub fn locate(wanted: &str) -> Result<Self> {
        let mut table = MountTable::read(fs::tracing::clients());
        let path = table.resolve(wanted);
        // A folder on the root file system is more likely the point of a mount that is missing.
        if let Location::Untraced { kind, mount_point } = table.locate(&path)
            && (mount_point != *"/" || path == *"/")
        {
            table = MountTable::read(fs::tracing::clients_with(fs::tracing::traceable(&kind)));
        }
        let why = match table.locate(&path) {
            Location::Traced { name, .. } if path.is_absolute() => {
                let places = table.traced().iter().filter(|it| name == *it.path);
                return Ok(Self {
                    mount_ids: places.map(|it| it.id).collect(),
                    path,
                    mount_point: name,
                });
            }
            Location::Traced { .. } => "that is a mount's source".to_owned(),
            Location::Untraced { kind, mount_point } => {
                format!(
                    "it is on {kind} (mounted at {}), which is not traced",
                    mount_point.display()
                )
            }
            Location::StrayLink => "its link leads to no traced mount".to_owned(),
            Location::Missing => "there is no such path".to_owned(),
        };
        bail!("{why}; give a folder on the file system to check")
    }
}

/// Follows a tracer's records while rounds of the known calls are made.
pub struct CheckRun<'a> {
    tracer: &'a mut TracerThread,
    caller: &'a mut CallerProcess,
    mount: &'a Mount,
    catalog: Catalog,
    probes: &'a mut ProbeStates,
}

impl<'a> CheckRun<'a> {
    /// `probes` are kept up to date, as a layer may be turned on or off by live requests.
    pub fn new(
        tracer: &'a mut TracerThread,
        caller: &'a mut CallerProcess,
        mount: &'a Mount,
        probes: &'a mut ProbeStates,
    ) -> Self {
        Self {
            tracer,
            caller,
            mount,
            catalog: Catalog::new("".into()),
            probes,
        }
    }

    pub async fn run(mut self, request: &CheckRequest) -> Result<MountCheck> {
        let folder = &request.folder;
        ensure!(
            folder.path.to_str().is_some(),
            "its name is not UTF-8; give another folder"
        );
        self.tracer.begin().await?;
        let order = CallOrder {
            folder: folder.path.clone(),
            scratch: format!(
                ".fstrace-check-{}-{}",
                self.caller.pid,
                crate::units::wall_ns()
            ),
            mount_ids: folder.mount_ids.clone(),
            user: request.user.clone(),
        };
        self.caller.make_folder(&order).await?;
        let at_start = verdict::layers(self.mount, self.probes, &[]);
        // The first round is a warm-up: a daemon's thread that already waits for a request is not
        // seen to take it by uprobes, and a file's functions are discovered only once there is one.
        self.round().await?;
        self.tracer.poll().await?;
        let mut layers = self.round().await?;
        verdict::fail_turned_off(&mut layers, &at_start);
        let has = |verdict| layers.iter().any(|it| it.verdict == verdict);
        Ok(MountCheck {
            path: folder.path.to_string_lossy().into(),
            mount: self.mount.id,
            fs: self.mount.fs,
            passed: has(LayerVerdict::Confirmed) && !has(LayerVerdict::Mismatch),
            layers,
        })
    }

    async fn round(&mut self) -> Result<Vec<LayerCheck>> {
        self.caller.make_calls().await?;
        tokio::time::sleep(PAUSE).await;
        let tick = self.tracer.tick(None).await?;
        for record in &tick.records {
            self.catalog.learn(record);
            if let Record::Probe(state) = record {
                self.probes.learn(state);
            }
        }
        let rows = self.catalog.rows(&tick.interval);
        let rows = rows.filter(|(_, row)| row.mount == self.mount.id);
        let rows = Vec::from_iter(rows.map(|(origin, row)| CheckedRow {
            row: row.clone(),
            is_own: origin.owner.pid == Some(self.caller.pid),
        }));
        Ok(verdict::layers(self.mount, self.probes, &rows))
    }
}
