//! A program must give the same result after specialising. A small interpreter runs both.

use aya_obj::generated::{BPF_PSEUDO_MAP_VALUE, bpf_insn};
use proptest::prelude::*;

use super::{ReadOnlyMap, specialise, step};
use crate::kernel::object::{ProbeObject, ProgramName};

const MAP: ReadOnlyMap = ReadOnlyMap {
    index: 3,
    contents: &[1, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 2, 0x80, 0, 0, 0, 0x80],
};
const STACK_END: u64 = 512;

fn op(code: u8, dst: u8, src: u8, off: i16, imm: i32) -> bpf_insn {
    bpf_insn {
        code,
        _bitfield_align_1: [],
        _bitfield_1: bpf_insn::new_bitfield_1(dst, src),
        off,
        imm,
    }
}

/// The map lies after the stack, and the one helper adds 1 to the word that `r1` points to.
fn run(program: &[bpf_insn], input: u64) -> u64 {
    let mut memory = [&[0; STACK_END as usize], MAP.contents].concat();
    let (mut r, mut next) = ([input; 11], 0_usize);
    r[10] = STACK_END;
    loop {
        let it = program[next];
        next += 1;
        let (dst, src) = (usize::from(it.dst_reg()), usize::from(it.src_reg()));
        let (a, b) = (
            r[dst],
            [it.imm as u64, r[src]][usize::from(it.code >> 3 & 1)],
        );
        let size = [4, 2, 1, 8][usize::from(it.code >> 3 & 3)];
        let at = |base: u64| base.wrapping_add(it.off as u64) as usize;
        match (it.code & 7, it.code >> 4) {
            (0, _) => {
                let high = u64::from(program[next].imm as u32);
                r[dst] = [high << 32 | u64::from(it.imm as u32), STACK_END + high][src / 2];
                next += 1;
            }
            (1, _) => {
                let bytes = memory[at(r[src])..][..size].iter().rev();
                r[dst] = bytes.fold(0, |word, byte| word << 8 | u64::from(*byte));
            }
            (3, _) => memory[at(a)..][..size].copy_from_slice(&r[src].to_le_bytes()[..size]),
            (5, 8) => {
                memory[r[1] as usize] = memory[r[1] as usize].wrapping_add(1);
                r[..6].fill(!input);
            }
            (5, 9) => return r[0],
            (5, test) => {
                let (x, y) = (a as i64, b as i64);
                #[rustfmt::skip]
                let verdicts = [true, a == b, a > b, a >= b, a & b != 0, a != b, x > y, x >= y,
                    false, false, a < b, a <= b, x < y, x <= y];
                if verdicts[usize::from(test)] {
                    next = next.wrapping_add(it.off as usize);
                }
            }
            (class, operation) => {
                #[rustfmt::skip]
                let results = [a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b), 0, a | b,
                    a & b, a << (b & 63), a >> (b & 63), a.wrapping_neg(), 0, a ^ b, b];
                r[dst] =
                    results[usize::from(operation)] & [u32::MAX.into(), !0][usize::from(class & 1)];
            }
        }
    }
}

