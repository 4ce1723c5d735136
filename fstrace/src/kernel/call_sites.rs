//! Takes a kernel function's machine code, and gives the places where it calls certain others. A
//! probe there costs nothing on the function's other paths.

use std::ops::Range;

use fstrace_common::count::PEEK_BYTES;

use super::KernelMemory;

/// The most code that is searched. No function of interest is nearly as long.
const MOST_BYTES: u64 = 64 << 10;

/// What a kprobe puts in place of an instruction on arm64.
pub(super) const ARM_BREAKPOINT: u32 = 0xd420_0080;

/// The addresses of a call instruction and of the instruction after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallSite {
    pub call: u64,
    pub after: u64,
}

/// The direct calls of any of `callees` within the `function` at these addresses.
pub fn call_sites(
    memory: &impl KernelMemory,
    function: Range<u64>,
    callees: &[u64],
) -> Vec<CallSite> {
    let Some(code) = read_code(memory, function.clone()) else {
        return Vec::new();
    };
    let find = if cfg!(target_arch = "x86_64") {
        in_x86
    } else {
        in_arm
    };
    find(&code, function.start, callees)
}

pub(super) fn read_code(memory: &impl KernelMemory, function: Range<u64>) -> Option<Vec<u8>> {
    let mut code = vec![0; (function.end - function.start).min(MOST_BYTES) as usize];
    let starts = (function.start..).step_by(PEEK_BYTES);
    for (address, piece) in starts.zip(code.chunks_mut(PEEK_BYTES)) {
        memory.read_bytes(address, piece)?;
    }
    Some(code)
}

/// Tries every byte as the start of a call, without decoding. A chance match of the four-byte
/// displacement is unlikely, and the kernel refuses a probe within an instruction.
fn in_x86(code: &[u8], start: u64, callees: &[u64]) -> Vec<CallSite> {
    const CALL: u8 = 0xe8;
    /// The byte that a kprobe of another fstrace run has put in place of the opcode.
    const BREAKPOINT: u8 = 0xcc;
    /// A kernel that tracks the depth of calls enters a function through the padding before it.
    const PADDING_BYTES: u64 = 16;
    let site = |(call, &[opcode, distance @ ..]): (u64, &[u8; 5])| {
        let after = call + 5;
        let target = after.wrapping_add_signed(i32::from_le_bytes(distance).into());
        let is_wanted = |callee: &u64| callee.wrapping_sub(target) <= PADDING_BYTES;
        (matches!(opcode, CALL | BREAKPOINT) && callees.iter().any(is_wanted))
            .then_some(CallSite { call, after })
    };
    let instructions = (start..).zip(code.array_windows());
    instructions.filter_map(site).collect()
}

fn in_arm(code: &[u8], start: u64, callees: &[u64]) -> Vec<CallSite> {
    const BRANCH_WITH_LINK: u32 = 0b10_0101;
    let site = |(call, pair): (u64, &[[u8; 4]; 2])| {
        let pair = pair.map(u32::from_le_bytes);
        // The low 26 bits count instructions, with a sign.
        let distance = (pair[0] << 6).cast_signed() >> 4;
        let target = call.wrapping_add_signed(distance.into());
        let is_wanted = pair[0] >> 26 == BRANCH_WITH_LINK && callees.contains(&target);
        // Another fstrace run's probes hide the whole call, and the instruction after it.
        (is_wanted || pair == [ARM_BREAKPOINT; 2]).then_some(CallSite {
            call,
            after: call + 4,
        })
    };
    let pairs = (start..).step_by(4).zip(code.as_chunks().0.array_windows());
    pairs.filter_map(site).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calls(sites: Vec<CallSite>) -> Vec<Range<u64>> {
        sites.iter().map(|site| site.call..site.after).collect()
    }

    #[test]
    fn x86_calls_are_found_also_under_another_probe_and_jumps_are_not() {
        #[rustfmt::skip]
        let code = [
            0x90,
            0xe8, 0xfa, 0x0f, 0, 0, // call 0x2000
            0xe8, 0xf5, 0x1f, 0, 0, // call 0x3000
            0xcc, 0xf0, 0xf7, 0xff, 0xff, // a probed call of 0x800
            0xe9, 0xeb, 0x0f, 0, 0, // jmp 0x2000
        ];
        let found = in_x86(&code, 0x1000, &[0x2000, 0x800]);
        assert_eq!(calls(found), [0x1001..0x1006, 0x100b..0x1010]);
    }

    #[test]
    fn arm_calls_are_found_in_both_directions_and_jumps_are_not() {
        // bl 0x2000; b 0x2000; bl 0x800; a probed call; nop; a probed return
        let (probed, nop) = (ARM_BREAKPOINT, 0xd503_201f);
        let code = [
            0x9400_0400,
            0x1400_03ff,
            0x97ff_fdfe,
            probed,
            probed,
            nop,
            probed,
        ];
        let code = code.map(u32::to_le_bytes);
        let found = in_arm(code.as_flattened(), 0x1000, &[0x2000, 0x800]);
        assert_eq!(
            calls(found),
            [0x1000..0x1004, 0x1008..0x100c, 0x100c..0x1010]
        );
    }
}
