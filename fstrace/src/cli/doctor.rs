//! `fstrace doctor`: prints what can be traced on this node, and why the rest cannot. It attaches
//! the probes for real, but counts nothing unless `--check` has it count calls of its own.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;

use super::duration;
use super::filter::{self, FilterArgs};
use super::live::LiveArgs;
use super::output::Format;
use crate::escape::safe;
use crate::live::{self, CheckRequest, CheckedFolder, SessionSettings, Waiting};
use crate::model::{Choice, Diagnosis, Filter};
use crate::view;

#[derive(Args)]
#[command(after_help = "\
Examples:
  fstrace doctor
  fstrace doctor --mount /scratch/project
  fstrace doctor --check /scratch/tmp
  fstrace doctor --probes kprobe --source gluster-profile:home")]
pub struct DoctorArgs {
    /// Only the mount that holds this path, or has this source; can be repeated
    #[arg(long, value_name = "PATH", value_parser = NonEmptyStringValueParser::new())]
    mount: Vec<String>,
    /// Make known calls in a scratch folder under PATH, and confirm each layer's counts
    #[arg(long, value_name = "PATH", conflicts_with = "mount", value_parser = NonEmptyStringValueParser::new())]
    check: Option<String>,
    /// Make the calls of --check as this user, as where root is squashed
    #[arg(long = "as", value_name = "USER", requires = "check")]
    user: Option<String>,
    /// Give up --check if the file system takes this long over one round of calls
    #[arg(long, value_name = "DURATION", default_value = "30s", requires = "check", value_parser = duration::positive)]
    timeout: Duration,
    /// Probe these layers, and not those that are probed by default
    #[arg(long, value_delimiter = ',', ignore_case = true, hide_possible_values = true, value_parser = filter::layer_names())]
    layer: Vec<String>,
    /// Print text or JSON
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    live: LiveArgs,
}

impl DoctorArgs {
    pub fn run(self) -> Result<ExitCode> {
        let diagnosis = match &self.check {
            None => live::block_on(live::diagnose(self.settings(self.mount.clone())?))?,
            Some(path) => (self.check(path))
                .map_err(|error| anyhow!("{}", safe(&format!("cannot check {path}: {error:#}"))))?,
        };
        // If the pipe is closed, the exit status still gives the verdict.
        let out = &mut std::io::stdout();
        let _ = match self.format {
            Format::Table => out.write_all(view::doctor::text(&diagnosis).as_bytes()),
            Format::Json => view::doctor::json(out, &diagnosis),
        };
        let has_passed = diagnosis.check.as_ref().is_none_or(|it| it.passed);
        Ok(if diagnosis.is_usable() && has_passed {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }

    fn check(&self, path: &str) -> Result<Diagnosis> {
        let folder = CheckedFolder::locate(path)?;
        let settings = self.settings(vec![folder.mount_point.to_string_lossy().into()])?;
        let request = CheckRequest {
            folder,
            user: self.user.clone(),
            limit: self.timeout,
        };
        live::exit_if_told_twice()?;
        live::block_on(live::diagnose_and_check(settings, request))
    }

    fn settings(&self, mounts: Vec<String>) -> Result<SessionSettings> {
        let filter = FilterArgs::of_mounts(mounts, self.layer.clone());
        let mut checked = filter.on_this_node(&[], Waiting::Never)?;
        // Keep another file system's probes and counters from passing for these mounts'.
        if checked.filter.selects_mounts() {
            checked.filter.file_systems = checked.file_systems;
        }
        // Every operation, but not every layer: attaching a uprobe waits for each process that maps
        // its library.
        let everything = Filter {
            ops: Choice::All,
            ..checked.filter
        };
        Ok(self.live.settings(everything, Duration::from_secs(1)))
    }
}

/// The hidden command that `--check` runs.
pub fn make_known_calls() -> Result<ExitCode> {
    live::make_known_calls(std::io::stdin().lock(), std::io::stdout())?;
    Ok(ExitCode::SUCCESS)
}
