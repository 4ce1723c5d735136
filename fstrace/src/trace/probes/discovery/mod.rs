//! Takes the superblocks of a file system that has no written table, and gives its entry points:
//! the functions in the operation tables of those superblocks, their inodes and their mappings.

mod inodes;
mod methods;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use fstrace_common::discovery::{SeenTables, file_type};

use self::inodes::InodeWalker;
use super::table::{Function, Role};
use crate::kernel::{Btf, KernelFunction, KernelMemory, KernelReader, Maps, Symbols};
use crate::model::{FileSystem, Layer, ProbeStatus};
use crate::trace::client::ClientRef;
use crate::trace::journal::{Journal, ProbeReport};
use crate::trace::mounts::Mounts;
use crate::trace::operation::OpCode;
use crate::trace::settings::TraceSettings;
use crate::units::wall_ns;

/// How many of a superblock's inodes are read at first. A node may cache many millions.
const FIRST_WALK: usize = 20_000;
/// The probes tell of most later inodes, but not of those that a listing of a directory caches.
const LATER_WALK: usize = 32;
const MOST_ATTRIBUTE_HANDLERS: u64 = 32;

pub struct Discovery {
    client: ClientRef,
    btf: Arc<Btf>,
    walker: InodeWalker,
    /// By the probes' id of each mount, the newest inode at its last walk.
    walked: HashMap<u32, Option<u64>>,
    has_left_out_inodes: bool,
    fs_type: u64,
    /// The function that mounts it, which is certain to be its own.
    mounter: u64,
    seen: HashSet<SeenTables>,
    /// The functions that have yet to be named, each with its method.
    found: Vec<(u64, &'static Function)>,
    /// The operations of each function that has been handed out.
    taken: HashMap<u64, Vec<OpCode>>,
    /// The wall times of the last two looks.
    looked_ns: [u64; 2],
}

pub struct EntryPoint<'a> {
    pub function: Function,
    pub site: KernelFunction<'a>,
    /// Another operation that has the same function, and so takes this one's calls.
    counted_as: Option<OpCode>,
}

impl EntryPoint<'_> {
    pub fn report(&self) -> ProbeReport {
        let name = match self.counted_as {
            Some(_) => format!("{} as {}", self.site.name, self.function.op.op()),
            None => self.site.name.to_owned(),
        };
        ProbeReport::new(Layer::Vfs, &name, self.function.ops())
    }

    /// Why it is not to be probed.
    pub fn why_not(&self, settings: &TraceSettings) -> Option<(ProbeStatus, String)> {
        let (name, op) = (self.site.name, self.function.op.op());
        let as_own = Function {
            shared: false,
            ..self.function
        };
        if let Some(reason) = settings.why_not(&as_own) {
            return Some((ProbeStatus::Off, reason));
        }
        let reason = if self.function.shared && !settings.filter.ops.named().contains(&op) {
            format!(
                "{name} serves other file systems too, and a probe would slow them; --op {op} \
                 probes it"
            )
        } else {
            format!(
                "{name} also serves {}, which its calls count as",
                self.counted_as?.op()
            )
        };
        Some((ProbeStatus::Unavailable, reason))
    }
}

impl Discovery {
    pub fn new(client: ClientRef, btf: &Arc<Btf>) -> Result<Self> {
        let (walked, seen, found, taken) = Default::default();
        Ok(Self {
            client,
            btf: Arc::clone(btf),
            walker: InodeWalker::new(btf)?,
            walked,
            has_left_out_inodes: false,
            fs_type: 0,
            mounter: 0,
            seen,
            found,
            taken,
            looked_ns: [wall_ns(); 2],
        })
    }

    /// The address of its `file_system_type`.
    pub fn fs_type(&self) -> u64 {
        self.fs_type
    }

    /// When the tables that the last look found were last known not to be in use.
    pub fn unseen_until_ns(&self) -> u64 {
        self.looked_ns[0]
    }

