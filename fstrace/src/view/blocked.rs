//! What `blocked` prints.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use serde::Serialize;

use super::label::text;
use super::table::{self, Column};
use super::{calls, json};
use crate::analysis::Blocked;
use crate::escape::safe;
use crate::model::ServerQueue;
use crate::units;

const MOST_GROUPS: usize = 100;

pub struct Listing {
    pub calls: Vec<Blocked>,
    /// By thread, if they were asked for.
    pub stacks: Option<HashMap<u32, Vec<String>>>,
    pub servers: Vec<ServerQueue>,
}

impl Listing {
    fn stack(&self, call: &Blocked) -> Option<&[String]> {
        Some(self.stacks.as_ref()?.get(&call.caller.tid?)?)
    }
}

pub fn write(out: &mut dyn Write, listing: &Listing) -> io::Result<()> {
    if listing.calls.is_empty() {
        writeln!(out, "No thread is blocked in Lustre, CephFS or GlusterFS.")?;
    } else {
        calls::write_in_flight(out, &listing.calls, MOST_GROUPS)?;
    }
    if !listing.servers.is_empty() {
        writeln!(out, "\nServers with requests outstanding")?;
        let columns = [
            Column::left("TARGET", |it: &ServerQueue| it.target.to_string()),
            Column::right("REQUESTS", |it: &ServerQueue| units::count(it.requests)),
            Column::left("STATE", |it: &ServerQueue| text(it.state.as_ref())).optional(),
            Column::left("CLIENT", |it: &ServerQueue| it.instance.to_string()),
        ];
        table::write(out, &columns, &listing.servers)?;
    }
    write_stacks(out, listing)
}

/// Each stack once, the commonest first.
fn write_stacks(out: &mut dyn Write, listing: &Listing) -> io::Result<()> {
    let mut alike = BTreeMap::<_, Vec<&Blocked>>::new();
    for call in &listing.calls {
        if let Some(stack) = listing.stack(call) {
            alike.entry(stack).or_default().push(call);
        }
    }
    let mut alike = Vec::from_iter(alike);
    alike.sort_by_key(|(_, calls)| std::cmp::Reverse(calls.len()));
    for (stack, calls) in alike {
        let (threads, Blocked { op, caller, .. }) =
            (units::counted(calls.len() as u64, "thread"), calls[0]);
        let comm = text(caller.comm.as_ref());
        writeln!(
            out,
            "\n{threads} in {op}, such as {} ({})",
            text(caller.tid),
            safe(&comm)
        )?;
        stack
            .iter()
            .try_for_each(|frame| writeln!(out, "    {}", safe(frame)))?;
    }
    Ok(())
}

pub fn write_json(out: &mut dyn Write, listing: &Listing) -> io::Result<()> {
    #[derive(Serialize)]
    struct Call<'a> {
        #[serde(flatten)]
        call: &'a Blocked,
        #[serde(skip_serializing_if = "Option::is_none")]
        stack: Option<&'a [String]>,
    }
    #[derive(Serialize)]
    struct Document<'a> {
        in_flight: Vec<Call<'a>>,
        servers: &'a [ServerQueue],
    }
    let in_flight = listing
        .calls
        .iter()
        .map(|call| Call {
            call,
            stack: listing.stack(call),
        })
        .collect();
    json::write(
        out,
        &Document {
            in_flight,
            servers: &listing.servers,
        },
    )
}
