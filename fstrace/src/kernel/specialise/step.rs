//! An instruction with its jump resolved, and what it reads and writes.

use aya_obj::generated::bpf_func_id::*;
use aya_obj::generated::{BPF_PSEUDO_CALL, bpf_insn};

use crate::kernel::object::LOAD_WIDE_IMMEDIATE;

/// The parts of an instruction's code, as the kernel's instruction set defines them.
pub mod code {
    pub const LDX: u8 = 1;
    pub const ST: u8 = 2;
    pub const STX: u8 = 3;
    pub const ALU32: u8 = 4;
    pub const JMP: u8 = 5;
    pub const JMP32: u8 = 6;
    pub const ALU64: u8 = 7;

    /// The second operand is a register, and not the immediate.
    pub const X: u8 = 0x08;
    pub const MOV: u8 = 0xb0;
    /// Here that bit tells the order of bytes instead.
    pub const TO_BIG_ENDIAN: u8 = ALU32 | 0xd0 | X;
    pub const JA: u8 = JMP;
    pub const CALL: u8 = JMP | 0x80;
    pub const EXIT: u8 = JMP | 0x90;
    /// A plain access of eight bytes.
    pub const MEM_DW: u8 = 0x78;
    pub const ATOMIC: u8 = 0xc0;
}

const FRAME_POINTER: u8 = 10;
/// A place holds a value: it is a register, or one of the 64 words of the stack.
pub const PLACES: usize = 11 + 64;
/// A bit for each place.
pub type PlaceSet = u128;
/// The registers that a call does not keep.
const SCRATCH: PlaceSet = 0b11_1111;

#[derive(Clone, Copy)]
pub struct Step {
    pub instruction: bpf_insn,
    /// The second slot of a wide load.
    pub high: Option<bpf_insn>,
    /// The index of the step that it jumps to.
    pub target: Option<usize>,
    /// The word of the stack that it loads or stores, if no pointer can reach that word.
    pub spill: Option<usize>,
    pub is_removed: bool,
}

#[derive(Default)]
pub struct Effect {
    pub reads: PlaceSet,
    pub writes: PlaceSet,
    /// It does nothing but write those places.
    pub is_pure: bool,
}

impl Step {
    pub fn class(&self) -> u8 {
        self.instruction.code & 7
    }

    pub fn operation(&self) -> u8 {
        self.instruction.code & 0xf0
    }

    pub fn has_source_register(&self) -> bool {
        self.instruction.code & code::X != 0 && self.instruction.code != code::TO_BIG_ENDIAN
    }

    pub fn moves_whole_word(&self) -> bool {
        self.instruction.code & !7 == code::MEM_DW
    }

    pub fn always_jumps(&self) -> bool {
        self.instruction.code == code::JA && !self.is_removed
    }

    /// The steps that can follow this one, which is `at`.
    pub fn successors(&self, at: usize) -> impl Iterator<Item = usize> + use<> {
        let ends = matches!(self.instruction.code, code::JA | code::EXIT) && !self.is_removed;
        let target = self.target.filter(|_| !self.is_removed);
        (!ends).then_some(at + 1).into_iter().chain(target)
    }

    pub fn effect(&self) -> Effect {
        let [dst, src] = [self.instruction.dst_reg(), self.instruction.src_reg()].map(|it| 1 << it);
        let operand = if self.has_source_register() { src } else { 0 };
        let spill = self.spill.map_or(0, |place| 1 << place);
        let stored = if self.class() == code::STX { src } else { 0 };
        let (reads, writes, is_pure) = match (self.instruction.code, self.class()) {
            _ if self.is_removed => return Effect::default(),
            (LOAD_WIDE_IMMEDIATE, _) => (0, dst, true),
            (code::EXIT, _) => (1, 0, false),
            (code::JA, _) => (0, 0, false),
            (code::CALL, _) => (
                (2 << arguments_of(self.instruction.imm)) - 2,
                SCRATCH,
                false,
            ),
            (_, code::JMP | code::JMP32) => (dst | operand, 0, false),
            (_, code::LDX) => (src | spill, dst, true),
            (_, code::ST | code::STX) if spill != 0 && self.moves_whole_word() => {
                (stored, spill, true)
            }
            (_, code::ST | code::STX) => (dst | stored | spill, spill, false),
            _ if self.operation() == code::MOV => (operand, dst, true),
            _ => (dst | operand, dst, true),
        };
        Effect {
            reads,
            writes,
            is_pure,
        }
    }