    /// Reads the tables that are new. Gives the addresses whose names are needed, if any are.
    pub fn look(&mut self, mounts: &Mounts, maps: &mut Maps) -> Vec<u64> {
        self.looked_ns = [self.looked_ns[1], wall_ns()];
        let told = maps
            .seen_tables
            .drain(|it| it.mount_kind == self.client.kind);
        let mut tables = Vec::from_iter(told.into_iter().map(|(seen, _)| seen));
        let memory = KernelReader::new(maps);
        let earlier = std::mem::take(&mut self.walked);
        let client = self.client;
        for (id, known) in mounts.live().filter(|(_, it)| it.client == client) {
            let Some(superblock) = known.superblock.as_ref().map(|it| it.address) else {
                continue;
            };
            let newest = self.walker.newest(&memory, superblock);
            match earlier.get(&id) {
                Some(known) if *known == newest => {}
                Some(_) => tables.extend(self.walker.walk(&memory, superblock, LATER_WALK).tables),
                None => {
                    self.read_superblock(&memory, superblock);
                    let walk = self.walker.walk(&memory, superblock, FIRST_WALK);
                    self.has_left_out_inodes |= !walk.is_whole;
                    tables.extend(walk.tables);
                }
            }
            self.walked.insert(id, newest);
        }
        for seen in tables {
            if self.seen.insert(SeenTables {
                mount_kind: 0,
                ..seen
            }) {
                self.read_tables(&memory, seen);
            }
        }
        let mounter = (!self.found.is_empty()).then_some(self.mounter);
        let functions = self.found.iter().map(|(address, _)| *address);
        functions.chain(mounter).collect()
    }

    fn read_superblock(&mut self, memory: &impl KernelMemory, superblock: u64) {
        let btf = Arc::clone(&self.btf);
        let member = |base, path| memory.pointer(base, btf.offset(path).ok()?);
        self.fs_type = member(superblock, "super_block.s_type").unwrap_or(0);
        self.mounter = member(self.fs_type, "file_system_type.init_fs_context")
            .or_else(|| member(self.fs_type, "file_system_type.mount"))
            .unwrap_or(0);
        let tables = [
            ("super_block.s_op", methods::SUPERBLOCK),
            ("super_block.s_d_op|__s_d_op", methods::DENTRY),
        ];
        for (path, methods) in tables {
            self.read_table(memory, member(superblock, path).unwrap_or(0), methods);
        }
        let handlers = member(superblock, "super_block.s_xattr").unwrap_or(0);
        for handler in (0..MOST_ATTRIBUTE_HANDLERS).map_while(|it| memory.pointer(handlers, 8 * it))
        {
            self.read_table(memory, handler, methods::ATTRIBUTES);
        }
    }

    fn read_tables(&mut self, memory: &impl KernelMemory, seen: SeenTables) {
        let [inode, file, space] = seen.addresses;
        let tables: &[_] = match seen.file_type {
            file_type::MAPPING => &[(seen.addresses[0], methods::MAPPING)],
            file_type::LINK => &[(inode, methods::INODE)],
            file_type::DIRECTORY => &[(inode, methods::INODE), (file, methods::OPEN_FILE)],
            file_type::REGULAR => &[
                (inode, methods::INODE),
                (file, methods::OPEN_FILE),
                (file, methods::FILE_DATA),
                (space, methods::ADDRESS_SPACE),
            ],
            // A device or a pipe is served by the kernel, wherever its name is.
            _ => &[],
        };
        for (table, methods) in tables {
            self.read_table(memory, *table, methods);
        }
    }

    fn read_table(&mut self, memory: &impl KernelMemory, table: u64, methods: &'static [Function]) {
        for function in methods {
            if let Role::Method(method) = function.role
                && let Ok(offset) = self.btf.offset(method)
                && let Some(address) = memory.pointer(table, offset)
                && !(self.taken.get(&address)).is_some_and(|ops| ops.contains(&function.op))
            {
                self.found.push((address, function));
            }
        }
    }