/// Instructions that belong together. A jump's offset counts such groups.
fn group() -> impl Strategy<Value = Vec<bpf_insn>> {
    let register = || prop::sample::select(vec![0, 2, 6, 7]);
    let number = || prop_oneof![-2..3, any::<i32>()];
    let pick = |codes: &[u8]| prop::sample::select(codes.to_vec());
    let word = || (1..4_i16).prop_map(|it| -8 * it);
    let two = || (register(), register(), pick(&[0, 8]), number());
    let alu = pick(&[
        0x07, 0x17, 0x27, 0x47, 0x57, 0x67, 0x77, 0x87, 0xa7, 0xb7, 0xb7, 0x04, 0xb4,
    ]);
    let jump = pick(&[
        0x05, 0x15, 0x25, 0x35, 0x45, 0x55, 0x65, 0x75, 0xa5, 0xb5, 0xc5, 0xd5,
    ]);
    let size = || pick(&[0x60, 0x68, 0x70, 0x78, 0x78]);
    let value = BPF_PSEUDO_MAP_VALUE as u8;
    prop_oneof![
        4 => (alu, two()).prop_map(|(code, (dst, src, x, imm))| vec![op(code | x, dst, src, 0, imm)]),
        3 => (jump, two(), 0..5_i16).prop_map(|(code, (dst, src, x, imm), off)| {
            vec![op(if code == 5 { 5 } else { code | x }, dst, src, off, imm)]
        }),
        2 => (register(), number(), -1..2).prop_map(|(dst, low, high)| {
            vec![op(0x18, dst, 0, 0, low), op(0, 0, 0, 0, high)]
        }),
        2 => (size(), register(), word()).prop_map(|(size, src, off)| vec![op(size | 3, 10, src, off, 0)]),
        2 => (size(), register(), word()).prop_map(|(size, dst, off)| vec![op(size | 1, dst, 10, off, 0)]),
        1 => (size(), register(), 0..2_i16).prop_map(move |(size, dst, word)| {
            vec![op(0x18, dst, value, 0, 3), op(0, 0, 0, 0, 0), op(size | 1, dst, dst, 8 * word, 0)]
        }),
        1 => Just(vec![op(0xbf, 1, 10, 0, 0), op(0x07, 1, 0, 0, -8), op(0x85, 0, 0, 0, 1)]),
    ]
}

/// The groups run twice, so that values also come by a jump backwards.
fn program(mut groups: Vec<Vec<bpf_insn>>) -> Vec<bpf_insn> {
    for at in 0..groups.len() {
        let skipped = groups[at + 1..].iter().take(groups[at][0].off as usize);
        let slots = skipped.map(Vec::len).sum::<usize>() as i16;
        if groups[at][0].code & 7 == 5 {
            groups[at][0].off = slots;
        }
    }
    let body = groups.concat();
    let again = op(0x55, 9, 0, -2 - body.len() as i16, 0);
    let start = [op(0xb7, 9, 0, 0, 2), op(0xb7, 6, 0, 0, 1)];
    let end = [
        op(0x07, 9, 0, 0, -1),
        again,
        op(0xaf, 0, 6, 0, 0),
        op(0x95, 0, 0, 0, 0),
    ];
    [&start[..], &body, &end].concat()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(3000))]

    #[test]
    fn a_program_keeps_its_results(groups in prop::collection::vec(group(), 1..30)) {
        let original = program(groups);
        let specialised = specialise(original.clone(), MAP);
        for input in [0, 1, 2, 1 << 40, u64::MAX] {
            prop_assert_eq!(run(&specialised, input), run(&original, input));
        }
    }
}

#[test]
fn a_branch_on_a_spilled_constant_leaves_nothing() {
    let original = vec![
        op(0x18, 2, BPF_PSEUDO_MAP_VALUE as u8, 0, 3),
        op(0, 0, 0, 0, 0),
        op(0x79, 2, 2, 0, 0),
        op(0x7b, 10, 2, -8, 0),
        op(0xbf, 0, 1, 0, 0),
        op(0x79, 3, 10, -8, 0),
        op(0x15, 3, 0, 1, 1),
        op(0x27, 0, 0, 0, 7),
        op(0x0f, 0, 3, 0, 0),
        op(0x95, 0, 0, 0, 0),
    ];
    let left = specialise(original, MAP);
    let left = Vec::from_iter(left.iter().map(|it| (it.code, it.imm)));
    assert_eq!(left, [(0xbf, 0), (0x07, 1), (0x95, 0)]);
}

#[test]
fn every_probe_can_be_specialised() {
    let object = ProbeObject::new(false).unwrap();
    for name in ProgramName::ALL {
        let instructions = object.instructions(*name).unwrap();
        assert!(step::decode(instructions).is_some(), "{name:?}");
    }
}
