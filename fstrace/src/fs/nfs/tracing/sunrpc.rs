//! Attaches to the tracepoints of Sun RPC, from which the probes piece NFS's requests together.

use anyhow::{Result, anyhow};
use fstrace_common::probe::Probe;
use fstrace_common::sunrpc::EventFields;

use crate::fs::nfs::requests;
use crate::kernel::{EventFormat, Hook, Link, ProgramName, ProgramSpec};
use crate::model::{Layer, Mechanism};
use crate::trace::probes::table::{OwnProbes, RequestNames, ServerNames};
use crate::trace::probes::{Attached, Attacher};

pub static PROBES: OwnProbes = OwnProbes {
    layer: Layer::Rpc,
    function: "rpc_task_end",
    symbols: &[],
    names: Some(RequestNames {
        request: requests::name,
        servers: ServerNames::ByAddress,
    }),
    attach,
};

/// A request's beginning comes last, so that none is seen to begin without being seen to end.
const EVENTS: [(ProgramName, &str); 5] = [
    (ProgramName::SunrpcEnd, "rpc_task_end"),
    (ProgramName::SunrpcReply, "xprt_lookup_rqst"),
    (ProgramName::SunrpcTransmit, "xprt_transmit"),
    (ProgramName::SunrpcSubmit, "rpc_task_begin"),
    (ProgramName::SunrpcRequest, "rpc_request"),
];

fn attach(probe: Probe, attacher: &mut Attacher) -> Result<Attached> {
    let tracefs = (attacher.events.as_ref()).map_err(|error| anyhow!("{error:#}"))?;
    let attach = |(program, name)| {
        let event = tracefs.event("sunrpc", name)?;
        let mut spec = ProgramSpec {
            probe,
            ..ProgramSpec::default()
        };
        spec.probe.event = fields(program, &event)?;
        Link::event(&attacher.loader.load(program, Hook::Event, &spec)?, &event)
    };
    Ok(Attached {
        mechanism: Mechanism::Tracepoint,
        links: EVENTS.into_iter().map(attach).collect::<Result<_>>()?,
    })
}

/// The fields that `program` reads.
fn fields(program: ProgramName, event: &EventFormat) -> Result<EventFields> {
    let mut fields = EventFields::default();
    if program != ProgramName::SunrpcReply {
        (fields.task, fields.client) = (event.number("task_id")?, event.number("client_id")?);
    }
    match program {
        ProgramName::SunrpcRequest => {
            (fields.program, fields.procedure) = (event.text("progname")?, event.text("procname")?);
        }
        ProgramName::SunrpcTransmit => fields.xid = event.number("xid")?,
        ProgramName::SunrpcReply => {
            (fields.xid, fields.address) = (event.number("xid")?, event.text("addr")?);
        }
        ProgramName::SunrpcEnd => fields.status = event.number("status")?,
        _ => {}
    }
    Ok(fields)
}
