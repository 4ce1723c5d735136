//! Users whom the node's directory knows late, or only through nsswitch.conf.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use fstrace_tests::{Capture, Lab, Process, Recording, Test, fstrace, wait_until};

use crate::support::{GLUSTER, text};

const UID: u32 = 54321;
const ENTRY: &str = "directory-user:*:54321:54322::/home/elsewhere:/bin/sh";

pub fn tests() -> Vec<Test> {
    vec![Test::new("a_name_that_comes_late_reaches_a_running_process", late).on(GLUSTER)]
}

/// Of the static binary, which is made for the tests of the packages.
pub fn of_packages() -> Vec<Test> {
    vec![Test::new("packages_run_a_command_as_a_directorys_user", directory).on(GLUSTER)]
}

/// Runs its further arguments in a mount namespace where `file` lies over `place`.
fn with_file_over(file: &Path, place: &str) -> Command {
    let mut command = Command::new("unshare");
    let script = r#"mount --bind "$1" "$2"; shift 2; exec "$@""#;
    command.args(["--mount", "sh", "-ec", script, "sh", text(file), place]);
    command
}

fn late(lab: &Lab) -> Result<()> {
    let dir = lab.local_dir("late")?;
    let (passwd, path) = (dir.join("passwd"), dir.join("run.json"));
    fs::copy("/etc/passwd", &passwd)?;
    let mut command = with_file_over(&passwd, "/etc/passwd");
    command.arg(fstrace().get_program());
    let mut process = Process::spawn(command.args(["record", "-o", text(&path)]))?;
    process.wait_for_line("tracing")?;
    let recording = Recording { process, path };

    // One process, which looks up a name for each line.
    let script = r#"while read name; do test -e "$0/$name" || :; done"#;
    let mut shell = Command::new("sh");
    shell.args(["-c", script, text(&lab.mount)]);
    let mut shell = Process::spawn(shell.uid(UID).current_dir("/"))?;
    let mut user = || {
        shell.send_line("absent")?;
        recording.wait_for_intervals(1)?;
        let filter = format!("--pid={}", shell.pid());
        let report = Capture::at(&recording.path).report(&["--by=user", &filter])?;
        anyhow::Ok(report.rows.first().map(|row| row.user.clone()))
    };
    wait_until("it is seen without a name", || Ok(user()? == Some(None)))?;
    writeln!(File::options().append(true).open(&passwd)?, "{ENTRY}")?;
    let named = Some(Some("directory-user".to_owned()));
    wait_until("it has its user's name", || Ok(user()? == named))?;
    recording.stop()?.document()?.totals.check_balance()
}

/// The node's own `getent` stands for one that asks LDAP, as it alone sees other files in /etc.
fn directory(lab: &Lab) -> Result<()> {
    let dir = lab.local_dir("directory")?;
    let files = std::env::var_os("FSTRACE_DIST").context("no packages were made")?;
    let tarball = std::env::split_paths(&files).find(|file| text(file).ends_with(".tar.gz"));
    let mut tar = Command::new("tar");
    tar.arg("xzf").arg(tarball.context("no tarball")?);
    Process::output(tar.args(["--strip-components=1", "-C", text(&dir)]))?;

    fs::copy("/usr/bin/getent", dir.join("real-getent"))?;
    fs::write(dir.join("passwd"), format!("{ENTRY}\n"))?;
    let groups = "project:*:54323:directory-user,nobody\nother:*:54324:somebody\n";
    fs::write(dir.join("group"), groups)?;
    let script = format!(
        "#!/bin/sh\ncd {}\nexec unshare --mount sh -ec 'mount --bind passwd /etc/passwd; \
         mount --bind group /etc/group; exec ./real-getent \"$@\"' sh \"$@\"\n",
        dir.display()
    );
    let getent = dir.join("getent");
    fs::write(&getent, script)?;
    fs::set_permissions(&getent, fs::Permissions::from_mode(0o755))?;

    for (user, expected) in [
        ("directory-user", "directory-user 54321 54322 54323"),
        ("54321", "directory-user 54321 54322 54323"),
        ("nobody", "nobody 65534 65534 54323"),
    ] {
        let mut command = with_file_over(&getent, "/usr/bin/getent");
        command.arg(dir.join("bin/fstrace")).current_dir(&dir);
        command.args([
            "record", "-f", "-o", "run.json", "--user", user, "--as", user,
        ]);
        let script = "echo $USER $(id -u) $(id -G)";
        let said = Process::output(command.args(["--", "sh", "-c", script]))?;
        assert_eq!(said.trim(), expected);
    }
    Ok(())
}
