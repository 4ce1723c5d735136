//! Takes command lines, runs them in `fixtures/`, and compares what they gave with a recorded file.

use std::env;
use std::fmt::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures");

/// Longer output is recorded as its start and a checksum of the whole.
const MOST_BYTES: usize = 6000;

/// How a page names the release that made it.
const PAGE_VERSION: &str = concat!(r#"["fstrace",""#, env!("CARGO_PKG_VERSION"), r#""]"#);

#[derive(Default)]
pub struct Transcript(String);

impl Transcript {
    /// `arguments` are split at spaces.
    pub fn run(&mut self, arguments: &str) {
        self.record(arguments, MOST_BYTES);
    }

    /// Records all of the output, however long.
    pub fn run_whole(&mut self, arguments: &str) {
        self.record(arguments, usize::MAX);
    }

    #[track_caller]
    pub fn compare(self, name: &str) {
        insta::with_settings!({snapshot_path => "recorded", prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(name, self.0);
        });
    }

    fn record(&mut self, arguments: &str, most_bytes: usize) {
        let output = Command::new(binary())
            .arg0("fstrace")
            .args(arguments.split_whitespace())
            .current_dir(FIXTURES)
            .env_clear()
            .envs([("TZ", "UTC"), ("COLUMNS", "100")])
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        let stdout = crate::page::unpacked(&stdout);
        let stdout = fold_json(page_data(&stdout).unwrap_or(&stdout));
        let stdout = stdout.replace(PAGE_VERSION, r#"["fstrace","VERSION"]"#);
        writeln!(self.0, "$ fstrace {arguments}").unwrap();
        self.0 += &shorten(stdout, most_bytes);
        for line in stderr.lines() {
            writeln!(self.0, "[stderr] {line}").unwrap();
        }
        writeln!(self.0, "[{}]\n", output.status).unwrap();
    }
}

fn binary() -> PathBuf {
    env::var_os("FSTRACE_BIN").map_or(env!("CARGO_BIN_EXE_fstrace").into(), PathBuf::from)
}

/// A page's scripts and styles are no promise, but its figures are.
fn page_data(page: &str) -> Option<&str> {
    let (_, rest) = page.split_once(r#"<script id="data" type="application/json">"#)?;
    Some(rest.split_once("</script>")?.0)
}

/// Puts each row of indented JSON on one line, and ends the text with a line break.
fn fold_json(text: &str) -> String {
    let is_indented = text.starts_with("{\n");
    let mut folded = String::new();
    for line in text.split_terminator('\n') {
        let is_inside_row = line.starts_with("     ") || line.starts_with("    }");
        if is_indented && is_inside_row {
            folded.pop();
            folded += line.trim_start();
        } else {
            folded += line;
        }
        folded.push('\n');
    }
    folded
}

fn shorten(text: String, most_bytes: usize) -> String {
    if text.len() <= most_bytes {
        return text;
    }
    let mut checksum = flate2::Crc::new();
    checksum.update(text.as_bytes());
    let start: String = text.chars().take(most_bytes / 3).collect();
    format!(
        "{start}\n[{} bytes in all, CRC-32 {:08x}]\n",
        text.len(),
        checksum.sum()
    )
}
