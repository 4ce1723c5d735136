//! Creates the maps, and loads a program once for each function with its description patched in.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use anyhow::{Context as _, Result, anyhow, ensure};
use aya::maps::MapData;
use aya_obj::generated::{
    BPF_F_MMAPABLE, bpf_attach_type, bpf_func_id, bpf_insn, bpf_map_type, bpf_prog_type,
};
use fstrace_common::front;
use fstrace_common::probe::{Probe, word};
use fstrace_common::settings::Settings;
use nix::sys::resource::{RLIM_INFINITY, Resource, setrlimit};

use super::hook::Hook;
use super::object::{
    NamedMap, ProbeObject, ProgramName, fill_constants, named_map, named_word, with_immediate,
};
use super::pool::possible_cpus;
use super::skipped::SkippedRuns;
use super::specialise::{ReadOnlyMap, specialise};
use super::{Maps, preemption, procfs, sys};

const SETTINGS: &str = ".rodata.settings";
const PROBE: &str = ".rodata.probe";
pub(super) const CONTROL: &str = ".data.control";

/// The index of the argument that a program reads for each [`word`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Words {
    pub subject: Option<usize>,
    pub anchor: Option<usize>,
    pub first: Option<usize>,
    pub second: Option<usize>,
}

/// What is patched into a program.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProgramSpec {
    pub probe: Probe,
    pub words: Words,
}

impl ProgramSpec {
    /// The spec of a program that reads arguments, but needs no [`Probe`].
    pub fn of_words(words: Words) -> Self {
        Self {
            words,
            ..Self::default()
        }
    }

    /// The byte offset of each word in the context. An unused word gets zero: only dead code reads
    /// it.
    fn offsets(&self, hook: Hook) -> Result<[i16; word::COUNT]> {
        let mut places = [0; word::COUNT];
        let Words {
            subject,
            anchor,
            first,
            second,
        } = self.words;
        let arguments = [
            (word::SUBJECT, subject),
            (word::ANCHOR, anchor),
            (word::FIRST, first),
            (word::SECOND, second),
        ];
        for (word, index) in arguments {
            let Some(index) = index else { continue };
            let place = hook.argument(index);
            places[word] =
                place.with_context(|| format!("argument {index} is not in a register"))?;
        }
        places[word::RETURN] = hook.result();
        places[word::STACK] = hook.stack();
        Ok(places.map(|place| 8 * place as i16))
    }
}

pub struct Program(OwnedFd);

impl AsFd for Program {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub struct ProbeLoader {
    object: ProbeObject,
    settings: Settings,
    /// In the order of the object's maps.
    maps: Vec<MapData>,
    module_btfs: std::cell::RefCell<Vec<(String, OwnedFd)>>,
    skipped: SkippedRuns,
    diagnostics: bool,
    logger: std::cell::RefCell<Option<aya_log::EbpfLogger<&'static dyn log::Log>>>,
}

impl ProbeLoader {
    /// Creates the maps. Under `-vv` it uses the build of the probes that has diagnostics.
    pub fn new(settings: &Settings, max_cells: u32) -> Result<Self> {
        let diagnostics = log::log_enabled!(log::Level::Debug);
        // Before Linux 5.11 maps count against this limit. A failure here shows when one is
        // created.
        let _ = setrlimit(Resource::RLIMIT_MEMLOCK, RLIM_INFINITY, RLIM_INFINITY);
        let mut object = ProbeObject::new(diagnostics)?;
        let front_slots = front::call_slots(max_cells);
        let settings = &Settings {
            front_shift: front::shift(front_slots),
            ..*settings
        };
        let mut maps = Vec::new();
        for map in &mut object.maps {
            match (map.name.as_str(), &mut map.definition) {
                ("CELLS", definition) => definition.set_max_entries(max_cells),
                ("FRONT_CELLS", definition) => definition.set_max_entries(front_slots),
                ("JOBS", definition) => definition.set_max_entries(jobs_entries()),
                (CONTROL, aya_obj::Map::Legacy(control)) => control.def.map_flags |= BPF_F_MMAPABLE,
                _ => {}
            }
            let contents = match map.name.as_str() {
                SETTINGS => bytemuck::bytes_of(settings),
                _ => map.definition.data(),
            };
            maps.push(create(map, contents)?);
        }
        let (module_btfs, skipped, logger) = Default::default();
        Ok(Self {
            object,
            settings: *settings,
            maps,
            module_btfs,
            skipped,
            diagnostics,
            logger,
        })
    }

