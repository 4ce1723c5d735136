//! Attaches a table's layer that has programs of its own, and stops it if those find its layout
//! wrong.

use anyhow::anyhow;
use fstrace_common::count::layer;
use fstrace_common::fuse::Subtype;
use fstrace_common::probe::Probe;

use super::attacher::Attacher;
use crate::kernel::{Link, Maps};
use crate::model::{Layer, ProbeStatus};
use crate::trace::client::ClientRef;
use crate::trace::journal::ProbeReport;
use crate::trace::settings::{HookChoice, TraceSettings};

pub struct OwnLayer {
    probe: Probe,
    state: ProbeReport,
    links: Vec<Link>,
}

impl OwnLayer {
    /// `None` if the table has no such layer, or it is not wanted.
    pub fn attach(
        head: ClientRef,
        id: u16,
        attacher: &mut Attacher,
        settings: &TraceSettings,
    ) -> Option<Self> {
        let own = head.probes.own.filter(|it| settings.wants(it.layer))?;
        let is_served = |it: &&ClientRef| {
            let is_hooked_instead = it.daemon.is_some() && settings.daemon_hook != HookChoice::Auto;
            it.family == head.family && !is_hooked_instead
        };
        let served = settings.clients.iter().filter(is_served);
        let layer = match own.layer {
            Layer::Fop => layer::FOP,
            _ => layer::FIRST_PROTOCOL + head.probes.protocols.len() as u8,
        };
        let probe = Probe {
            id,
            layer: layer.into(),
            mount_kind: head.kind,
            mount_kinds: served.map(|it| 1 << it.kind).sum(),
            ..Probe::default()
        };
        let ops = head.daemon_requests.map(|it| it.ops()).unwrap_or_default();
        let mut links = Vec::new();
        let mechanism = (own.attach)(probe, attacher).map(|attached| {
            links = attached.links;
            attached.mechanism
        });
        if let Err(error) = &mechanism {
            log::info!("{}: {error:#}", own.function);
        }
        let state = ProbeReport::new(own.layer, own.function, ops).after(mechanism);
        Some(Self {
            probe,
            state,
            links,
        })
    }

    fn is_attached(&self) -> bool {
        self.state.status == ProbeStatus::Attached
    }

    /// `None` for a client whose daemon is probed in place of this layer.
    pub fn state(&self, client: &ClientRef) -> Option<&ProbeReport> {
        let serves_it = self.probe.mount_kinds >> client.kind & 1 != 0;
        (serves_it && (self.is_attached() || client.daemon.is_none())).then_some(&self.state)
    }

    /// What to tell of a client once the layer has been stopped.
    pub fn final_state(&self, client: &ClientRef) -> ProbeReport {
        let replaced = || (self.state.clone()).with(ProbeStatus::Detached, "its daemon is probed");
        self.state(client).cloned().unwrap_or_else(replaced)
    }

    pub fn probe(&self) -> Option<&Probe> {
        self.is_attached().then_some(&self.probe)
    }

    pub fn stop_if_refuted(&mut self, maps: &mut Maps) -> Option<Vec<Link>> {
        (self.is_attached() && maps.refuted.remove(&self.probe.id)).then(|| {
            self.state = self.state.clone().after(Err(anyhow!(
                "this kernel lays requests out in another way than is known, which needs a newer \
                 fstrace"
            )));
            std::mem::take(&mut self.links)
        })
    }

    pub fn into_links(self) -> Vec<Link> {
        self.links
    }
}

/// Tells the probes which subtypes to trace from their first call on.
pub fn register_subtypes(maps: &mut Maps, settings: &TraceSettings) -> anyhow::Result<()> {
    let wanted = |it: &&ClientRef| settings.filter.admits_file_system(it.fs);
    for client in settings.clients.iter().filter(wanted) {
        let Some(subtype) = client.subtype else {
            continue;
        };
        let mut key = Subtype::default();
        let padded = bytemuck::bytes_of_mut(&mut key).iter_mut();
        padded
            .zip(subtype.bytes())
            .for_each(|(into, it)| *into = it);
        maps.subtypes.set(key, client.kind)?;
    }
    Ok(())
}
