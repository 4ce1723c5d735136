//! Takes a program whose constants are filled in, and gives it without the work that they make
//! needless.
//!
//! One body serves every probed function, so most of its branches test constants. The verifier
//! drops the branches that are never taken, but every call would still load each constant, spill it
//! and jump over the gaps.

mod constants;
mod step;
#[cfg(test)]
mod tests;

use aya_obj::generated::bpf_insn;

pub use self::constants::ReadOnlyMap;
use self::step::{Effect, PlaceSet, Step};

/// A program that calls functions of its own, or that is malformed, is given back as it is.
pub fn specialise(instructions: Vec<bpf_insn>, probe: ReadOnlyMap) -> Vec<bpf_insn> {
    let Some(mut steps) = step::decode(&instructions) else {
        return instructions;
    };
    constants::fold(&mut steps, probe);
    remove_unused(&mut steps);
    shorten_jumps(&mut steps);
    step::encode(&steps)
}

/// Removes the steps whose only effect is a value that no other step needs.
fn remove_unused(steps: &mut [Step]) {
    let mut needed = vec![PlaceSet::default(); steps.len() + 1];
    let needed_after = |needed: &[PlaceSet], at: usize, step: &Step| {
        step.successors(at).fold(0, |all, next| all | needed[next])
    };
    let is_unused = |effect: &Effect, after: PlaceSet| effect.is_pure && effect.writes & after == 0;
    let effects = Vec::from_iter(steps.iter().map(Step::effect));
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        for (at, (step, effect)) in steps.iter().zip(&effects).enumerate().rev() {
            let mut before = needed_after(&needed, at, step);
            if !is_unused(effect, before) {
                before = before & !effect.writes | effect.reads;
            }
            has_grown |= std::mem::replace(&mut needed[at], before) != before;
        }
    }
    for (at, (step, effect)) in steps.iter_mut().zip(&effects).enumerate() {
        step.is_removed |= is_unused(effect, needed_after(&needed, at, step));
    }
}

/// Leads each jump past the jumps that it meets, and removes what is then never reached.
fn shorten_jumps(steps: &mut [Step]) {
    /// A loop of jumps has no end.
    const MOST_HOPS: usize = 8;
    let kept_from = |steps: &[Step], at: usize| {
        let removed = steps[at..].iter().take_while(|it| it.is_removed);
        at + removed.count()
    };
    for at in (0..steps.len()).rev() {
        let Some(mut target) = steps[at].target.filter(|_| !steps[at].is_removed) else {
            continue;
        };
        for _ in 0..MOST_HOPS {
            target = kept_from(steps, target);
            let jump = steps.get(target).filter(|it| it.always_jumps());
            target = jump.and_then(|it| it.target).unwrap_or(target);
        }
        steps[at].target = Some(target);
    }
    let (mut is_reached, mut pending) = (vec![false; steps.len()], vec![0]);
    while let Some(at) = pending.pop() {
        if at < steps.len() && !std::mem::replace(&mut is_reached[at], true) {
            pending.extend(steps[at].successors(at));
        }
    }
    for at in (0..steps.len()).rev() {
        let goes_to_next = |target| kept_from(steps, target) == kept_from(steps, at + 1);
        let is_needless = || steps[at].target.is_some_and(goes_to_next);
        steps[at].is_removed = steps[at].is_removed || !is_reached[at] || is_needless();
    }
}