    /// User space's side of the maps.
    pub fn maps(&self) -> Result<Maps> {
        Maps::new(&|name| Ok(MapData::from_fd(self.map(name)?.try_clone_to_owned()?)?))
    }

    fn map(&self, name: &str) -> Result<BorrowedFd<'_>> {
        let mut named = self.object.maps.iter().zip(&self.maps);
        let (_, map) = named
            .find(|(it, _)| it.name == name)
            .with_context(|| format!("no map {name}"))?;
        Ok(map.fd().as_fd())
    }

    /// Puts the program where the scan of an environment tail-calls it.
    pub fn set_scanner(&self, program: &Program) -> Result<()> {
        let fd = program.0.as_raw_fd().to_ne_bytes();
        // SAFETY: the values of an array of programs are descriptors.
        unsafe { sys::set_first(self.map("SCANNER")?, &fd) }.context("cannot set the scanner")
    }

    pub fn load(&self, name: ProgramName, hook: Hook, spec: &ProgramSpec) -> Result<Program> {
        let offsets = spec.offsets(hook)?;
        let mut instructions = self.object.instructions(name)?.to_vec();
        fill_constants(&mut instructions, &self.settings, &spec.probe)?;
        for instruction in &mut instructions {
            if let Some(word) = named_word(instruction) {
                instruction.off = offsets[word];
            }
        }
        let index = self.object.maps.iter().position(|map| map.name == PROBE);
        let probe = ReadOnlyMap {
            index: index.context("the probes have no description")?,
            contents: bytemuck::bytes_of(&spec.probe),
        };
        let mut instructions = specialise(instructions, probe);
        if matches!(hook, Hook::Uprobe | Hook::Syscall { .. }) {
            instructions.splice(..0, own_stack_prologue());
        }
        let mut own_probe = None;
        for instruction in &mut instructions {
            let Some(place) = named_map(instruction) else {
                continue;
            };
            let map = match (&self.object.maps[place], &mut own_probe) {
                (map, _) if map.name != PROBE => &self.maps[place],
                (_, Some(created)) => created,
                (map, none) => none.insert(create(map, probe.contents)?),
            };
            instruction.imm = map.fd().as_fd().as_raw_fd();
        }

        use {bpf_attach_type::*, bpf_prog_type::*};
        let (kind, attach_type, target) = match hook {
            Hook::Probe | Hook::Uprobe => (BPF_PROG_TYPE_KPROBE, 0, None),
            Hook::Syscall { .. } | Hook::Event => (BPF_PROG_TYPE_TRACEPOINT, 0, None),
            Hook::RawTracepoint => (BPF_PROG_TYPE_RAW_TRACEPOINT, 0, None),
            Hook::Fentry(target) => (BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY as u32, Some(target)),
            Hook::Fexit(target) => (BPF_PROG_TYPE_TRACING, BPF_TRACE_FEXIT as u32, Some(target)),
        };
        let module = target.and_then(|it| it.module);
        let module_btf = module.map(|module| self.module_btf(module)).transpose()?;
        let load = sys::ProgramLoad {
            name: name.symbol(),
            kind,
            instructions: &instructions,
            license: self.object.license(),
            attach_type,
            attach_btf_id: target.map_or(0, |it| it.id),
            attach_btf: module_btf.as_ref().map(AsFd::as_fd),
        };
        let program = sys::load_program(&load, &mut []).map_err(|error| explain(&load, error))?;
        if self.diagnostics {
            let steps: u32 = procfs::descriptor_number(&program, "verified_insns").unwrap_or(0);
            log::debug!("{} took the verifier {steps} steps", name.symbol());
        }
        self.start_logger(&program);
        if matches!(hook, Hook::Syscall { .. } | Hook::RawTracepoint) {
            self.skipped.watch(&program);
        }
        Ok(Program(program))
    }

