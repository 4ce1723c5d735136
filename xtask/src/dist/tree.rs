//! The files that every package holds, below `/usr` or any other prefix.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::notices;
use crate::util::Capture;

const DOC: &str = "share/doc/fstrace";

/// From the checkout, and the folder that each goes to.
const COPIED: [(&str, &str); 9] = [
    ("packaging/fstrace.service", "lib/systemd/system"),
    ("packaging/prometheus/alerts.yml", "share/fstrace"),
    ("packaging/grafana/dashboard.json", "share/fstrace"),
    ("packaging/slurm/epilog.sh", "share/fstrace"),
    ("packaging/kubernetes/daemonset.yaml", "share/fstrace"),
    ("packaging/kubernetes/Containerfile", "share/fstrace"),
    ("README.md", DOC),
    ("LICENSE-MIT", DOC),
    ("LICENSE-APACHE", DOC),
];

/// What the binary prints, and where that goes.
const PRINTED: [(&[&str], &str); 4] = [
    (&["man"], "share/man/man8/fstrace.8"),
    (
        &["completions", "bash"],
        "share/bash-completion/completions/fstrace",
    ),
    (&["completions", "zsh"], "share/zsh/site-functions/_fstrace"),
    (
        &["completions", "fish"],
        "share/fish/vendor_completions.d/fstrace.fish",
    ),
];

/// `runnable` is `binary` as built for this machine.
pub fn lay_out(
    sh: &Shell,
    prefix: &Path,
    binary: &Path,
    runnable: &Path,
    triple: &str,
) -> Result<()> {
    let copy = |file: &Path, folder: &str| -> Result<()> {
        let name = file.file_name().context("a file has no name")?;
        Ok(sh.copy_file(file, sh.create_dir(prefix.join(folder))?.join(name))?)
    };
    copy(binary, "bin")?;
    for (file, folder) in COPIED {
        copy(Path::new(file), folder)?;
    }
    for page in sh.read_dir("docs")?.iter().filter(|page| page.is_file()) {
        copy(page, &format!("{DOC}/docs"))?;
    }
    for (arguments, file) in PRINTED {
        let text = cmd!(sh, "{runnable} {arguments...}").capture()?;
        sh.write_file(prefix.join(file), text + "\n")?;
    }
    let page = prefix.join(PRINTED[0].1);
    cmd!(sh, "gzip -9n {page}").capture()?;
    sh.write_file(
        prefix.join(DOC).join("copyright"),
        notices::text(sh, triple)?,
    )?;
    // Whatever the umask is.
    cmd!(sh, "chmod -R u=rwX,go=rX {prefix}/..").capture()?;
    Ok(())
}
