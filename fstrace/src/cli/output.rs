//! Where a command's data and warnings go.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};

use crate::capture::{Output, Reader};
use crate::escape::safe;
use crate::view;

/// These promise no format.
const PLAIN_ENDINGS: [&str; 5] = ["txt", "text", "log", "out", "table"];

/// Of a command that has no others.
#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Table,
    Json,
}

#[derive(Args, Clone, Debug)]
pub struct OutputArgs {
    /// Write to this file, with mode 0600, instead of standard output
    #[arg(
        short,
        long,
        value_name = "FILE",
        default_value = "-",
        hide_default_value = true
    )]
    pub output: PathBuf,
    /// Let -o replace a capture, or a file that is being read
    #[arg(long)]
    pub force: bool,
}

impl OutputArgs {
    /// The format that the name after `-o` ends in, such as `csv` for `out.csv` and `out.csv.gz`.
    pub fn format<F: ValueEnum>(&self) -> Option<F> {
        F::from_str(&self.promised()?, true).ok()
    }

    /// `named`, the value of `--format`, or else the format of the name after `-o`, or else
    /// `usual`.
    pub fn choose<F: ValueEnum>(&self, named: Option<F>, usual: F) -> F {
        named.or_else(|| self.format()).unwrap_or_else(|| {
            self.warn_unless_named_for(&usual);
            usual
        })
    }

    /// Warns if the name after `-o` ends in another format than `written`. That is no error, as
    /// scripts rely on getting `written` whatever the name.
    pub fn warn_unless_named_for(&self, written: &impl ValueEnum) {
        if let Some(written) = written.to_possible_value()
            && let Some(other) = self
                .promised()
                .filter(|it| !PLAIN_ENDINGS.contains(&it.as_str()))
            && other != written.get_name()
        {
            warn(&[format!(
                "{} gets the format {}, as this command writes no {other}; choose another ending \
                 after -o, or give --format",
                self.output.display(),
                written.get_name()
            )]);
        }
    }

    fn promised(&self) -> Option<String> {
        let name = self.output.file_name().filter(|_| !self.output.is_dir())?;
        let name = name.to_string_lossy().to_ascii_lowercase();
        let (_, ending) = name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.')?;
        let format = match ending {
            "htm" => "html",
            other => other,
        };
        // A date or a number is no ending.
        format
            .starts_with(char::is_alphabetic)
            .then(|| format.to_owned())
    }

    pub fn write(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let mut out = self.create()?;
        write(&mut out)
            .and_then(|()| out.into_inner()?.close())
            .or_else(|error| ignore_closed_pipe(error.into()))
    }

    /// Fails, without `--force`, if `-o` would replace one of `inputs` or a file inside one. Saved
    /// counters cannot be collected again.
    pub fn spare<'a>(&self, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
        let mut inputs = inputs.into_iter();
        let existing = self.output.canonicalize().ok().filter(|it| it.is_file());
        let holds_output = |input: &PathBuf| {
            let mut above = existing.iter().flat_map(|it| it.ancestors());
            above.any(|it| is_same_file(input, it))
        };
        if !self.force && inputs.any(holds_output) {
            let name = self.output.display();
            bail!("{name} is being read; choose another name after -o, or add --force");
        }
        Ok(())
    }

    /// An earlier report may be replaced, as it can be made again, but a capture only with `--force`.
    pub fn check(&self) -> Result<()> {
        let path = &self.output;
        if !self.force && path != Path::new("-") && path.is_file() && Reader::is_capture(path) {
            bail!(
                "{} is a capture; choose another name, or add --force",
                path.display()
            );
        }
        Ok(())
    }

    pub fn is_terminal(&self) -> bool {
        self.output == Path::new("-") && io::stdout().is_terminal()
    }

    pub fn create(&self) -> Result<BufWriter<Output>> {
        self.check()?;
        if self.output == Path::new("-") {
            fit_to_terminal();
        }
        Ok(BufWriter::with_capacity(
            1 << 16,
            Output::create(&self.output, true)?,
        ))
    }
}

/// Has the tables that follow fit standard output, if that is a terminal.
pub fn fit_to_terminal() {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok();
    if let Some(size) = size.filter(|it| it.ws_col > 0) {
        view::fit_to_terminal(size.ws_col.into());
    }
}

pub fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.metadata().map(|file| (file.dev(), file.ino())).ok();
    identity(one).is_some_and(|one| Some(one) == identity(other))
}

/// Treats a broken pipe as success: the reader, such as `head`, has seen enough.
pub fn ignore_closed_pipe(error: anyhow::Error) -> Result<()> {
    match error.downcast_ref::<io::Error>() {
        Some(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    }
}

pub fn warn(warnings: &[String]) {
    for warning in warnings {
        // Unlike `eprintln!`, this does not panic if standard error is a closed pipe too.
        writeln!(io::stderr(), "fstrace: warning: {}", safe(warning)).ok();
    }
}
