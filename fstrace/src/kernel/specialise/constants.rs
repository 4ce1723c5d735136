//! Finds the values that are the same at every run, and rewrites the steps that use them.

use aya_obj::generated::{BPF_PSEUDO_MAP_VALUE, bpf_insn};

use super::step::{PLACES, Step, code};
use crate::kernel::object::{named_map, with_immediate};

/// A map that never changes, by its index among the object's maps.
#[derive(Clone, Copy)]
pub struct ReadOnlyMap<'a> {
    pub index: usize,
    pub contents: &'a [u8],
}

/// What is known of the value in a place.
#[derive(Clone, Copy, PartialEq)]
enum Known {
    Nothing,
    Number(u64),
    /// A pointer so far into the read-only map.
    InMap(u64),
}

type AllKnown = [Known; PLACES];

pub fn fold(steps: &mut [Step], map: ReadOnlyMap) {
    // What holds on all the jumps to a step that have been found so far.
    let mut at_targets: Vec<Option<Box<AllKnown>>> = vec![None; steps.len()];
    while sweep(steps, map, &mut at_targets, |_, _| {}) {}
    sweep(steps, map, &mut at_targets, |step, values| match values {
        Some(values) => rewrite(step, values, map),
        None => step.is_removed = true,
    });
}

/// Shows `visit` each step with the values before it, or with none if it is not reached. Tells
/// whether a jump backwards has brought news.
fn sweep(
    steps: &mut [Step],
    map: ReadOnlyMap,
    at_targets: &mut [Option<Box<AllKnown>>],
    visit: impl Fn(&mut Step, Option<&AllKnown>),
) -> bool {
    let (mut reached, mut has_news) = (Some(Box::new([Known::Nothing; PLACES])), false);
    for (at, visited) in steps.iter_mut().enumerate() {
        if let Some(values) = &at_targets[at] {
            join(&mut reached, values);
        }
        let step = *visited;
        visit(visited, reached.as_deref());
        let Some(values) = &mut reached else { continue };
        let jumps = verdict(&step, values);
        if let Some(target) = step.target.filter(|_| jumps != Some(false)) {
            has_news |= join(&mut at_targets[target], values) && target <= at;
        }
        let (result, mut written) = (result(&step, values, map), step.effect().writes);
        while written != 0 {
            values[written.trailing_zeros() as usize] = result;
            written &= written - 1;
        }
        reached.take_if(|_| jumps == Some(true) || step.instruction.code == code::EXIT);
    }
    has_news
}

/// Keeps what `known` and `more` agree on, and tells whether that changed it.
fn join(known: &mut Option<Box<AllKnown>>, more: &AllKnown) -> bool {
    let Some(known) = known else {
        *known = Some(Box::new(*more));
        return true;
    };
    let mut has_changed = false;
    for (known, more) in known.iter_mut().zip(more) {
        if *known != Known::Nothing && known != more {
            (*known, has_changed) = (Known::Nothing, true);
        }
    }
    has_changed
}

fn operands(step: &Step, values: &AllKnown) -> [Known; 2] {
    let instruction = step.instruction;
    let second = match step.has_source_register() {
        true => values[usize::from(instruction.src_reg())],
        false => Known::Number(i64::from(instruction.imm).cast_unsigned()),
    };
    [values[usize::from(instruction.dst_reg())], second]
}

/// Whether a jump is taken, if that is known.
fn verdict(step: &Step, values: &AllKnown) -> Option<bool> {
    if step.instruction.code == code::JA {
        return Some(true);
    }
    step.target.filter(|_| step.class() == code::JMP)?;
    let [Known::Number(a), Known::Number(b)] = operands(step, values) else {
        return None;
    };
    let signed = a.cast_signed().cmp(&b.cast_signed());
    Some(match step.operation() >> 4 {
        0x1 => a == b,
        0x2 => a > b,
        0x3 => a >= b,
        0x4 => a & b != 0,
        0x5 => a != b,
        0x6 => signed.is_gt(),
        0x7 => signed.is_ge(),
        0xa => a < b,
        0xb => a <= b,
        0xc => signed.is_lt(),
        0xd => signed.is_le(),
        _ => return None,
    })
}

