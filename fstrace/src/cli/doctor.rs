//! `fstrace doctor`. It attaches the probes for real, and counts nothing.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::live::{self, LiveArgs};
use crate::analysis::{Choice, Filter};
use crate::live::Diagnosis;
use crate::view;

#[derive(Args)]
#[command(after_help = "\
Examples:
  fstrace doctor
  fstrace doctor --probes kprobe --source gluster-profile:home")]
pub struct DoctorArgs {
    #[command(flatten)]
    live: LiveArgs,
}

impl DoctorArgs {
    pub fn run(self) -> Result<ExitCode> {
        // Not every layer: attaching a uprobe waits for each process that maps its library.
        let everything = Filter {
            ops: Choice::All,

            ..Filter::default()
        };
        let settings = self.live.settings(everything, Duration::from_secs(1));
        let diagnosis = live::block_on(Diagnosis::make(settings))?;
        // The status tells what a closed pipe did not hear.
        let _ = std::io::stdout().write_all(view::doctor::text(&diagnosis).as_bytes());
        Ok(if diagnosis.is_usable() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}
