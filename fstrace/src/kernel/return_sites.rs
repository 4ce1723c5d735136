//! Takes an arm64 kernel function's machine code, and gives the instructions at which it returns.
//!
//! A plain kprobe on each of them sees the result and stack that a return probe would, and needs no
//! pool. That works on arm64 alone, where all instructions have one size and the kernel is compiled
//! without tail calls.

use std::ops::Range;

use super::KernelMemory;
use super::call_sites::{ARM_BREAKPOINT, read_code};

const INSTRUCTION_BYTES: u64 = 4;
const RETURN: u32 = 0xd65f_03c0;
/// `mov x9, x30`, which comes before ftrace's call, and perhaps after one for branch protection.
const SAVE_RETURN_ADDRESS: u32 = 0xaa1e_03e9;
const NOP: u32 = 0xd503_201f;
/// No function of interest has nearly as many returns, so more show that its end is wrong.
const MOST_RETURNS: usize = 16;
/// The longest piece of a function that the assembler puts elsewhere, such as an atomic's loop.
const DETOUR_INSTRUCTIONS: u64 = 16;

pub struct ReturnSites {
    /// The first instruction after ftrace's call. Another tracer's fexit runs the function from
    /// here on a deeper stack, so only here is the stack always that of the returns.
    pub entry: u64,
    pub returns: Vec<u64>,
}

/// Those of the `function` at these addresses, or `None` if it may also end in another way.
pub fn return_sites(memory: &impl KernelMemory, function: Range<u64>) -> Option<ReturnSites> {
    let code = read_code(memory, function.clone())?;
    if code.len() as u64 != function.end - function.start {
        return None;
    }
    let words = Vec::from_iter(code.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it)));
    let addresses = function.clone().step_by(INSTRUCTION_BYTES as usize);
    let entry = function.start + preamble(&words) * INSTRUCTION_BYTES;
    let mut returns = Vec::new();
    for (address, &instruction) in addresses.zip(instructions(&words)) {
        // Another run's probe may hide a return. If it does not, the stack is deeper there than
        // at the entry, and the program takes no notice.
        if instruction == RETURN || instruction == ARM_BREAKPOINT && address > entry {
            returns.push(address);
        } else if is_other_return(instruction) {
            return None;
        } else if let Some(target) = jump_target(address, instruction)
            && !function.contains(&target)
            && !is_detour(memory, address, target)
        {
            return None;
        }
    }
    (1..=MOST_RETURNS)
        .contains(&returns.len())
        .then_some(ReturnSites { entry, returns })
}

/// Leaves out the pointer that ftrace may keep before the next function. Its low half changes with
/// each boot and can look like a jump. Its high half begins with ones, as no instruction does.
fn instructions(words: &[u32]) -> &[u32] {
    match words {
        [code @ .., _, high] if high >> 20 == 0xfff => code,
        code => code,
    }
}

/// The number of instructions up to and with ftrace's call, which is a `nop` while it is not used.
fn preamble(code: &[u32]) -> u64 {
    let is_ftrace = |pair: &[u32]| {
        let is_call = pair[1] & 0xfc00_0000 == 0x9400_0000;
        [SAVE_RETURN_ADDRESS, ARM_BREAKPOINT].contains(&pair[0]) && (pair[1] == NOP || is_call)
    };
    let start = code.windows(2).take(2).position(is_ftrace);
    start.map_or(0, |start| start as u64 + 2)
}

/// A return through another register, or one that checks a signature, which no kprobe can be on.
fn is_other_return(instruction: u32) -> bool {
    instruction & 0xffff_f000 == RETURN & 0xffff_f000
}

/// Where a direct jump goes, conditional or not. A call is no jump.
fn jump_target(address: u64, instruction: u32) -> Option<u64> {
    let (lowest_bit, bits) = match instruction {
        _ if instruction & 0xfc00_0000 == 0x1400_0000 => (0, 26), // b
        _ if instruction & 0xff00_0000 == 0x5400_0000 => (5, 19), // b.cond
        _ if instruction & 0x7e00_0000 == 0x3400_0000 => (5, 19), // cbz, cbnz
        _ if instruction & 0x7e00_0000 == 0x3600_0000 => (5, 14), // tbz, tbnz
        _ => return None,
    };
    let steps = (instruction << (32 - lowest_bit - bits)).cast_signed() >> (32 - bits);
    Some(address.wrapping_add_signed(i64::from(steps) * INSTRUCTION_BYTES as i64))
}

