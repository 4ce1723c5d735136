//! Takes the collected blocks, and adds a host or label to those that share a subject, to keep them
//! apart.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::CollectedBlock;
use crate::counters::input::{Input, is_like_host};
use crate::counters::{Block, INPUT, KEPT_APART, PART, RuleSet, rules::TargetNaming};
use crate::model::{Subject, Text};
use crate::units;

/// The outcome of naming blocks after their inputs.
#[derive(Default)]
pub struct InputNames {
    /// The inputs that were taken as hosts.
    pub hosts: BTreeSet<Input>,
    pub warnings: Vec<String>,
}

pub fn name_all(entries: &mut [CollectedBlock], rules: RuleSet) -> InputNames {
    let mut naming = InputNames::default();
    name_groups(entries, rules, &mut naming);
    name_inputs(entries, rules, &mut naming);
    for entry in entries.iter_mut().filter(|entry| entry.part > 1) {
        let part = entry.part.to_string();
        entry.relabel(|block| block.subject.labels.set(PART, &part));
    }
    naming
}

impl CollectedBlock {
    /// Changes the block and its jobs, which go on sharing the storage of their labels.
    fn relabel(&mut self, change: impl Fn(&mut Block)) {
        let before = self.block.subject.labels.clone();
        change(&mut self.block);
        for job in &mut self.jobs {
            let shares_labels = job.subject.labels == before;
            change(job);
            if shares_labels {
                job.subject.labels.clone_from(&self.block.subject.labels);
            }
            if job.details == self.block.details {
                job.details.clone_from(&self.block.details);
            }
        }
    }

    /// The subject under which this block may clash with blocks of other inputs. `None` if its name
    /// is unique in the cluster.
    fn namesake(&self, rules: RuleSet) -> Option<Subject> {
        let subject = Some(&self.block.subject).filter(|_| self.is_local)?;
        Some(match is_ambiguous(subject, rules) {
            // Two inputs count different things even where they have no subject in common.
            true => Subject {
                source: subject.source.clone(),
                ..Subject::default()
            },
            false => subject.clone(),
        })
    }
}

fn is_ambiguous(subject: &Subject, rules: RuleSet) -> bool {
    rules.of(&subject.source).targets == TargetNaming::Ambiguous
}

fn name_groups(entries: &mut [CollectedBlock], rules: RuleSet, naming: &mut InputNames) {
    for (source, groups) in rules
        .sources()
        .filter_map(|it| Some((it.source, it.groups.as_ref()?)))
    {
        let members = (entries.iter_mut()).filter(|entry| entry.block.subject.source == source);
        let members = members.map(|entry| {
            let host = entry.provenance.host.as_deref().unwrap_or_default();
            (entry.provenance.input.join(host), &mut entry.block)
        });
        naming.warnings.extend((groups.name)(members.collect()));
    }
}

/// Where several inputs have one subject, each is named after its input. Inputs that are named
/// like hosts give their name to all that they hold.
fn name_inputs(entries: &mut [CollectedBlock], rules: RuleSet, naming: &mut InputNames) {
    let mut namesakes = BTreeMap::<Subject, BTreeSet<Input>>::new();
    for entry in entries.iter() {
        if let Some(subject) = entry.namesake(rules) {
            let inputs = namesakes.entry(subject).or_default();
            inputs.insert(entry.provenance.input.clone());
        }
    }
    namesakes.retain(|_, inputs| inputs.len() > 1);
    let (mut hosts, mut labels) = (HashMap::new(), HashMap::new());
    for (subject, inputs) in namesakes {
        let names = Input::names_of(&inputs);
        let is_host = |(input, name): (&Input, &Text)| {
            is_like_host(name) && hosts.get(input).is_none_or(|it| it == name)
        };
        if subject.host.is_none() && !is_ambiguous(&subject, rules) && names.iter().all(is_host) {
            hosts.extend(names);
        } else {
            labels.insert(subject, names);
        }
    }
    naming.hosts.extend(hosts.keys().cloned());
    naming.warnings.extend(kept_apart(&hosts, &labels));
    for entry in entries {
        let input = entry.provenance.input.clone();
        let names = entry
            .namesake(rules)
            .and_then(|subject| labels.get(&subject));
        if let Some(name) = names.and_then(|names| names.get(&input)) {
            // fstrace's own JSON may have named inputs of its own.
            let name = match entry.block.subject.labels.get(INPUT) {
                Some(inner) => format!("{name}/{inner}"),
                None => name.to_string(),
            };
            entry.relabel(|block| block.subject.labels.set(INPUT, &name));
        } else if let (None, Some(name)) = (&entry.block.subject.host, hosts.get(&input)) {
            entry.relabel(|block| {
                block.subject.host = Some(Text::clone(name));
                block.details.set(INPUT, name);
            });
        }
    }
}

fn kept_apart(
    hosts: &HashMap<Input, Text>,
    labels: &HashMap<Subject, HashMap<Input, Text>>,
) -> Option<String> {
    let files = labels.values().flatten().filter(|it| !it.0.is_task());
    let ways = [
        ("the host", BTreeSet::from_iter(hosts.values())),
        ("the label input", files.map(|it| it.1).collect()),
    ];
    let ways = ways.iter().filter(|(_, names)| !names.is_empty());
    let ways =
        Vec::from_iter(ways.map(|(way, names)| {
            format!("as {way} ({})", units::listed(&Vec::from_iter(names), 3))
        }));
    (!ways.is_empty()).then(|| {
        format!(
            "{KEPT_APART}, {}; to compare two readings of one node, name the older with --since",
            ways.join(" and ")
        )
    })
}
