//! Finds workloads that a slow server holds up: their requests are slower there than elsewhere.

use std::collections::BTreeMap;

use super::evidence::Workload;
use super::outliers::SLOWER_BY_NS;
use super::{names, ranked};
use crate::model::grow;

const TIMES_SLOWER: u64 = 2;

#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub count: u64,
    pub total_ns: u64,
}

impl Spent {
    pub fn add(&mut self, more: Self) {
        grow(&mut self.count, more.count);
        grow(&mut self.total_ns, more.total_ns);
    }

    fn mean_ns(&self) -> Option<u64> {
        self.total_ns.checked_div(self.count)
    }
}

/// A party's requests of one kind, to the slow server or to one of its peers.
pub struct ServerUse<'a> {
    pub party: Workload,
    pub op: &'a str,
    pub is_of_suspect: bool,
    pub spent: Spent,
}

/// The workloads that are held up, the one that lost the most time first.
pub fn held_up<'a>(uses: impl Iterator<Item = ServerUse<'a>>) -> Vec<Workload> {
    let (mut there, mut elsewhere) = (BTreeMap::<_, Spent>::new(), BTreeMap::<_, Spent>::new());
    let mut usual = BTreeMap::<_, Spent>::new();
    for it in uses {
        if it.is_of_suspect {
            there.entry((it.party, it.op)).or_default().add(it.spent);
        } else {
            usual.entry(it.op).or_default().add(it.spent);
            elsewhere
                .entry((it.party, it.op))
                .or_default()
                .add(it.spent);
        }
    }
    let loss = |(key, spent): ((Workload, &str), Spent)| {
        // Where it used no peer, the others' like requests are the measure.
        let own_ns = elsewhere.get(&key).and_then(Spent::mean_ns);
        let expected_ns = own_ns.or_else(|| usual.get(key.1)?.mean_ns())?;
        let mean_ns = spent.mean_ns()?;
        let excess_ns = mean_ns.checked_sub(expected_ns)?;
        (mean_ns / TIMES_SLOWER >= expected_ns && excess_ns >= SLOWER_BY_NS)
            .then(|| (key.0, excess_ns.saturating_mul(spent.count)))
    };
    ranked(there.into_iter().filter_map(loss))
}

/// The last sentences of a finding on a slow server.
pub fn conclusion(victims: &[Workload]) -> String {
    const ADVICE: &str = "Look at that server's disks, load and network.";
    match victims {
        [] => ADVICE.to_owned(),
        _ => format!("It holds up {}. {ADVICE}", names(victims)),
    }
}
