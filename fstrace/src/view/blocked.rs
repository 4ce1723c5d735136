//! Takes the calls that are blocked on this node, and writes what `blocked` prints.

use std::io::{self, Write};

use serde::Serialize;

use super::label::text;
use super::table::{CellValue, Columns};
use super::{calls, json};
use crate::analysis::{Blocked, BlockedListing};
use crate::escape::safe;
use crate::model::ServerQueue;
use crate::units;

const MOST_GROUPS: usize = 100;

pub fn write(out: &mut dyn Write, listing: &BlockedListing) -> io::Result<()> {
    if listing.calls.is_empty() {
        writeln!(out, "No thread is blocked in a network file system.")?;
    } else {
        calls::write_in_flight(out, &listing.calls, MOST_GROUPS)?;
    }
    if !listing.servers.is_empty() {
        writeln!(out, "\nServers with requests outstanding")?;
        Columns::<ServerQueue>::new()
            .left("TARGET", |it| it.target.clone())
            .right("REQUESTS", |it| CellValue::Count(it.requests))
            .left("STATE", |it| it.state.clone())
            .optional()
            .left("CLIENT", |it| it.instance.clone())
            .write(out, &listing.servers)?;
    }
    for (stack, calls) in listing.by_stack() {
        let Blocked { op, caller, .. } = calls[0];
        let threads = units::counted(calls.len() as u64, "thread");
        let (tid, comm) = (text(caller.tid), text(caller.comm.as_deref().map(safe)));
        writeln!(out, "\n{threads} in {op}, such as {tid} ({comm})")?;
        for frame in stack {
            writeln!(out, "    {}", safe(frame))?;
        }
    }
    Ok(())
}

pub fn write_json(out: &mut dyn Write, listing: &BlockedListing) -> io::Result<()> {
    #[derive(Serialize)]
    struct CallWithStack<'a> {
        #[serde(flatten)]
        call: &'a Blocked,
        #[serde(skip_serializing_if = "Option::is_none")]
        stack: Option<&'a [String]>,
    }
    #[derive(Serialize)]
    struct BlockedJson<'a> {
        in_flight: Vec<CallWithStack<'a>>,
        servers: &'a [ServerQueue],
    }
    let with_stack = |call| CallWithStack {
        call,
        stack: listing.stack(call),
    };
    let in_flight = listing.calls.iter().map(with_stack).collect();
    let servers = &listing.servers;
    json::write(out, &BlockedJson { in_flight, servers })
}
