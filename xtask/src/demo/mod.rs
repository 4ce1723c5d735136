//! Shows fstrace at work on a real GlusterFS.

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    build,
    lab::Lab,
    util::{require_root, status_code},
};

pub fn run() -> Result<ExitCode> {
    require_root("the demo")?;
    let fstrace = build::unoptimised_fstrace()?;
    eprintln!("xtask: starting GlusterFS in private namespaces");
    let status = Lab::Gluster
        .command(&[])
        .args(["sh", "-c", include_str!("demo.sh")])
        .env("FSTRACE_BIN", fstrace)
        .env("JOBS", include_str!("jobs.sh"))
        .status()?;
    Ok(status_code(status).into())
}
