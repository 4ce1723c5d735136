//! Runs the client's commands where the servers are. Only the lab's two guests have this network.

use std::{
    net::{Shutdown, TcpListener, TcpStream},
    time::Duration,
};

use anyhow::{Context, Error, Result};
use xshell::cmd;

use super::{NETWORKS, Side};
use crate::{
    lab::plan::Plan,
    util::{Capture, shell, wait_for},
};

const ADDRESS: (&str, u16) = (NETWORKS[0].address, 7999);

/// The output, or why there is none.
type Reply = Result<String, String>;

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
    for stream in TcpListener::bind(ADDRESS)?.incoming().flatten() {
        let obey = || {
            let command: Vec<String> = serde_json::from_reader(&stream)?;
            let reply: Reply = run_here(&command).map_err(|error| format!("{error:#}"));
            serde_json::to_writer(&stream, &reply)
        };
        if let Err(error) = obey() {
            eprintln!("xtask: a request from the client went wrong: {error}");
        }
    }
    Ok(())
}

fn ask_servers(command: &[String]) -> Result<String> {
    let stream = TcpStream::connect(ADDRESS)?;
    serde_json::to_writer(&stream, command)?;
    stream.shutdown(Shutdown::Write)?;
    serde_json::from_reader::<_, Reply>(stream)?.map_err(Error::msg)
}

fn run_here(command: &[String]) -> Result<String> {
    let (program, arguments) = command.split_first().context("there is no command")?;
    let sh = shell()?;
    cmd!(sh, "{program} {arguments...}").capture()
}
