//! How a guest has something done where its servers are. Only the lab has this network.

use std::{
    fs,
    net::{Shutdown, TcpListener, TcpStream},
    path::Path,
    process::{self, Command},
    thread,
};

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{CONTROL_PROGRAM, plan::Plan};
use crate::util::{search_path, status_code, write_executable};

const PORT: u16 = 7999;
/// It comes before `/usr/bin` in `PATH`.
const TOOL_FOLDER: &str = "/usr/local/bin";

pub fn ask<T: DeserializeOwned>(address: &str, request: &impl Serialize) -> Result<T> {
    let stream = TcpStream::connect((address, PORT))?;
    serde_json::to_writer(&stream, request)?;
    stream.shutdown(Shutdown::Write)?;
    serde_json::from_reader::<_, Result<T, String>>(stream)?.map_err(Error::msg)
}

/// One who waits for a reply.
pub struct Asker(TcpStream);

impl Asker {
    pub fn reply(self, result: Result<impl Serialize>) {
        let reply = result.map_err(|error| format!("{error:#}"));
        if let Err(error) = serde_json::to_writer(self.0, &reply) {
            eprintln!("xtask: cannot answer the guest: {error}");
        }
    }
}

/// Takes requests one at a time, on the thread that it gives.
pub fn serve<R: DeserializeOwned>(
    address: &str,
    mut obey: impl FnMut(R, Asker) + Send + 'static,
) -> Result<thread::JoinHandle<()>> {
    let listener = TcpListener::bind((address, PORT))?;
    Ok(thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            match serde_json::from_reader(&stream) {
                Ok(request) => obey(request, Asker(stream)),
                Err(error) => eprintln!("xtask: cannot read the guest's request: {error}"),
            }
        }
    }))
}

/// In the guest: has the command `tool` hand its arguments to the control program, after `verb`.
pub fn forward_tool(plan: &Plan, tool: &str, verb: &str) -> Result<()> {
    fs::create_dir_all(TOOL_FOLDER)?;
    let control = plan.dir.join(CONTROL_PROGRAM);
    let script = format!("#!/bin/sh\nexec '{}' {verb} \"$@\"\n", control.display());
    write_executable(&Path::new(TOOL_FOLDER).join(tool), &script)
}

/// How a command on the servers ended. fstrace reads all three from the `gluster` tool.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    code: u8,
    stdout: String,
    stderr: String,
}

impl Outcome {
    /// Runs the command here.
    pub fn of(command: &[String]) -> Result<Self> {
        let (program, arguments) = command.split_first().context("there is no command")?;
        let output = Command::new(program)
            .args(arguments)
            .env("PATH", search_path())
            .output()
            .with_context(|| format!("cannot run {program}"))?;
        Ok(Self {
            code: status_code(output.status),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        })
    }

    /// Prints the command's output, and ends this process as the command ended.
    pub fn pass_on(self) -> ! {
        print!("{}", self.stdout);
        eprint!("{}", self.stderr);
        process::exit(self.code.into())
    }
}
