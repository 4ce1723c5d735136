//! Where the kernel hands a FUSE request to its daemon, and where the request ends.

use std::ffi::CStr;

use anyhow::{Context, Result};
use fstrace_common::fuse::KernelLayout;
use fstrace_common::probe::{Probe, Route, mount_by};

use crate::kernel::{Btf, Hook, Link, ProgramName, ProgramSpec, Words};
use crate::model::{Layer, Mechanism};
use crate::trace::probes::table::{OwnProbes, route};
use crate::trace::probes::{Attached, Attacher, Programs};

/// Copies a request to its daemon, whichever way the daemon asks for it.
const COPY: &str = "fuse_copy_args";
const END: &str = "fuse_request_end";
/// Counted only so that a daemon's reads can show a blind layer.
const FORGET: &str = "fuse_queue_forget";
/// Only the newest kernels have the second. `fuse_request_send` would add the time in the queue.
const TRACEPOINTS: [(ProgramName, &CStr); 2] = [
    (ProgramName::FuseEnded, c"fuse_request_end"),
    (ProgramName::FuseTaken, c"fuse_request_sent"),
];

pub static PROBES: OwnProbes = OwnProbes {
    layer: Layer::Fop,
    function: END,
    symbols: &[COPY, END, FORGET],
    names: None,
    attach,
};

/// What to try where the module has no BTF. It is that of Linux 5.10 and of RHEL 8, as later
/// kernels have BTF. The probes check it on every request, and count none that does not fit.
const WITHOUT_BTF: (KernelLayout, Route) = (
    KernelLayout {
        is_copying: 1,
        request: 8,
        link: 144,
        arguments: 32,
        request_header: 56,
        reply_header: 96,
        opcode: 8,
        inputs: 24,
        outputs: 72,
        first_output: 80,
        first_input: 32,
        padding: 0,
    },
    Route {
        offsets: [8, 0, 0],
        hops: 1,
        bias: 0,
    },
);

/// The probe on the end is attached first, so that no request is seen to begin without being seen
/// to end.
fn attach(mut probe: Probe, attacher: &mut Attacher) -> Result<Attached> {
    let symbols = attacher.symbols;
    let site = |name| {
        let found = symbols.find(&[name], "fuse")?;
        found.with_context(|| format!("this kernel has no {name}"))
    };
    let btf = attacher.btf_of(site(END)?.module);
    let btf = btf.filter(|_| !attacher.calibrates);
    (probe.fuse, probe.superblock) = btf.as_deref().map_or(Ok(WITHOUT_BTF), layout)?;
    probe.calibrated = btf.is_none().into();
    probe.mount = mount_by::SUBTYPE;
    let mut words = Words {
        subject: Some(0),
        ..Words::default()
    };
    if btf.is_some_and(|it| it.tracepoint("fuse_request_sent").is_ok()) {
        probe.fuse.is_copying = 0;
        let spec = ProgramSpec { probe, words };
        let attach = |(program, name)| {
            Link::raw_tracepoint(
                &attacher.loader.load(program, Hook::RawTracepoint, &spec)?,
                name,
            )
        };
        return Ok(Attached {
            mechanism: Mechanism::Tracepoint,
            links: TRACEPOINTS.into_iter().map(attach).collect::<Result<_>>()?,
        });
    }
    let (copy, ended) = (site(COPY)?, Programs::AtEntry(ProgramName::FuseEnded));
    let mut all = attacher.attach(site(END)?, ended, &ProgramSpec { probe, words })?;
    let forgotten = Programs::AtEntry(ProgramName::FuseForgotten);
    (all.links).extend(
        attacher
            .attach(site(FORGET)?, forgotten, &ProgramSpec::default())?
            .links,
    );
    // The arguments that are copied tell a request from its reply.
    words.first = Some(3);
    let taken = Programs::AtEntry(ProgramName::FuseTaken);
    (all.links).extend(
        attacher
            .attach(copy, taken, &ProgramSpec { probe, words })?
            .links,
    );
    Ok(all)
}

/// Also gives the route from [`KernelLayout::link`] to the superblock.
fn layout(btf: &Btf) -> Result<(KernelLayout, Route)> {
    let at = |path| anyhow::Ok(u16::try_from(btf.offset(path)?)?);
    let (link, superblock) = match at("fuse_req.fm") {
        Ok(link) => (link, route(btf, &["fuse_mount.sb"], None)?),
        // The newest kernels know only the connection, whose first mount is the daemon's own.
        Err(_) => {
            let hops = ["fuse_chan.conn", "fuse_conn.mounts.next", "fuse_mount.sb"];
            let mut superblock = route(btf, &hops, None)?;
            superblock.offsets[2] -= btf.offset("fuse_mount.fc_entry")? as i64;
            (at("fuse_req.chan")?, superblock)
        }
    };
    let layout = KernelLayout {
        is_copying: 1,
        request: at("fuse_copy_state.req")?,
        link,
        arguments: at("fuse_req.args")?,
        request_header: at("fuse_req.in.h")?,
        reply_header: at("fuse_req.out.h")?,
        opcode: at("fuse_args.opcode")?,
        inputs: at("fuse_args.in_args")?,
        outputs: at("fuse_args.out_args")?,
        first_output: at("fuse_args.out_args.value")?,
        first_input: at("fuse_args.in_args.value")?,
        padding: 0,
    };
    Ok((layout, superblock))
}
