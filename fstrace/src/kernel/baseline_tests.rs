//! The probes must load on a kernel with no more than the verifier and helpers of Linux 5.5.

use aya_obj::generated::bpf_func_id::*;
use aya_obj::generated::bpf_func_id::{self};
use aya_obj::generated::bpf_map_type::*;
use aya_obj::generated::bpf_map_type::{self};
use aya_obj::generated::{BPF_F_NO_PREALLOC, bpf_insn};

use super::object::{LOAD_WIDE_IMMEDIATE, ProbeObject, ProgramName, named_map};

const HELPERS: [bpf_func_id; 13] = [
    BPF_FUNC_map_lookup_elem,
    BPF_FUNC_map_update_elem,
    BPF_FUNC_map_delete_elem,
    BPF_FUNC_map_push_elem,
    BPF_FUNC_ktime_get_ns,
    BPF_FUNC_tail_call,
    BPF_FUNC_get_current_pid_tgid,
    BPF_FUNC_get_current_task,
    BPF_FUNC_get_smp_processor_id,
    BPF_FUNC_probe_read_user,
    BPF_FUNC_probe_read_kernel,
    BPF_FUNC_probe_read_user_str,
    BPF_FUNC_probe_read_kernel_str,
];

const MAP_TYPES: [bpf_map_type; 6] = [
    BPF_MAP_TYPE_HASH,
    BPF_MAP_TYPE_ARRAY,
    BPF_MAP_TYPE_PROG_ARRAY,
    BPF_MAP_TYPE_PERCPU_ARRAY,
    BPF_MAP_TYPE_LPM_TRIE,
    BPF_MAP_TYPE_QUEUE,
];

/// What is too new about an instruction.
fn objection(instruction: &bpf_insn) -> Option<&'static str> {
    let (class, mode, operation) = (
        instruction.code & 7,
        instruction.code & 0xe0,
        instruction.code & 0xf0,
    );
    let is_call = class == 5 && operation == 0x80;
    match class {
        _ if is_call && instruction.src_reg() != 0 => Some("a call of a function or kfunc"),
        _ if is_call && !HELPERS.iter().any(|it| *it as i32 == instruction.imm) => {
            Some("a newer helper")
        }
        0 if instruction.code == LOAD_WIDE_IMMEDIATE && instruction.src_reg() > 2 => {
            Some("the address of a function or symbol")
        }
        1 if mode != 0x60 => Some("a sign-extending load"),
        3 if mode == 0xc0 && instruction.imm != 0 => Some("an atomic other than a plain add"),
        4 | 7 if instruction.off != 0 => Some("signed division or a sign-extending move"),
        7 if operation == 0xd0 => Some("an unconditional byte swap"),
        5 if operation > 0xd0 || instruction.code == 0x0d => Some("may_goto or an indirect jump"),
        6 if operation == 0 => Some("a long jump"),
        _ => None,
    }
}

fn objections(object: &ProbeObject) -> Vec<String> {
    let mut found = Vec::new();
    for name in ProgramName::ALL {
        for instruction in object.instructions(*name).unwrap() {
            found.extend(objection(instruction).map(|what| format!("{name:?}: {what}")));
        }
    }
    for map in &object.maps {
        let kind = map.definition.map_type();
        let allocates = map.definition.map_flags() & BPF_F_NO_PREALLOC != 0;
        if !MAP_TYPES.iter().any(|it| *it as u32 == kind) {
            found.push(format!("{}: a newer type of map", map.name));
        } else if allocates && kind == BPF_MAP_TYPE_HASH as u32 {
            found.push(format!("{}: allocation within a probe", map.name));
        }
    }
    found
}

#[test]
fn the_probes_keep_to_the_baseline() {
    assert_eq!(objections(&ProbeObject::new(false).unwrap()), [""; 0]);
}

#[test]
fn the_check_notices_the_ring_buffer_of_the_diagnostics() {
    let found = objections(&ProbeObject::new(true).unwrap());
    assert!(
        found.contains(&"AYA_LOGS: a newer type of map".to_owned()),
        "{found:?}"
    );
    assert!(
        found.contains(&"CallEnter: a newer helper".to_owned()),
        "{found:?}"
    );
}

#[test]
fn every_map_is_used() {
    let object = ProbeObject::new(false).unwrap();
    let programs = ProgramName::ALL
        .iter()
        .map(|name| object.instructions(*name).unwrap());
    let used: Vec<_> = programs.flatten().filter_map(named_map).collect();
    for (place, map) in object.maps.iter().enumerate() {
        assert!(used.contains(&place), "{}", map.name);
    }
}
