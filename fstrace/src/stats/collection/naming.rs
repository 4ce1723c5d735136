//! Gives blocks that have one subject the names that keep them apart.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Entry;
use crate::counters::input::{Input, is_like_host};
use crate::counters::{Block, INPUT, PART, source};
use crate::model::{Subject, Text};
use crate::units;

/// How the warning begins that tells of it.
pub const KEPT_APART: &str = "counters with the same name are kept apart by their files' names";
/// The bricks of a volume are asked within this time.
const MOST_BRICK_SKEW_NS: u64 = 5_000_000_000;

/// What was made of the inputs' names.
#[derive(Default)]
pub struct Naming {
    /// The inputs that were taken as hosts.
    pub hosts: BTreeSet<Input>,
    pub warnings: Vec<String>,
}

pub fn name_all(entries: &mut [Entry]) -> Naming {
    let mut naming = Naming::default();
    name_volumes(entries, &mut naming);
    name_inputs(entries, &mut naming);
    for entry in entries.iter_mut().filter(|entry| entry.part > 1) {
        let part = entry.part.to_string();
        entry.relabel(|block| block.subject.labels.set(PART, &part));
    }
    naming
}

impl Entry {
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

    /// What it must be told apart from in other inputs.
    fn namesake(&self) -> Option<Subject> {
        self.is_local
            .then(|| match self.block.subject.source.as_str() {
                // Two lists are of different calls even where they have no file in common.
                source @ source::GLUSTER_TOP => Subject {
                    source: source.into(),
                    ..Subject::default()
                },
                _ => self.block.subject.clone(),
            })
    }
}

fn names_of(inputs: &BTreeSet<Input>) -> HashMap<Input, Text> {
    let names = Input::distinct_names(&Vec::from_iter(inputs));
    inputs.iter().cloned().zip(names).collect()
}

/// Where several inputs have one subject, each is named after its input. Inputs that are named
/// like hosts give their name to all that they hold.
fn name_inputs(entries: &mut [Entry], naming: &mut Naming) {
    let mut namesakes = BTreeMap::<Subject, BTreeSet<Input>>::new();
    for entry in entries.iter() {
        if let Some(subject) = entry.namesake() {
            let inputs = namesakes.entry(subject).or_default();
            inputs.insert(entry.giver.input.clone());
        }
    }
    namesakes.retain(|_, inputs| inputs.len() > 1);
    let (mut hosts, mut labels) = (HashMap::new(), HashMap::new());
    for (subject, inputs) in namesakes {
        let names = names_of(&inputs);
        let fits =
            |(input, name)| is_like_host(name) && hosts.get(input).is_none_or(|it| it == name);
        if subject.host.is_none()
            && subject.source != source::GLUSTER_TOP
            && names
                .iter()
                .map(|(input, name)| (input, name.as_str()))
                .all(fits)
        {
            hosts.extend(names);
        } else {
            labels.insert(subject, names);
        }
    }
    naming.hosts.extend(hosts.keys().cloned());
    naming.warnings.extend(kept_apart(&hosts, &labels));
    for entry in entries {
        let input = entry.giver.input.clone();
        let names = entry.namesake().and_then(|subject| labels.get(&subject));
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

/// The text of `volume profile` names no volume, so where there are several, their inputs do.
/// Inputs that have a brick in common are of one volume.
fn name_volumes(entries: &mut [Entry], naming: &mut Naming) {
    let mut bricks: Vec<_> = (entries.iter_mut())
        .filter(|entry| entry.block.subject.source == source::GLUSTER_PROFILE)
        .filter(|entry| entry.block.details.get("volume").is_none())
        .collect();
    let input_of = |entry: &Entry| {
        let host = entry.giver.host.as_deref();
        entry.giver.input.join(host.unwrap_or_default())
    };
    let (mut first_of_brick, mut volume_of) = (HashMap::new(), HashMap::<Input, Input>::new());
    for entry in &bricks {
        let Some(brick) = &entry.block.subject.target else {
            continue;
        };
        let input = input_of(entry);
        let first = first_of_brick.entry(brick).or_insert_with(|| input.clone());
        if *first != input {
            let volume = volume_of.get(first).unwrap_or(first).clone();
            volume_of.insert(input, volume);
        }
    }
    let volume = |entry: &Entry| {
        let input = input_of(entry);
        volume_of.get(&input).cloned().unwrap_or(input)
    };
    // A volume's bricks begin to count together, which is all that tells where it ends in a text.
    let mut lengths = BTreeMap::<_, BTreeSet<u64>>::new();
    for entry in &bricks {
        let block = &entry.block;
        let reading = (input_of(entry), block.time_ns, block.subject.window);
        lengths.entry(reading).or_default().extend(block.length_ns);
    }
    let uneven = lengths.iter().find_map(|((input, ..), lengths)| {
        let (least, most) = (lengths.first()?, lengths.last()?);
        (most - least > MOST_BRICK_SKEW_NS).then_some((input, [least, most]))
    });
    naming.warnings.extend(uneven.map(|(input, lengths)| {
        let [least, most] = lengths.map(|ns| ns / 1_000_000_000);
        format!(
            "{input}: its bricks are summed as one volume, but have counted for {least} to {most} \
             s; unless some were restarted or added, they are of several volumes, which need a \
             file each"
        )
    }));
    let names = names_of(&bricks.iter().map(|entry| volume(entry)).collect());
    for entry in bricks.iter_mut().filter(|_| names.len() > 1) {
        if let Some(name) = names.get(&volume(entry)) {
            entry.block.details.set("volume", name);
        }
    }
}