/// The value that a step writes.
fn result(step: &Step, values: &AllKnown, map: ReadOnlyMap) -> Known {
    let instruction = step.instruction;
    let source = values[usize::from(instruction.src_reg())];
    let known = match (step.high, step.class(), step.spill) {
        (Some(high), ..) => wide_operand(instruction, high, map),
        (_, code::LDX, Some(spill)) => step.moves_whole_word().then_some(values[spill]),
        (_, code::LDX, None) => loaded(instruction, source, map),
        (_, code::STX, _) => step.moves_whole_word().then_some(source),
        (_, code::ALU64, _) => calculated(step.operation(), operands(step, values)),
        _ => None,
    };
    known.unwrap_or(Known::Nothing)
}

fn wide_operand(low: bpf_insn, high: bpf_insn, map: ReadOnlyMap) -> Option<Known> {
    let [low_half, high_half] = [low, high].map(|it| u64::from(it.imm.cast_unsigned()));
    match u32::from(low.src_reg()) {
        0 => Some(Known::Number(high_half << 32 | low_half)),
        BPF_PSEUDO_MAP_VALUE if named_map(&low) == Some(map.index) => Some(Known::InMap(high_half)),
        _ => None,
    }
}

fn loaded(load: bpf_insn, base: Known, map: ReadOnlyMap) -> Option<Known> {
    let Known::InMap(start) = base else {
        return None;
    };
    let size = [4, 2, 1, 8][usize::from(load.code >> 3 & 3)];
    let start = usize::try_from(start.checked_add_signed(load.off.into())?).ok()?;
    let mut word = [0; 8];
    word[..size].copy_from_slice(map.contents.get(start..)?.get(..size)?);
    Some(Known::Number(u64::from_le_bytes(word)))
}

fn calculated(operation: u8, operands: [Known; 2]) -> Option<Known> {
    let (a, b) = match (operation, operands) {
        (code::MOV, [_, moved]) => return Some(moved),
        (_, [Known::Number(a), Known::Number(b)]) => (a, b),
        _ => return None,
    };
    Some(Known::Number(match operation >> 4 {
        0x0 => a.wrapping_add(b),
        0x1 => a.wrapping_sub(b),
        0x2 => a.wrapping_mul(b),
        0x4 => a | b,
        0x5 => a & b,
        0x6 => a << (b & 63),
        0x7 => a >> (b & 63),
        0xa => a ^ b,
        _ => return None,
    }))
}

fn immediate(value: Known) -> Option<i32> {
    match value {
        Known::Number(number) => number.cast_signed().try_into().ok(),
        _ => None,
    }
}

fn rewrite(step: &mut Step, values: &AllKnown, map: ReadOnlyMap) {
    /// Addition, subtraction, multiplication, and the three on bits. The others refuse some operands.
    const TAKE_ANY_IMMEDIATE: [u8; 6] = [0x00, 0x10, 0x20, 0x40, 0x50, 0xa0];
    let (old, dst) = (step.instruction, step.instruction.dst_reg());
    let number = immediate(result(step, values, map)).filter(|_| step.class() != code::STX);
    let takes_immediate = match step.class() {
        code::JMP => step.target.is_some(),
        code::ALU64 => TAKE_ANY_IMMEDIATE.contains(&step.operation()),
        _ => false,
    };
    if let Some(jumps) = verdict(step, values) {
        (step.instruction, step.is_removed) = (with_immediate(code::JA, 0, 0), !jumps);
    } else if let Some(number) = number {
        step.instruction = with_immediate(code::ALU64 | code::MOV, dst, number);
        (step.high, step.spill) = (None, None);
    } else if takes_immediate && let Some(operand) = immediate(operands(step, values)[1]) {
        step.instruction = with_immediate(old.code & !code::X, dst, operand);
        // An addition of zero.
        step.is_removed = (step.instruction.code, operand) == (code::ALU64, 0);
    }
}
