//! How Gluster's own counters behave, and how its bricks add up to volumes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::counters::input::Input;
use crate::counters::rules::{CounterRules, GroupRules, SubjectRules, TargetNaming};
use crate::counters::{Block, MEMBERS};
use crate::model::Subject;

pub const GLUSTER_PROFILE: &str = "gluster.profile";
pub const GLUSTER_TOP: &str = "gluster.top";
pub const GLUSTER_META: &str = "gluster.meta";
pub const GLUSTER_DUMP: &str = "gluster.dump";

/// The label of a brick that names its volume.
const VOLUME: &str = "volume";
/// The bricks of one volume report ages that differ by at most this.
const MOST_BRICK_SKEW_NS: u64 = 5_000_000_000;

pub static COUNTERS: CounterRules = CounterRules {
    sources: &[
        SubjectRules {
            groups: Some(GroupRules {
                name: name_volumes,
                sum: sum_volumes,
            }),
            ..SubjectRules::of(GLUSTER_PROFILE)
        },
        SubjectRules {
            // The text of `volume top` does not say which calls it lists.
            targets: TargetNaming::Ambiguous,
            // A file can drop out of the lists and come back.
            may_dip: true,
            comes_in_pieces: true,
            ..SubjectRules::of(GLUSTER_TOP)
        },
        SubjectRules::of(GLUSTER_META).with_targets(TargetNaming::PerNode),
        SubjectRules::of(GLUSTER_DUMP).with_targets(TargetNaming::PerNode),
    ],
    ..CounterRules::PLAIN
};

/// Labels each brick with its volume. The text of `volume profile` names none, so where there are
/// several, each is named after its input. Inputs that share a brick are of one volume.
fn name_volumes(mut bricks: Vec<(Input, &mut Block)>) -> Option<String> {
    bricks.retain(|(_, brick)| brick.details.get(VOLUME).is_none());
    let warning = warn_of_uneven_ages(&bricks);
    let (mut first_of_brick, mut volume_of) = (HashMap::new(), HashMap::<Input, Input>::new());
    for (input, brick) in bricks.iter().filter(|it| it.1.subject.target.is_some()) {
        let first = *first_of_brick.entry(&brick.subject.target).or_insert(input);
        if first != input {
            let volume = volume_of.get(first).unwrap_or(first).clone();
            volume_of.insert(input.clone(), volume);
        }
    }
    let volume = |input: &Input| volume_of.get(input).unwrap_or(input).clone();
    let names = Input::names_of(&bricks.iter().map(|(input, _)| volume(input)).collect());
    for (input, brick) in bricks.into_iter().filter(|_| names.len() > 1) {
        brick.details.set(VOLUME, &names[&volume(&input)]);
    }
    warning
}

/// Warns if one input seems to hold several volumes. A volume's bricks begin to count together, so
/// differing ages are the only sign.
fn warn_of_uneven_ages(bricks: &[(Input, &mut Block)]) -> Option<String> {
    let mut ages = BTreeMap::<_, BTreeSet<u64>>::new();
    for (input, brick) in bricks {
        let reading = (input, brick.time_ns, brick.subject.window);
        ages.entry(reading).or_default().extend(brick.length_ns);
    }
    ages.iter().find_map(|((input, ..), ages)| {
        let (least, most) = (ages.first()?, ages.last()?);
        (most - least > MOST_BRICK_SKEW_NS).then(|| {
            let [least, most] = [least, most].map(|ns| ns / 1_000_000_000);
            format!(
                "{input}: its bricks are summed as one volume, but have counted for {least} to \
                 {most} s; unless some were restarted or added, they are of several volumes, which \
                 need a file each"
            )
        })
    })
}

/// One block for each volume, with the sum of its bricks. A single volume of one brick gets none.
fn sum_volumes(bricks: Vec<&Block>) -> Vec<Block> {
    let mut volumes: BTreeMap<_, (Block, HashSet<_>)> = BTreeMap::new();
    for brick in bricks {
        let name = brick.details.get(VOLUME);
        let key = (brick.time_ns, name, brick.subject.window);
        let (volume, bricks) = volumes.entry(key).or_default();
        volume.add_all(brick);
        volume.length_ns = volume.length_ns.max(brick.length_ns);
        bricks.insert(&brick.subject);
    }
    let names: HashSet<_> = volumes.keys().map(|(_, name, _)| *name).collect();
    volumes.retain(|_, (_, bricks)| bricks.len() > 1 || names.len() > 1);
    let volumes = volumes.into_iter();
    let volumes = volumes.map(|((time_ns, name, window), (mut volume, bricks))| {
        volume.subject = Subject {
            source: GLUSTER_PROFILE.into(),
            target: name.map(Into::into),
            window,
            ..Subject::default()
        };
        volume.details.set(MEMBERS, &bricks.len().to_string());
        volume.time_ns = time_ns;
        volume
    });
    volumes.collect()
}