/// Whether the jump `from` one place `to` another is the way into or out of a short piece of code
/// that lies apart. Such pieces follow the last function of their file, under no name.
fn is_detour(memory: &impl KernelMemory, from: u64, to: u64) -> bool {
    let target_of = |address| jump_target(address, memory.read(address, 0)?);
    let reach = DETOUR_INSTRUCTIONS * INSTRUCTION_BYTES;
    let mut piece = (to..to.saturating_add(reach)).step_by(INSTRUCTION_BYTES as usize);
    let leads_in = |start| from.wrapping_sub(start) < reach;
    target_of(to.wrapping_sub(INSTRUCTION_BYTES)).is_some_and(leads_in)
        || piece.any(|address| target_of(address) == Some(from + INSTRUCTION_BYTES))
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 0x1000;

    struct Code(Vec<u32>);

    impl KernelMemory for Code {
        fn read_bytes(&self, address: u64, into: &mut [u8]) -> Option<()> {
            let bytes: Vec<_> = self.0.iter().flat_map(|it| it.to_le_bytes()).collect();
            let rest = bytes.get(address.checked_sub(START)? as usize..)?;
            into.copy_from_slice(rest.get(..into.len())?);
            Some(())
        }
    }

    /// The returns of the function that is made of these instructions of `code`, by their index.
    fn returns(code: &[u32], function: Range<u64>) -> Option<Vec<u64>> {
        let function = START + 4 * function.start..START + 4 * function.end;
        let found = return_sites(&Code(code.to_vec()), function)?;
        Some(found.returns.iter().map(|it| (it - START) / 4).collect())
    }

    fn jump(steps: i32) -> u32 {
        0x1400_0000 | steps.cast_unsigned() & 0x03ff_ffff
    }

    #[test]
    fn each_return_is_found_also_under_another_runs_probe() {
        // bl far away; cbz x0, +3
        let mut code = [NOP, 0x9400_0400, 0xb400_0060, NOP, RETURN, NOP, RETURN];
        assert_eq!(returns(&code, 0..7), Some(vec![4, 6]));
        (code[0], code[4]) = (ARM_BREAKPOINT, ARM_BREAKPOINT);
        assert_eq!(returns(&code, 0..7), Some(vec![4, 6]));
    }

    #[test]
    fn the_entry_follows_ftraces_call_and_is_no_return() {
        const BTI: u32 = 0xd503_245f;
        const CALL: u32 = 0x97ff_0000;
        const SIGN: u32 = 0xd503_233f;
        for (start, entry) in [
            (&[SIGN][..], 0),
            (&[SAVE_RETURN_ADDRESS, NOP, SIGN], 2),
            (&[ARM_BREAKPOINT, CALL, ARM_BREAKPOINT], 2),
            (&[BTI, SAVE_RETURN_ADDRESS, CALL, ARM_BREAKPOINT], 3),
            (&[ARM_BREAKPOINT, SAVE_RETURN_ADDRESS, NOP, SIGN], 3),
        ] {
            let code = [start, &[RETURN]].concat();
            let last = START + 4 * start.len() as u64;
            let found = return_sites(&Code(code), START..last + 4).unwrap();
            assert_eq!(
                (found.entry, found.returns),
                (START + 4 * entry, vec![last])
            );
        }
    }

    #[test]
    fn a_function_that_may_end_elsewhere_has_none() {
        // b, b.ne, cbnz and tbz to the next function; the same b.ne backwards; retaa; ret x1
        for exit in [
            jump(2),
            0x5400_0041,
            0xb500_0040,
            0x3600_0040,
            0x54ff_ffc1,
            0xd65f_0bff,
            0xd65f_0020,
        ] {
            let code = [NOP, exit, RETURN, NOP, RETURN];
            assert_eq!(returns(&code, 0..3), None, "{exit:#x}");
        }
        assert_eq!(returns(&[NOP, NOP], 0..2), None);
        assert_eq!(returns(&[RETURN; 17], 0..17), None);
        assert_eq!(returns(&[RETURN], 0..2), None, "unreadable");
    }

    #[test]
    fn the_next_functions_pointer_is_no_instruction_wherever_the_kernel_lies() {
        // The low half as b, b.ne, cbnz, tbz, ret and a probe; the high half of 48 and 52 bits.
        let jumps = [jump(64), 0x5400_0841, 0xb500_0840, 0x3600_0840];
        for low in jumps.into_iter().chain([RETURN, ARM_BREAKPOINT]) {
            for high in [0xffff_a5c1, 0xfff0_0000] {
                let code = [NOP, RETURN, low, high];
                assert_eq!(returns(&code, 0..4), Some(vec![1]), "{high:#x} {low:#x}");
            }
        }
    }

    #[test]
    fn a_piece_that_lies_apart_belongs_to_the_function_that_jumps_to_it() {
        let code = [NOP, jump(4), RETURN, NOP, RETURN, NOP, NOP, jump(-5)];
        assert_eq!(returns(&code, 0..3), Some(vec![2]));
        assert_eq!(returns(&code, 3..8), Some(vec![4]));
    }
}
