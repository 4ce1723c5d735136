//! The licences of the crates in the binary, which ask to be passed on with it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    path::PathBuf,
};

use anyhow::Result;
use serde::Deserialize;
use xshell::{Shell, cmd};

use crate::util::Capture;

const OWN: &str = "\
fstrace is licensed under LICENSE-MIT or LICENSE-APACHE, and its probes under MIT OR GPL-2.0-only.
The binary also holds Rust's standard library (MIT OR Apache-2.0), musl (MIT), and these:

";

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    license: Option<String>,
    source: Option<String>,
    manifest_path: PathBuf,
}

pub fn text(sh: &Shell, triple: &str) -> Result<String> {
    let tree = cmd!(
        sh,
        "cargo tree --package fstrace --prefix none --target {triple}"
    )
    .args(["--edges", "normal,no-proc-macro"])
    .capture()?;
    let linked: BTreeSet<Vec<_>> = (tree.lines())
        .map(|line| line.split(' ').take(2).collect())
        .collect();
    let metadata = cmd!(
        sh,
        "cargo metadata --format-version 1 --filter-platform {triple}"
    );
    let metadata: Metadata = serde_json::from_str(&metadata.capture()?)?;

    let mut text = OWN.to_owned();
    let mut holders = BTreeMap::<String, Vec<&str>>::new();
    for Package {
        name,
        version,
        license,
        source,
        manifest_path,
    } in &metadata.packages
    {
        if source.is_none() || !linked.contains(&vec![name.as_str(), &format!("v{version}")]) {
            continue;
        }
        writeln!(
            text,
            "{name} {version}: {}",
            license.as_deref().unwrap_or("see below")
        )?;
        for file in sh.read_dir(manifest_path.with_file_name(""))? {
            let title = file
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .to_uppercase();
            if ["LICEN", "COPY", "NOTICE"]
                .iter()
                .any(|it| title.starts_with(it))
                && file.is_file()
            {
                let notice = String::from_utf8_lossy(&sh.read_binary_file(&file)?).into_owned();
                holders.entry(notice).or_default().push(name);
            }
        }
    }
    for (notice, crates) in holders {
        write!(text, "\n==== {}\n\n{notice}", crates.join(", "))?;
    }
    Ok(text)
}
