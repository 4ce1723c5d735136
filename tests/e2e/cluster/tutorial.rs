//! The commands of the manual's tutorial, as they are written.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use fstrace_tests::{Lab, Process};

const TUTORIAL: &str = include_str!("../../../docs/tutorial.md");
/// The one line that a reader must change.
const CHOICE: &str = "FS=/scratch";

/// Runs them with `binary`, outside the checkout.
pub fn follow(lab: &Lab, binary: &Path) -> Result<()> {
    let (bin, home) = (lab.local_dir("bin")?, lab.local_dir("home")?);
    symlink(binary, bin.join("fstrace"))?;
    let blocks = TUTORIAL
        .split("```sh\n")
        .skip(1)
        .flat_map(|it| it.split("```").next());
    let script = String::from_iter(blocks);
    assert!(script.contains(CHOICE));
    let script = script.replace(CHOICE, &format!("FS={}", lab.mount.display()));
    let mut shell = Command::new("sh");
    shell.args(["-euc", &script]).current_dir(&home).env_clear();
    shell.env("PATH", format!("{}:/usr/bin:/bin", bin.display()));
    let finished = Process::spawn(&mut shell)?.wait_for_script()?;
    let said = finished.success()?.stdout;
    let of_the_log = match lab.top_layer() {
        "fop" => "1. synced_writes",
        _ => "1. small_io",
    };
    for words in [
        "The file system holds up job 1001",
        of_the_log,
        "1. small_files",
        "/run.log",
        "Lost: nothing",
        "All of layer",
    ] {
        assert!(
            said.contains(words) && TUTORIAL.contains(words),
            "{words} in:\n{said}"
        );
    }
    assert!(home.join("run.html").exists());
    Ok(())
}
