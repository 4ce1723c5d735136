//! What a file system tells of its counters that cannot be seen in the counters themselves.
//!
//! Each file system fills these rules in. Whatever it does not set has the value in `PLAIN`.

use super::{Block, input::Input};
use crate::model::{Counter, Subject};

/// The rules of one file system.
#[derive(Debug)]
pub struct CounterRules {
    /// Only sources that differ from [`SubjectRules::PLAIN`] need to be listed.
    pub sources: &'static [SubjectRules],
    /// The first three path components of its kernel files, in a copy of a node's `proc` or `sys`.
    pub trees: &'static [[&'static str; 3]],
    /// The names of kernel files and folders that each hold a piece of one subject's counters.
    pub pieces: &'static [&'static str],
}

impl CounterRules {
    pub const PLAIN: Self = Self {
        sources: &[],
        trees: &[],
        pieces: &[],
    };
}

/// The rules of all subjects that have one [`Subject::source`].
#[derive(Debug)]
pub struct SubjectRules {
    pub source: &'static str,
    pub targets: TargetNaming,
    /// Values can fall for a while without having been cleared.
    pub may_dip: bool,
    /// The only clock is the age of some subjects, so the growth of those ages is the time between
    /// two readings. A subject may be older than its first appearance.
    pub is_timed_by_age: bool,
    /// One reading may come as several blocks, even where they name no target.
    pub comes_in_pieces: bool,
    /// The values are settings, which are neither charted nor exported as gauges.
    pub holds_settings: bool,
    /// The subjects are clients, and `top` lists their totals since mounting.
    pub clients: Option<ClientsOf>,
    /// Each target has a table of jobs, which expire when idle. An empty file is an empty table.
    pub jobs: Option<RequestName>,
    /// The source keeps its own history, as time series of buckets.
    pub series: Option<SeriesRules>,
    /// The targets form groups, such as the bricks of a volume, whose sums are shown as well.
    pub groups: Option<GroupRules>,
}

/// Takes a job's block and one of its counters, and gives the operation that the counter counts.
/// `None` if another counter of the job counts the same requests.
pub type RequestName = for<'a> fn(&Block, &'a Counter) -> Option<&'a str>;

impl SubjectRules {
    pub const PLAIN: Self = Self::of("");

    pub const fn of(source: &'static str) -> Self {
        Self {
            source,
            targets: TargetNaming::Unique,
            may_dip: false,
            is_timed_by_age: false,
            comes_in_pieces: false,
            holds_settings: false,
            clients: None,
            jobs: None,
            series: None,
            groups: None,
        }
    }

    pub const fn with_targets(self, targets: TargetNaming) -> Self {
        Self { targets, ..self }
    }

    /// The counters of `job`, with their operations' names, such that no request is counted twice.
    pub fn requests<'a>(
        &self,
        job: &'a Block,
    ) -> impl Iterator<Item = (&'a str, &'a Counter)> + use<'a> {
        let name = self.jobs.unwrap_or(|_, counter| Some(&counter.name));
        (job.counters.iter()).filter_map(move |counter| Some((name(job, counter)?, counter)))
    }

    /// Within what scope the name of `subject` is unique, given that it was found in `input`.
    pub fn scope(&self, subject: &Subject, input: &Input) -> NameScope {
        let is_on_each_node = match (self.targets, &subject.target) {
            (TargetNaming::Ambiguous, _) => return NameScope::Unnamed,
            // A tool that was asked with a pattern may give the pattern as the name.
            (_, Some(target)) if target.contains('*') => return NameScope::Unnamed,
            (TargetNaming::WholeNode, None) | (TargetNaming::PerNode, Some(_)) => true,
            (_, None) => return NameScope::Unnamed,
            (TargetNaming::RarelyShared, _) => input.is_named_like_host(),
            (TargetNaming::Unique | TargetNaming::WholeNode, _) => false,
        };
        match is_on_each_node && subject.host.is_none() {
            true => NameScope::Node,
            false => NameScope::Cluster,
        }
    }
}

/// How well a source's targets tell its subjects apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TargetNaming {
    /// A name occurs once in the cluster.
    Unique,
    /// Nodes choose names for themselves, and two may happen to choose the same.
    RarelyShared,
    /// Every node has the same names.
    PerNode,
    /// There is no target, as the counters are those of a whole node.
    WholeNode,
    /// The text does not say what it counts, so two inputs never hold the same counters.
    Ambiguous,
}

/// Within what scope a subject's name is unique, which decides what a second block of that name is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NameScope {
    /// Only one thing in the cluster has the name, so a second block is a second reading.
    Cluster,
    /// Every node has a thing of this name, and the node is not known. A second block may be a
    /// second reading or another node's.
    Node,
    /// The name does not say what is counted, so a second block counts something else.
    Unnamed,
}

/// Whose clients a source lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientsOf {
    Node,
    /// Where a client is listed both ways, the cluster's counters are shown.
    Cluster,
}

#[derive(Debug)]
pub struct SeriesRules {
    /// Whether the buckets of the metric with this name each hold the bytes that were moved.
    pub sums_bytes: fn(&str) -> bool,
    /// Whether those buckets each hold a number of calls. A metric that is neither is a gauge.
    pub counts_calls: fn(&str) -> bool,
    /// The label whose values each get charts of their own.
    pub chart_label: &'static str,
    /// The labels that name a curve, between its host and its target.
    pub curve_labels: &'static [&'static str],
}

#[derive(Debug)]
pub struct GroupRules {
    /// Labels the source's blocks with their group, where only the inputs that they came from
    /// tell it. May give a warning.
    pub name: fn(Vec<(Input, &mut Block)>) -> Option<String>,
    /// A block for each group among the source's blocks, with the label [`super::MEMBERS`].
    pub sum: fn(Vec<&Block>) -> Vec<Block>,
}

/// The rules of all file systems, as they are handed to the code that applies them.
#[derive(Clone, Copy, Debug, Default)]
pub struct RuleSet(pub &'static [&'static CounterRules]);

impl RuleSet {
    pub fn sources(self) -> impl Iterator<Item = &'static SubjectRules> {
        self.0.iter().flat_map(|rules| rules.sources)
    }

    pub fn of(self, source: &str) -> &'static SubjectRules {
        let listed = self.sources().find(|rules| rules.source == source);
        listed.unwrap_or(&SubjectRules::PLAIN)
    }

    /// The sums of the groups among `blocks`, such as of a volume's bricks.
    pub fn group_totals(self, blocks: &[Block]) -> Vec<Block> {
        let sums = self.sources().filter_map(|rules| {
            let sum = rules.groups.as_ref()?.sum;
            let members = blocks.iter().filter(|it| it.subject.source == rules.source);
            Some(sum(members.collect()))
        });
        sums.flatten().collect()
    }
}
