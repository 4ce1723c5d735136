//! Runs the client's commands where the servers are.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use xshell::cmd;

use super::{NETWORKS, Side};
use crate::{
    lab::{plan::Plan, requests},
    util::{Capture, shell, wait_for},
};

const ADDRESS: &str = NETWORKS[0].address;

/// Prints the command's output.
pub fn run(plan: &Plan, command: &[String]) -> Result<()> {
    let output = match plan.side {
        Side::Client => ask_servers(command),
        _ => run_here(command),
    };
    println!("{}", output?);
    Ok(())
}

/// They listen once their targets are mounted.
pub fn wait_for_servers() -> Result<()> {
    wait_for("the servers' guest", Duration::from_secs(500), || {
        Ok(ask_servers(&["true".into()]).is_ok())
    })
}

/// The command of the servers' guest.
pub fn obey_client() -> Result<()> {
    let server = requests::serve(ADDRESS, |command: Vec<String>, asker| {
        asker.reply(run_here(&command));
    })?;
    server.join().map_err(|_| anyhow!("a request panicked"))
}

fn ask_servers(command: &[String]) -> Result<String> {
    requests::ask(ADDRESS, &command)
}

fn run_here(command: &[String]) -> Result<String> {
    let (program, arguments) = command.split_first().context("there is no command")?;
    let sh = shell()?;
    cmd!(sh, "{program} {arguments...}").capture()
}
