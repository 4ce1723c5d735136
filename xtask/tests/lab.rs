//! The lab passes on its command's status, and leaves nothing behind however it ends.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};

struct Running {
    xtask: Child,
    mount: PathBuf,
    /// The command, a daemon that it left, and the bricks.
    processes: Vec<PathBuf>,
    _out: tempfile::TempDir,
}

impl Running {
    fn start(then: &str) -> Self {
        let script = format!(
            "setsid sleep 600 >/dev/null & echo $FSTRACE_LAB_MOUNT $$ $! $(cat /run/gluster/vols/tv/*.pid); {then}"
        );
        let out = tempfile::tempdir().unwrap();
        let mut xtask = Command::new(env!("CARGO_BIN_EXE_xtask"))
            .args(["lab", "gluster", "--", "sh", "-c", &script])
            .env("FSTRACE_LAB_OUT", out.path())
            .process_group(0)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(xtask.stdout.take().unwrap())
            .read_line(&mut line)
            .unwrap();
        let mut words = line.split_whitespace();
        let mount = words.next().expect("the lab starts").into();
        let processes: Vec<PathBuf> = words.map(|pid| format!("/proc/{pid}").into()).collect();
        assert!(processes.len() >= 5, "the bricks are missing from {line}");
        Self {
            xtask,
            mount,
            processes,
            _out: out,
        }
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.xtask.id().cast_signed())
    }

    /// Returns xtask's exit status, once nothing is left of the lab.
    fn finish(mut self) -> Option<i32> {
        let status = self.xtask.wait().unwrap();
        self.processes.push(self.mount.parent().unwrap().to_owned());
        let start = Instant::now();
        while let Some(left) = self.processes.iter().find(|path| path.exists()) {
            assert!(
                start.elapsed() < Duration::from_secs(60),
                "{} is left",
                left.display()
            );
            thread::sleep(Duration::from_millis(50));
        }
        status.code()
    }
}

#[test]
fn the_commands_status_is_passed_on() {
    assert_eq!(Running::start("exit 7").finish(), Some(7));
}

#[test]
fn the_mount_is_private_and_an_interrupt_cleans_up() {
    let lab = Running::start("sleep 600");
    let mount = lab.mount.to_str().unwrap();
    assert!(
        fs::read_to_string(lab.processes[0].join("mountinfo"))
            .unwrap()
            .contains(mount)
    );
    assert!(
        !fs::read_to_string("/proc/self/mountinfo")
            .unwrap()
            .contains(mount)
    );
    kill(lab.pid(), Signal::SIGINT).unwrap();
    assert_eq!(lab.finish(), Some(130));
}

#[test]
fn killing_the_whole_process_group_cleans_up() {
    let lab = Running::start("sleep 600");
    killpg(lab.pid(), Signal::SIGKILL).unwrap();
    assert_eq!(lab.finish(), None);
}
