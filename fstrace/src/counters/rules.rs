//! What a file system tells of its counters that cannot be seen in the counters themselves.
//!
//! Each file system fills these in. Whatever it leaves unsaid has the plain meaning.

use super::{Block, input::Input};
use crate::model::{Counter, Subject};

/// The rules of one file system.
#[derive(Debug)]
pub struct CounterRules {
    /// Only sources that differ from [`SubjectRules::PLAIN`] need to be listed.
    pub sources: &'static [SubjectRules],
    /// The path components with which its files begin, in a copy of a node's `proc` or `sys`.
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
    /// One reading may come as several blocks, even where they name no target.
    pub comes_in_pieces: bool,
    /// Its values are settings, which are neither charted nor exported as gauges.
    pub holds_settings: bool,
    /// Its subjects are clients, whose totals since mounting `top` lists.
    pub clients: Option<ClientsOf>,
    /// Each target has a table of jobs, which expire when idle. An empty file is an empty table.
    pub jobs: Option<RequestName>,
    /// The source keeps its own history.
    pub series: Option<SeriesRules>,
    /// Its targets form groups, which are shown summed as well.
    pub groups: Option<GroupRules>,
}

/// The operation whose requests one of a job's counters counts. `None` if another counter of the
/// job counts them too.
pub type RequestName = for<'a> fn(&Block, &'a Counter) -> Option<&'a str>;

impl SubjectRules {
    pub const PLAIN: Self = Self::of("");

    pub const fn of(source: &'static str) -> Self {
        Self {
            source,
            targets: TargetNaming::Unique,
            may_dip: false,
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

    /// The counters of `job` that each count other requests, under their operations' names.
    pub fn requests<'a>(
        &self,
        job: &'a Block,
    ) -> impl Iterator<Item = (&'a str, &'a Counter)> + use<'a> {
        let name = self.jobs.unwrap_or(|_, counter| Some(&counter.name));
        (job.counters.iter()).filter_map(move |counter| Some((name(job, counter)?, counter)))
    }

    /// How far the name of `subject` reaches, when it was found in `input`.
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

/// How far a subject's name reaches, which tells what it means to meet that name twice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NameScope {
    /// One thing has the name, so twice is two readings.
    Cluster,
    /// Each node has one of the name, and the node is not known.
    Node,
    /// The name leaves open what is counted, so twice is two things.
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
    /// Whether they each hold a number of calls. A metric that is neither is a level.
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
