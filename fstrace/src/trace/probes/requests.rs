//! Attaches the probes of one kernel protocol, and watches how its layout fares on live requests.

use std::fmt::Write;

use anyhow::{Context, Result};
use fstrace_common::calibration::{Calibration, Member};
use fstrace_common::probe::{Probe, Route};
use fstrace_common::request::RequestLayout;

use super::attacher::{Attached, Attacher, Programs};
use super::table::{KernelProtocol, RequestPoint, ServerNames};
use crate::kernel::{Btf, Link, Maps, ProgramName, ProgramSpec, Words};
use crate::model::{Layer, Mechanism};
use crate::trace::journal::ProbeReport;

/// Where the offsets of a request's members come from.
#[derive(Clone, Debug, PartialEq)]
enum LayoutSource {
    /// The running module's own BTF, which needs no check.
    Module,
    /// A file that the user has named, which may be of another build.
    File(String),
    Calibration,
}

pub struct RequestProbes {
    pub probe: Probe,
    pub attached: Attached,
    protocol: &'static KernelProtocol,
    source: LayoutSource,
    /// What the probes start from, and later what they were last seen to have.
    calibration: Calibration,
}

impl RequestProbes {
    pub fn report(protocol: &KernelProtocol) -> ProbeReport {
        ProbeReport::new(Layer::Rpc, protocol.end.function, Vec::new())
    }

    /// Attaches all of a protocol's points or none, since a request that only begins would never
    /// end. Unless the layout is the module's, they count nothing until [`Self::start`].
    pub fn attach(
        protocol: &'static KernelProtocol,
        probe: Probe,
        attacher: &mut Attacher,
    ) -> Result<Self> {
        let symbols = attacher.symbols;
        let site = |point: &RequestPoint| {
            let site = symbols.find(&[point.function], protocol.module)?;
            site.with_context(|| format!("this kernel has no {}", point.function))
        };
        let module = site(&protocol.end)?.module;
        let (source, routes) = find_layout(protocol, module, attacher);
        let request = RequestLayout {
            named: matches!(protocol.names.servers, ServerNames::ByDevice(_)).into(),
            has_bytes: (routes.bytes.hops > 0).into(),
            result_is_bytes: protocol.result_is_bytes.into(),
            protocol: protocol.wire,
            ..routes
        };
        let probe = Probe {
            request,
            calibrated: (source != LayoutSource::Module).into(),
            ..probe
        };
        let frees = (protocol.free.iter()).map(|point| (point, ProgramName::RpcFree));
        let begins = (protocol.begin.iter()).map(|point| (point, ProgramName::RpcBegin));
        let mut all = Attached {
            mechanism: Mechanism::Fentry,
            links: Vec::new(),
        };
        for (point, entry) in frees
            .chain([(&protocol.end, ProgramName::RpcEnd)])
            .chain(begins)
        {
            let words = Words {
                subject: Some(point.argument),
                ..Words::default()
            };
            let plan = ProgramSpec { probe, words };
            let attached = attacher.attach(site(point)?, Programs::AtEntry(entry), &plan)?;
            all.mechanism = attached.mechanism;
            all.links.extend(attached.links);
        }
        let probes = Self {
            probe,
            attached: all,
            protocol,
            calibration: first_calibration(routes, &source, attacher.btf)?,
            source,
        };
        if probes.source != LayoutSource::Calibration {
            probes.log_layout();
        }
        Ok(probes)
    }

    pub fn start(&self, maps: &mut Maps) -> Result<()> {
        match self.source {
            LayoutSource::Module => Ok(()),
            _ => maps.calibrations.set(self.probe.id, self.calibration),
        }
    }

