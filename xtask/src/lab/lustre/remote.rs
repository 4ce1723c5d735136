//! Runs the client's commands where the servers are.

use std::time::Duration;

use anyhow::{Result, anyhow};

use super::{NETWORKS, Side};
use crate::{
    lab::{
        plan::Plan,
        requests::{self, Outcome},
    },
    util::wait_for,
};

const ADDRESS: &str = NETWORKS[0].address;

pub fn run(plan: &Plan, command: &[String]) -> Result<Outcome> {
    match plan.side {
        Side::Client => ask_servers(command),
        _ => Outcome::of(command),
    }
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
        asker.reply(Outcome::of(&command));
    })?;
    server.join().map_err(|_| anyhow!("a request panicked"))
}

fn ask_servers(command: &[String]) -> Result<Outcome> {
    requests::ask(ADDRESS, &command)
}
