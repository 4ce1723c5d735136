//! `fstrace doctor`: prints what can be traced on this node, and why the rest cannot. It attaches
//! the probes for real, but counts nothing.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;

use super::filter::FilterArgs;
use super::live::LiveArgs;
use crate::live::{self, Waiting, diagnose};
use crate::model::{Choice, Filter};
use crate::view;

#[derive(Args)]
#[command(after_help = "\
Examples:
  fstrace doctor
  fstrace doctor --mount /scratch/project
  fstrace doctor --probes kprobe --source gluster-profile:home")]
pub struct DoctorArgs {
    /// Only the mount that holds this path, or has this source; can be repeated
    #[arg(long, value_name = "PATH", value_parser = NonEmptyStringValueParser::new())]
    mount: Vec<String>,
    #[command(flatten)]
    live: LiveArgs,
}

impl DoctorArgs {
    pub fn run(self) -> Result<ExitCode> {
        let mut checked = FilterArgs::of_mounts(self.mount).on_this_node(&[], Waiting::Never)?;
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
        let settings = self.live.settings(everything, Duration::from_secs(1));
        let diagnosis = live::block_on(diagnose(settings))?;
        // If the pipe is closed, the exit status still gives the verdict.
        let _ = std::io::stdout().write_all(view::doctor::text(&diagnosis).as_bytes());
        Ok(if diagnosis.is_usable() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}
