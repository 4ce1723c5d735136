//! The probes that see asynchronous calls complete. Every file system's calls pass them, so they
//! are detached on a node where only other file systems make such calls.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fstrace_common::count::{Books, COMPLETERS};
use fstrace_common::probe::Probe;

use super::attacher::{Attacher, Programs};
use super::table::route;
use crate::kernel::{Link, Maps, ProgramName, ProgramSpec, Words};
use crate::model::{Layer, Op};
use crate::trace::journal::ProbeReport;

/// The functions that complete libaio's and io_uring's calls. A kernel may be built without either.
pub const FUNCTIONS: [&str; COMPLETERS] = ["aio_complete_rw", "io_complete_rw"];

/// The probes are detached when this many of other file systems' calls pass them in one period.
const BYSTANDERS: u64 = 1000;
const PERIOD: Duration = Duration::from_secs(1);
/// The probes stay for this long after a traced file system has had an asynchronous call.
const KEPT_FOR: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct AioCompletions {
    links: Vec<Link>,
    demand: AioDemand,
    /// The states from the last attempt to attach. Cleared when the probes are detached for cost.
    tried: Option<Vec<ProbeReport>>,
}

impl AioCompletions {
    /// Whether the probes are wanted, and have not been tried yet.
    pub fn is_due(&self) -> bool {
        self.tried.is_none() && !self.demand.has_given_way
    }

    pub fn is_attached(&self) -> bool {
        !self.links.is_empty()
    }

    pub fn states(&self) -> &[ProbeReport] {
        self.tried.as_deref().unwrap_or_default()
    }

    pub fn attach(&mut self, attacher: &mut Attacher, maps: &Maps) {
        let mut addresses = [0; COMPLETERS];
        let mut states = Vec::new();
        for (name, address) in FUNCTIONS.into_iter().zip(&mut addresses) {
            let Some(site) = attacher.symbols.find(&[name], "").transpose() else {
                continue;
            };
            let attached = site.and_then(|site| {
                let found = site.address.context(
                    "kptr_restrict hides the kernel's addresses; set it to 1 to time asynchronous \
                     calls to their completion",
                )?;
                let programs = Programs::AtEntry(ProgramName::AioComplete);
                let attached = attacher.attach(site, programs, &plan(attacher)?)?;
                self.links.extend(attached.links);
                *address = found;
                Ok(attached.mechanism)
            });
            let ops = ["read", "write"].map(Op::new).into();
            states.push(ProbeReport::new(Layer::Aio, name, ops).after(attached));
        }
        maps.control.set_completers(addresses);
        self.tried = Some(states);
    }

    /// Gives the links to detach, if the probes now only slow other file systems' calls down.
    pub fn weigh(&mut self, maps: &Maps, has_calls_in_flight: impl Fn() -> bool) -> Vec<Link> {
        let (Ok(books), now) = (maps.books(), Instant::now()) else {
            return Vec::new();
        };
        if !self.demand.should_give_way(&books, now) || has_calls_in_flight() {
            return Vec::new();
        }
        maps.control.set_completers([0; COMPLETERS]);
        (self.demand.has_given_way, self.tried) = (true, None);
        self.take_links()
    }

    pub fn take_links(&mut self) -> Vec<Link> {
        std::mem::take(&mut self.links)
    }
}

fn plan(attacher: &Attacher) -> Result<ProgramSpec> {
    let btf = attacher.btf;
    Ok(ProgramSpec {
        probe: Probe {
            object: route(btf, &["kiocb.ki_filp"], None)?,
            superblock: route(btf, &["file.f_inode", "inode.i_sb"], None)?,
            dentry: route(btf, &["file.f_path.dentry"], None)?,
            ..Probe::default()
        },
        words: Words {
            subject: Some(0),
            first: Some(1),
            ..Words::default()
        },
    })
}

/// Whose asynchronous calls the node has lately had.
#[derive(Default)]
struct AioDemand {
    has_given_way: bool,
    queued: u64,
    last_queued: Option<Instant>,
    /// When the period began, and the count of other file systems' calls until then.
    period: Option<(Instant, u64)>,
}

impl AioDemand {
    fn should_give_way(&mut self, books: &Books, now: Instant) -> bool {
        if std::mem::replace(&mut self.queued, books.queued) != books.queued {
            (self.last_queued, self.has_given_way) = (Some(now), false);
        }
        let (began, before) = *self.period.get_or_insert((now, books.bystanders));
        if now - began >= PERIOD {
            self.period = Some((now, books.bystanders));
        }
        books.bystanders - before >= BYSTANDERS
            && self.last_queued.is_none_or(|then| now - then >= KEPT_FOR)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_give_way_only_to_a_heavy_load_that_is_all_others() {
        let (mut demand, start) = (AioDemand::default(), Instant::now());
        let mut gives_way = |second, queued, bystanders| {
            let books = Books {
                queued,
                bystanders,
                ..Books::default()
            };
            demand.should_give_way(&books, start + Duration::from_secs(second))
        };
        assert!(!gives_way(0, 0, 0) && !gives_way(1, 0, 900) && !gives_way(2, 0, 1800));
        assert!(gives_way(3, 0, 3000));
        assert!(!gives_way(4, 1, 9000) && !gives_way(603, 1, 20_000));
        assert!(gives_way(604, 1, 30_000));
    }
}