    fn slots(&self) -> usize {
        usize::from(!self.is_removed) * (1 + usize::from(self.high.is_some()))
    }
}

fn arguments_of(helper: i32) -> u32 {
    let known = [
        (BPF_FUNC_ktime_get_ns, 0),
        (BPF_FUNC_get_current_task, 0),
        (BPF_FUNC_get_current_pid_tgid, 0),
        (BPF_FUNC_map_lookup_elem, 2),
        (BPF_FUNC_map_delete_elem, 2),
        (BPF_FUNC_probe_read_kernel, 3),
        (BPF_FUNC_map_update_elem, 4),
    ];
    let found = known.into_iter().find(|(id, _)| *id as i32 == helper);
    found.map_or(5, |(_, arguments)| arguments)
}

/// `None` for a program with a call of its own, a fetching atomic, or a jump to no instruction.
pub fn decode(instructions: &[bpf_insn]) -> Option<Vec<Step>> {
    let (mut steps, mut step_at) = (Vec::new(), vec![None; instructions.len()]);
    let lowest_shared = lowest_shared_offset(instructions);
    let mut slots = instructions.iter().copied().enumerate();
    while let Some((slot, instruction)) = slots.next() {
        step_at[slot] = Some(steps.len());
        let mut step = Step {
            instruction,
            high: None,
            target: None,
            spill: None,
            is_removed: false,
        };
        let offset = isize::from(instruction.off);
        let spill = |base: u8| {
            let word = offset.div_euclid(8);
            let is_private = (-64..0).contains(&word) && 8 * (word + 1) <= lowest_shared;
            (base == FRAME_POINTER && is_private).then(|| (PLACES as isize + word) as usize)
        };
        match (instruction.code, step.class()) {
            (LOAD_WIDE_IMMEDIATE, _) => step.high = Some(slots.next()?.1),
            (code::CALL, _) if u32::from(instruction.src_reg()) >= BPF_PSEUDO_CALL => return None,
            (code::CALL | code::EXIT, _) => {}
            (_, code::JMP | code::JMP32) => {
                step.target = Some(slot.checked_add_signed(offset + 1)?)
            }
            (it, code::STX) if it & 0xe0 == code::ATOMIC && instruction.imm != 0 => return None,
            (_, code::LDX) => step.spill = spill(instruction.src_reg()),
            (_, code::ST | code::STX) => step.spill = spill(instruction.dst_reg()),
            (_, code::ALU32 | code::ALU64) => {}
            _ => return None,
        }
        steps.push(step);
    }
    for target in steps.iter_mut().filter_map(|step| step.target.as_mut()) {
        *target = (*step_at.get(*target)?)?;
    }
    Some(steps)
}

/// The lowest address on the stack that the program takes. The compiler puts spills below all
/// variables, and the probes go only upwards from a pointer to a variable.
fn lowest_shared_offset(instructions: &[bpf_insn]) -> isize {
    const ADD: u8 = code::ALU64;
    let takes_address =
        |it: &bpf_insn| it.src_reg() == FRAME_POINTER && !matches!(it.code & 7, code::LDX | 0);
    let pairs = instructions
        .array_windows()
        .filter(|[it, _]| takes_address(it));
    let offsets = pairs.map(|[copy, next]| {
        let is_copy = copy.code == code::ALU64 | code::MOV | code::X;
        match is_copy && next.code == ADD && next.dst_reg() == copy.dst_reg() {
            true => next.imm as isize,
            false => isize::MIN,
        }
    });
    offsets.min().unwrap_or(0)
}

pub fn encode(steps: &[Step]) -> Vec<bpf_insn> {
    let mut slots = vec![0];
    for step in steps {
        slots.push(slots[slots.len() - 1] + step.slots() as isize);
    }
    let mut instructions = Vec::new();
    for (step, slot) in steps.iter().zip(&slots).filter(|(it, _)| !it.is_removed) {
        let mut instruction = step.instruction;
        if let Some(target) = step.target {
            // A program has some thousands of instructions, far fewer than an offset spans.
            instruction.off = (slots[target] - slot - 1) as i16;
        }
        instructions.push(instruction);
        instructions.extend(step.high);
    }
    instructions
}