    /// Stops the probes if live requests have refuted their layout, and then gives their state.
    pub fn review(&mut self, maps: &mut Maps) -> Option<ProbeReport> {
        if self.source == LayoutSource::Module {
            return None;
        }
        let now = maps.calibrations.get(&self.probe.id)?;
        let before = std::mem::replace(&mut self.calibration, now);
        if describe(&before.layout) != describe(&now.layout) {
            self.log_layout();
        }
        let refuted = Member::ALL
            .into_iter()
            .find(|it| now.of(*it).is_refuted())?;
        maps.calibrations.remove(&self.probe.id);
        let reason = refutation(self.protocol.module, refuted, &self.source);
        Some(Self::report(self.protocol).after(Err(anyhow::anyhow!(reason))))
    }

    /// The route from a request to its server's number, once that can be trusted.
    pub fn numbered_server(&self) -> Option<Route> {
        let is_trusted =
            self.source == LayoutSource::Module || self.calibration.of(Member::Server).agreed > 0;
        (is_trusted && self.probe.request.named == 0).then_some(self.calibration.layout.target)
    }

    pub fn into_links(self) -> Vec<Link> {
        self.attached.links
    }

    fn log_layout(&self) {
        let source = match &self.source {
            LayoutSource::Module => "its module's BTF",
            LayoutSource::File(path) => path,
            LayoutSource::Calibration => "calibration",
        };
        let (function, layout) = (self.protocol.end.function, &self.calibration.layout);
        log::info!("{function}: offsets by {source}:{}", describe(layout));
    }
}

/// Calibration also stands in where a module's BTF lacks a member by the name that is known.
fn find_layout(
    protocol: &KernelProtocol,
    module: Option<&str>,
    attacher: &mut Attacher,
) -> (LayoutSource, RequestLayout) {
    let given = attacher.btf_files.iter().find_map(|file| {
        let layout = (protocol.layout)(&file.btf).ok()?;
        Some((LayoutSource::File(file.name.clone()), layout))
    });
    let own = || {
        let btf = attacher.btf_of(module).filter(|_| !attacher.calibrates)?;
        Some((LayoutSource::Module, (protocol.layout)(&btf).ok()?))
    };
    let blank = (LayoutSource::Calibration, RequestLayout::default());
    given.or_else(own).unwrap_or(blank)
}

fn first_calibration(
    layout: RequestLayout,
    source: &LayoutSource,
    kernel: &Btf,
) -> Result<Calibration> {
    let mut calibration = Calibration {
        layout,
        inode_superblock: kernel.offset("inode.i_sb")?,
        superblock_name: kernel.offset("super_block.s_id")?,
        ..Calibration::default()
    };
    for checks in &mut calibration.checks {
        checks.known = (*source != LayoutSource::Calibration).into();
    }
    Ok(calibration)
}

/// Each route as its hops and then its bias, such as ` server=576,184+64`.
fn describe(layout: &RequestLayout) -> String {
    let routes = [
        ("operation", layout.op),
        ("server", layout.target),
        ("result", layout.result),
        ("bytes", layout.bytes),
        ("mount", layout.superblock),
    ];
    let mut text = String::new();
    for (name, route) in routes {
        let hops = route.offsets.iter().take(route.hops as usize);
        let hops = Vec::from_iter(hops.map(i64::to_string)).join(",");
        let _ = write!(text, " {name}={hops}+{}", route.bias);
    }
    text + &format!(" count=+{}", layout.reference_count)
}

fn refutation(module: &str, member: Member, source: &LayoutSource) -> String {
    let member = match member {
        Member::Operation => "operation",
        Member::Server => "server",
        Member::Result => "result",
        Member::Bytes => "size",
        Member::Mount => "mount",
        Member::ReferenceCount => "reference count",
    };
    match source {
        LayoutSource::File(path) => format!(
            "live requests do not have their {member} where {path} says; give --btf a file that \
             was made from the very {module} module that is loaded, or leave --btf out"
        ),
        _ => format!(
            "the {module} module has no BTF, and the {member} of its requests was not found on \
             live ones; give --btf the module's types, which `pahole --btf_encode_detached FILE` \
             takes from its debug package"
        ),
    }
}
