//! `stats` through the binary. It needs no root, only saved counters and stand-in programs.

mod ceph;
mod gluster;
mod gpfs;
mod inputs;
mod labels;
mod live;
mod lustre;
mod memory;
mod mmpmon;
mod nfs;
mod pairing;

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/counters");
const SECOND: u64 = 1_000_000_000;

fn fixture(name: &str) -> String {
    fs::read_to_string(format!("{FIXTURES}/{name}")).unwrap()
}

fn kept_apart(how: &str) -> String {
    format!(
        "counters with the same name are kept apart by their files' names, {how}; to compare two \
         readings of one node, name the older with --since"
    )
}

/// A working directory for fstrace, with the fixtures' folders in it and first in `PATH`.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        for name in ["lustre", "ceph", "gluster", "nfs", "gpfs"] {
            symlink(format!("{FIXTURES}/{name}"), desk.path(name)).unwrap();
        }
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    /// A program that notes its arguments in `NAME.arguments`, a line each, and then runs `body`.
    fn stand_in(&self, name: &str, body: &str) {
        let script = format!("#!/bin/sh\nprintf '%s\\n' \"$@\" >{name}.arguments\n{body}\n");
        self.write(&format!("bin/{name}"), script);
        let path = self.path(&format!("bin/{name}"));
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// `arguments` are split at spaces.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fstrace"));
        command
            .current_dir(self.0.path())
            .env("TZ", "UTC")
            .env(
                "PATH",
                format!("{}:/usr/bin:/bin", self.path("bin").display()),
            )
            .args(arguments.split(' '));
        command
    }

    /// Standard output and standard error.
    #[track_caller]
    fn run(&self, arguments: &str, status: i32) -> (String, String) {
        let output = self.command(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let (out, errors) = (text(output.stdout), text(output.stderr));
        assert_eq!(output.status.code(), Some(status), "{arguments}: {errors}");
        (out, errors)
    }

    #[track_caller]
    fn stats(&self, arguments: &str) -> Stats {
        Stats::parse(&self.run(&format!("stats {arguments} --format json"), 0).0)
    }
}

#[track_caller]
fn stats(arguments: &str) -> Stats {
    Desk::new().stats(arguments)
}

/// Of a file named `text` that holds `bytes`.
#[track_caller]
fn stats_of(bytes: impl AsRef<[u8]>) -> Stats {
    let desk = Desk::new();
    desk.write("text", bytes);
    desk.stats("text")
}

/// What `stats -i --format json` prints. Dropping them ends it.
fn intervals(child: &mut Child) -> impl Iterator<Item = Stats> + use<> {
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    lines.map(|line| Stats::parse(&line.unwrap()))
}

struct Stats(Value);

impl Stats {
    fn parse(text: &str) -> Self {
        Self(serde_json::from_str(text).unwrap())
    }

    fn rows(&self) -> &[Value] {
        self.0["rows"].as_array().unwrap()
    }

    fn summaries(&self) -> Self {
        Self(json!({"rows": self.0["summaries"]}))
    }

    /// Only the rows whose `field` is `value`.
    fn with(&self, field: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        Self(json!({"rows": Vec::from_iter(self.rows().iter().filter(|row| row[field] == value))}))
    }

    /// These `fields` of each row of this `name`. A field may be a label's name.
    fn pick(&self, name: &str, fields: &str) -> Value {
        let field =
            |row: &Value, field: &str| row.get(field).unwrap_or(&row["labels"][field]).clone();
        let pick = |row| Value::from_iter(fields.split(' ').map(|name| field(row, name)));
        self.with("name", name).rows().iter().map(pick).collect()
    }

    fn total(&self, name: &str, field: &str) -> u64 {
        let rows = self.with("name", name);
        rows.rows()
            .iter()
            .map(|row| row[field].as_u64().unwrap())
            .sum()
    }

    fn warnings(&self) -> String {
        let warnings = self.0["warnings"].as_array().unwrap().iter();
        Vec::from_iter(warnings.map(|warning| warning.as_str().unwrap())).join("\n")
    }

    #[track_caller]
    fn warns(&self, part: &str) {
        assert!(
            self.warnings().contains(part),
            "{part:?} is not in {:?}",
            self.warnings()
        );
    }
}