    /// Whether the kernel has skipped a tracepoint's program since this was last called.
    pub fn has_been_skipped(&self) -> bool {
        preemption::is_guarding() && self.skipped.have_grown()
    }

    /// Drops the cached BTF of modules, since a module may be unloaded and loaded anew.
    pub fn forget_modules(&self) {
        self.module_btfs.take();
    }

    fn module_btf(&self, module: &str) -> Result<OwnedFd> {
        let mut known = self.module_btfs.borrow_mut();
        if let Some((_, btf)) = known.iter().find(|(name, _)| name == module) {
            return Ok(btf.try_clone()?);
        }
        let btf = sys::module_btf(module).with_context(|| format!("no BTF for {module}"))?;
        known.push((module.to_owned(), btf.try_clone()?));
        Ok(btf)
    }

    /// aya-log finds its map through a program that uses it.
    fn start_logger(&self, program: &OwnedFd) {
        let mut logger = self.logger.borrow_mut();
        if self.diagnostics && logger.is_none() {
            let id = procfs::descriptor_number(program, "prog_id");
            *logger = id.and_then(|id| aya_log::EbpfLogger::init_from_id(id).ok());
        }
    }

    /// Passes the probes' diagnostic messages to the log.
    pub fn flush_diagnostics(&self) {
        if let Some(logger) = &mut *self.logger.borrow_mut() {
            logger.flush();
        }
    }
}

/// From Linux 6.13 a program's stack is one for each CPU, unless the program has a tail call. That
/// of a uprobe or a system call can be preempted by itself in another thread, which then overwrites
/// its variables. So this is a tail call that is never made.
fn own_stack_prologue() -> [bpf_insn; 3] {
    const SET_R0: u8 = 0xb7;
    const JUMP_IF_R0_IS: u8 = 0x15;
    const CALL: u8 = 0x85;
    let tail_call = bpf_func_id::BPF_FUNC_tail_call as i32;
    let mut skip = with_immediate(JUMP_IF_R0_IS, 0, 0);
    skip.off = 1;
    [
        with_immediate(SET_R0, 0, 0),
        skip,
        with_immediate(CALL, 0, tail_call),
    ]
}

/// How many processes can share their job's cells. A node's ranks grow with its CPUs.
fn jobs_entries() -> u32 {
    (32 * possible_cpus()).max(512)
}

fn create(map: &NamedMap, contents: &[u8]) -> Result<MapData> {
    let NamedMap { name, definition } = map;
    let created = MapData::create(definition.clone(), name, None)?;
    if !contents.is_empty() {
        let is_array = definition.map_type() == bpf_map_type::BPF_MAP_TYPE_ARRAY as u32;
        let fits = contents.len() == definition.value_size() as usize;
        ensure!(
            is_array && fits,
            "the probes' {name} is not what fstrace expects"
        );
        // SAFETY: the sizes were just compared.
        unsafe { sys::set_first(created.fd().as_fd(), contents) }?;
    }
    if name.starts_with(".rodata") {
        sys::freeze(created.fd().as_fd())?;
    }
    Ok(created)
}

/// Loads a refused program again for the verifier's log, which is too slow to ask for every time.
fn explain(load: &sys::ProgramLoad, error: std::io::Error) -> anyhow::Error {
    let mut log = vec![0; 4 << 20];
    let _ = sys::load_program(load, &mut log);
    let log = String::from_utf8_lossy(procfs::until_nul(&log));
    let lines: Vec<_> = log
        .lines()
        .filter(|line| !line.starts_with("processed "))
        .collect();
    log::debug!(
        "the verifier on {}:\n{}",
        load.name,
        lines[lines.len().saturating_sub(40)..].join("\n")
    );
    let reason = lines
        .last()
        .map(|line| format!(" ({line})"))
        .unwrap_or_default();
    anyhow!(error).context(format!(
        "the kernel refused the program {}{reason}",
        load.name
    ))
}