    /// The functions that have been found since the last call, each once.
    pub fn take_entry_points<'a>(&mut self, symbols: &'a Symbols) -> Vec<EntryPoint<'a>> {
        let mounter = symbols.at(self.mounter);
        let mut entry_points = Vec::new();
        for (address, function) in std::mem::take(&mut self.found) {
            let ops = self.taken.entry(address).or_default();
            let Some(site) = symbols.at(address).filter(|_| !ops.contains(&function.op)) else {
                continue;
            };
            // Of two operations that share a function, the first in `methods` is the more common.
            let counted_as = ops.first().copied();
            ops.push(function.op);
            let shared = !mounter.is_some_and(|mounter| is_own(site, mounter));
            if !shared || !methods::HARMLESS.iter().any(|it| site.name.starts_with(it)) {
                let function = Function {
                    shared,
                    ..*function
                };
                entry_points.push(EntryPoint {
                    function,
                    site,
                    counted_as,
                });
            }
        }
        entry_points
    }

    /// What the first look could not find.
    pub fn obstacles(&self, symbols: &Symbols) -> Vec<ProbeReport> {
        let unavailable = |what, ops, reason| {
            ProbeReport::new(Layer::Vfs, what, ops).with(ProbeStatus::Unavailable, reason)
        };
        if symbols.at(self.mounter).is_none() {
            let reason = "its functions cannot be named, as the kernel hides their addresses; \
                          run `sysctl kernel.kptr_restrict=1`";
            return vec![unavailable("its functions", Vec::new(), reason)];
        }
        let is_unseen =
            |kind: &UnseenKind| self.seen.iter().all(|it| it.file_type != kind.file_type);
        let unseen = UNSEEN
            .iter()
            .filter(|it| self.has_left_out_inodes && is_unseen(it));
        let state = |kind: &UnseenKind| {
            let reason = "they are probed once such an object is found among the cached inodes";
            let ops = kind.ops.iter().map(|op| op.op()).collect();
            unavailable(kind.title, ops, reason)
        };
        unseen.map(state).collect()
    }
}

/// Objects that may be in use beyond the inodes that were read.
struct UnseenKind {
    file_type: u16,
    title: &'static str,
    /// The first is certain to have a function.
    ops: &'static [OpCode],
}

const UNSEEN: [UnseenKind; 2] = [
    UnseenKind {
        file_type: file_type::REGULAR,
        title: "the functions of files",
        ops: &[OpCode::named("read"), OpCode::named("write")],
    },
    UnseenKind {
        file_type: file_type::MAPPING,
        title: "the functions of mappings",
        ops: &[OpCode::named("fault"), OpCode::named("mkwrite")],
    },
];

/// Whether a function serves this file system alone. The kernel's own functions serve many, unless
/// the file system is built in: then its functions are named as the one that mounts it is.
fn is_own(site: KernelFunction, mounter: KernelFunction) -> bool {
    let prefix = |name: &'static str| name.trim_start_matches('_').split('_').next();
    site.module.is_some() || mounter.module.is_none() && prefix(site.name) == prefix(mounter.name)
}

/// Records the states of functions that were found during the run. Their calls were missed from
/// `since_ns` until now.
pub fn record_late(fs: FileSystem, states: Vec<ProbeReport>, since_ns: u64, journal: &mut Journal) {
    for state in states {
        let reason = "its function had just come into use, and its probe was being attached";
        if state.status == ProbeStatus::Attached {
            let gap = state.clone().with(ProbeStatus::Unavailable, reason);
            journal.probe_since(since_ns, fs, gap);
        }
        for kind in UNSEEN
            .iter()
            .filter(|it| state.ops.contains(&it.ops[0].op()))
        {
            let unseen = ProbeReport::new(Layer::Vfs, kind.title, Vec::new());
            journal.probes(
                fs,
                [unseen.with(ProbeStatus::Detached, "they have been found")],
            );
        }
        journal.probes(fs, [state]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_is_the_file_systems_own_by_its_module_or_else_by_its_name() {
        let function = |name, module| KernelFunction {
            name,
            module,
            address: None,
            is_within: false,
        };
        let (loaded, built_in) = (
            function("pfs_mount", Some("pfs")),
            function("pfs_mount", None),
        );
        assert!(is_own(function("kx_read", Some("pfs_io")), loaded));
        assert!(!is_own(function("pfs_namesake", None), loaded));
        assert!(is_own(function("__pfs_read", None), built_in));
        assert!(!is_own(function("generic_file_read_iter", None), built_in));
    }
}
