//! Parses the embedded eBPF object, and gives its maps and its programs for the loader to patch.

use anyhow::{Context, Result};
use aya_obj::generated::{BPF_PSEUDO_MAP_FD, BPF_PSEUDO_MAP_VALUE, bpf_insn};
use fstrace_common::constant::{Constant, Global};
use fstrace_common::probe::{Probe, word};
use fstrace_common::settings::Settings;

const BASELINE: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/probes.o"));
const WITH_DIAGNOSTICS: &[u8] =
    aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/probes-diagnostics.o"));

pub const LOAD_WIDE_IMMEDIATE: u8 = 0x18;
const LOAD_WORD: u8 = 0x79;

macro_rules! programs {
    ($($variant:ident = $symbol:literal,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum ProgramName {
            $($variant,)+
        }

        impl ProgramName {
            #[cfg(test)]
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            pub const fn symbol(self) -> &'static str {
                match self {
                    $(Self::$variant => $symbol,)+
                }
            }
        }
    };
}

programs! {
    AioComplete = "aio_complete",
    BrickReply = "brick_reply",
    BrickRequest = "brick_request",
    CallEnter = "call_enter",
    CallReturn = "call_return",
    FuseEnded = "fuse_ended",
    FuseForgotten = "fuse_forgotten",
    FuseReadEnter = "fuse_read_enter",
    FuseReadReturn = "fuse_read_return",
    FuseTaken = "fuse_taken",
    FuseWriteEnter = "fuse_write_enter",
    Peek = "peek",
    PeekContext = "peek_context",
    ProcessExec = "process_exec",
    ProcessExit = "process_exit",
    ProcessFork = "process_fork",
    ProcessFree = "process_free",
    ProcessMove = "process_move",
    RpcBegin = "rpc_begin",
    RpcEnd = "rpc_end",
    RpcFree = "rpc_free",
    ScanEnvironment = "scan_environment",
    SunrpcEnd = "sunrpc_end",
    SunrpcReply = "sunrpc_reply",
    SunrpcRequest = "sunrpc_request",
    SunrpcSubmit = "sunrpc_submit",
    SunrpcTransmit = "sunrpc_transmit",
    SuperblockBorn = "superblock_born",
}

pub struct ProbeObject {
    parsed: aya_obj::Object,
    /// Instructions name a map by its index here.
    pub maps: Vec<NamedMap>,
}

pub struct NamedMap {
    pub name: String,
    pub definition: aya_obj::Map,
}

impl ProbeObject {
    pub fn new(diagnostics: bool) -> Result<Self> {
        let mut parsed = aya_obj::Object::parse(if diagnostics {
            WITH_DIAGNOSTICS
        } else {
            BASELINE
        })?;
        let maps: Vec<_> = parsed
            .maps
            .drain()
            .map(|(name, definition)| NamedMap { name, definition })
            .collect();
        let code = parsed
            .functions
            .keys()
            .map(|(section, _)| *section)
            .collect();
        let places = (0..)
            .zip(&maps)
            .map(|(place, map)| (map.name.as_str(), place, &map.definition));
        parsed.relocate_maps(places, &code)?;
        parsed.relocate_calls(&code)?;
        Ok(Self { parsed, maps })
    }

    pub fn license(&self) -> &std::ffi::CStr {
        &self.parsed.license
    }

    pub fn instructions(&self, name: ProgramName) -> Result<&[bpf_insn]> {
        let program = self.parsed.programs.get(name.symbol());
        let function = program.and_then(|it| self.parsed.functions.get(&it.function_key()));
        Ok(&function
            .with_context(|| format!("the probes have no {}", name.symbol()))?
            .instructions)
    }
}

/// An instruction on one register and an immediate.
pub fn with_immediate(code: u8, register: u8, imm: i32) -> bpf_insn {
    bpf_insn {
        code,
        _bitfield_align_1: [],
        _bitfield_1: bpf_insn::new_bitfield_1(register, 0),
        off: 0,
        imm,
    }
}

/// The index in [`ProbeObject::maps`] of the map that an instruction names.
pub fn named_map(instruction: &bpf_insn) -> Option<usize> {
    let source = u32::from(instruction.src_reg());
    let names_map = matches!(source, BPF_PSEUDO_MAP_FD | BPF_PSEUDO_MAP_VALUE);
    (instruction.code == LOAD_WIDE_IMMEDIATE && names_map).then_some(instruction.imm as usize)
}

/// Which of the context's words an instruction loads.
pub fn named_word(instruction: &bpf_insn) -> Option<usize> {
    let marked = |word: &usize| instruction.off == word::marker(*word);
    (0..word::COUNT)
        .find(marked)
        .filter(|_| instruction.code == LOAD_WORD)
}

/// Gives each instruction that names a [`Constant`] its value.
pub fn fill_constants(
    instructions: &mut [bpf_insn],
    settings: &Settings,
    probe: &Probe,
) -> Result<()> {
    let mut rest = instructions.iter_mut();
    // Such an instruction takes two slots, each with a half of its operand.
    while let Some(low) = rest.find(|it| it.code == LOAD_WIDE_IMMEDIATE) {
        let high = rest.next().context("the last instruction is cut short")?;
        let half = |slot: &bpf_insn| u64::from(slot.imm.cast_unsigned());
        let Some(constant) = Constant::of_operand(half(high) << 32 | half(low)) else {
            continue;
        };
        let value = constant.value_in(match constant.global {
            Global::Settings => bytemuck::bytes_of(settings),
            Global::Probe => bytemuck::bytes_of(probe),
        });
        let value = value.with_context(|| format!("the probes want an unknown {constant:?}"))?;
        (low.imm, high.imm) = (value as i32, (value >> 32) as i32);
    }
    Ok(())
}
