//! The types and constructors with which a file system's folder writes its table of probes.

use std::collections::BTreeSet;

use anyhow::Result;
use fstrace_common::probe::{Probe, Route};
use fstrace_common::request::RequestLayout;

use super::{Attached, Attacher};
use crate::kernel::{Btf, Symbols};
use crate::model::{Layer, Op};
use crate::trace::operation::OpCode;

pub struct ProbeTable {
    pub module: &'static str,
    pub functions: &'static [Function],
    pub slow_paths: &'static [KernelSlowPath],
    pub protocols: &'static [KernelProtocol],
    pub own: Option<&'static OwnProbes>,
}

impl ProbeTable {
    /// The table of a file system whose entry points are to be found from its superblocks.
    pub const DISCOVERED: Self = Self {
        module: "",
        functions: &[],
        slow_paths: &[],
        protocols: &[],
        own: None,
    };

    pub fn is_discovered(&self) -> bool {
        self.functions.is_empty()
    }

    /// The modules that hold its functions.
    pub fn modules(&self) -> BTreeSet<&'static str> {
        let others = self.functions.iter().filter_map(|it| it.module);
        let all = others.chain([self.module]);
        all.filter(|it| !it.is_empty()).collect()
    }
}

/// A layer of requests that has programs of its own, and attaches them itself.
pub struct OwnProbes {
    pub layer: Layer,
    /// Its name among the probes' states.
    pub function: &'static str,
    /// The functions that `attach` looks up.
    pub symbols: &'static [&'static str],
    /// For the `rpc` layer.
    pub names: Option<RequestNames>,
    /// Takes a description that has the id, the layer and the kinds of mounts.
    pub attach: fn(Probe, &mut Attacher) -> Result<Attached>,
}

/// A function whose calls are timed.
#[derive(Clone, Copy, Debug)]
pub struct Function {
    /// Its names in various releases. The first that exists is probed.
    pub names: &'static [&'static str],
    /// Its module, where that is not the table's.
    pub module: Option<&'static str>,
    pub role: Role,
    pub op: OpCode,
    /// The operation that a call counts as when it is made on a directory.
    pub directory_op: Option<OpCode>,
    /// Only some releases have the function, so its absence is not reported.
    pub optional: bool,
    /// The function is generic code that serves other file systems too.
    pub shared: bool,
    /// The function is probed only on a kernel that has none of these, which then take its calls.
    pub unless: &'static [&'static str],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Implements a VFS method, such as `inode_operations.mkdir`, and has that method's prototype.
    Method(&'static str),
    /// Waits within a VFS method. Only its time counts.
    Wait,
    /// Waits for a read-write semaphore. The wait counts only if the semaphore is a directory's.
    Semaphore,
}

pub const XATTR_SET: &str = "xattr_handler.set";
pub const ATOMIC_OPEN: &str = "inode_operations.atomic_open";
pub const CREATE: OpCode = OpCode::named("create");
pub const REMOVE_XATTR: OpCode = OpCode::named("removexattr");

pub const fn method(op: &str, method: &'static str, names: &'static [&'static str]) -> Function {
    function(op, Role::Method(method), names)
}

pub const fn wait(op: &str, module: &'static str, names: &'static [&'static str]) -> Function {
    Function {
        module: Some(module),
        ..function(op, Role::Wait, names)
    }
}

const fn function(op: &str, role: Role, names: &'static [&'static str]) -> Function {
    let op = OpCode::named(op);
    Function {
        names,
        module: None,
        role,
        op,
        directory_op: None,
        optional: false,
        shared: false,
        unless: &[],
    }
}

/// The slow paths of a directory's lock, which run only when the lock is contended.
pub const DIRECTORY_LOCK: [Function; 2] = [
    function(
        "dir_lock",
        Role::Semaphore,
        &["rwsem_down_write_slowpath", "rwsem_down_write_failed"],
    ),
    function(
        "dir_lock",
        Role::Semaphore,
        &["rwsem_down_read_slowpath", "rwsem_down_read_failed"],
    ),
];

impl Function {
    pub const fn on_directories(self, op: &str) -> Self {
        Self {
            directory_op: Some(OpCode::named(op)),
            ..self
        }
    }

    pub const fn optional(self) -> Self {
        Self {
            optional: true,
            ..self
        }
    }

    /// The function is in a module that is loaded only for some mounts.
    pub const fn of_module(self, module: &'static str) -> Self {
        Self {
            module: Some(module),
            ..self.optional()
        }
    }

    pub const fn shared(self) -> Self {
        Self {
            shared: true,
            ..self
        }
    }

    pub const fn unless(self, unless: &'static [&'static str]) -> Self {
        Self { unless, ..self }
    }

    /// Whether the kernel has a function that makes this one's probe needless.
    pub fn is_replaced(&self, symbols: &Symbols, module: &str) -> bool {
        !matches!(symbols.find(self.unless, module), Ok(None))
    }

    pub fn layer(&self) -> Layer {
        if matches!(self.role, Role::Method(_)) {
            Layer::Vfs
        } else {
            Layer::Wait
        }
    }

    /// The operation that some of its calls count as, in place of [`Function::op`].
    pub fn other_op(&self) -> Option<OpCode> {
        match self.role {
            Role::Method(XATTR_SET) => Some(REMOVE_XATTR),
            Role::Method(ATOMIC_OPEN) => Some(CREATE),
            _ => self.directory_op,
        }
    }

    pub fn ops(&self) -> Vec<Op> {
        [self.op]
            .into_iter()
            .chain(self.other_op())
            .map(OpCode::op)
            .collect()
    }

    /// Whether the function runs on every cached read or path walk, and so is probed only on
    /// request.
    pub fn is_hot(&self) -> bool {
        const HOT: [OpCode; 4] = [
            OpCode::named("permission"),
            OpCode::named("revalidate"),
            OpCode::named("seek"),
            OpCode::named("caps"),
        ];
        // Without a function that stands in for a client's own, some calls would be in no row.
        self.shared && self.unless.is_empty() || HOT.contains(&self.op)
    }
}

/// Where a function that runs too often to probe goes to sleep. Only the calls from `callers` to
/// `callees`, which wait, are probed, so the fast path costs nothing.
#[derive(Clone, Copy, Debug)]
pub struct KernelSlowPath {
    pub op: OpCode,
    pub callers: Functions,
    pub callees: Functions,
    pub subject: SlowPathSubject,
    /// Every call of the callees asks a server, so they can be probed whole where their callers
    /// cannot be probed within.
    pub asks_a_server: bool,
}

/// Functions of one module. Any that a kernel lacks are passed over.
#[derive(Clone, Copy, Debug)]
pub struct Functions {
    /// Empty for the kernel itself.
    pub module: &'static str,
    pub names: &'static [&'static str],
}

/// What leads from a slow path to its mount.
#[derive(Clone, Copy, Debug)]
pub enum SlowPathSubject {
    /// The directory that the thread's path walk has come to.
    Walk,
    /// The page that is the callee's first argument.
    Page,
}

pub const fn functions(module: &'static str, names: &'static [&'static str]) -> Functions {
    Functions { module, names }
}

/// The slow path in which a path walk asks a server whether a name or its permissions still hold.
pub const fn revalidation(callers: Functions, callees: Functions) -> KernelSlowPath {
    KernelSlowPath {
        op: OpCode::named("revalidate"),
        callers,
        callees,
        subject: SlowPathSubject::Walk,
        asks_a_server: true,
    }
}

/// The slow path in which a thread waits for another that is looking the same name up.
pub const PENDING_LOOKUP: KernelSlowPath = KernelSlowPath {
    op: OpCode::named("pending_lookup"),
    callers: functions("", &["d_alloc_parallel", "d_wait_lookup"]),
    callees: functions("", &["schedule"]),
    subject: SlowPathSubject::Walk,
    asks_a_server: false,
};

/// The slow path in which a page fault waits for its page, for a client that has no function of its
/// own for faults.
#[rustfmt::skip]
pub const PAGE_WAIT: KernelSlowPath = KernelSlowPath {
    op: OpCode::named("page"),
    callers: functions("", &["filemap_fault", "lock_folio_maybe_drop_mmap", "lock_page_maybe_drop_mmap", "__lock_page_or_retry"]),
    callees: functions("", &["__folio_lock", "__folio_lock_killable", "folio_wait_bit_common", "__lock_page", "__lock_page_killable"]),
    subject: SlowPathSubject::Page,
    asks_a_server: false,
};

/// A kernel client's requests to one kind of server.
pub struct KernelProtocol {
    pub names: RequestNames,
    /// One of [`fstrace_common::request::protocol`].
    pub wire: u16,
    /// A positive result is the bytes that were read.
    pub result_is_bytes: bool,
    pub module: &'static str,
    /// A request begins at whichever of these functions is handed it first.
    pub begin: &'static [RequestPoint],
    pub end: RequestPoint,
    /// Sees every request that ends without a reply. `None` if `end` sees those too.
    pub free: Option<RequestPoint>,
    /// Finds the routes to the members of a request in the module's BTF.
    pub layout: fn(&Btf) -> Result<RequestLayout>,
}

#[derive(Clone, Copy)]
pub struct RequestNames {
    /// The name of a request, by the number under which the probes count it.
    pub request: fn(u16) -> Option<&'static str>,
    pub servers: ServerNames,
}

/// How the probes' number or name for a server becomes the one that users see.
#[derive(Clone, Copy)]
pub enum ServerNames {
    /// A request holds a number, which is shown after this prefix, as in `osd.3`.
    Numbered(&'static str),
    /// A request holds the name of a device. The function splits that into the server's name and
    /// the address of the mount's superblock, or gives `None` for a device that is no client's.
    ByDevice(fn(&str) -> Option<(&str, u64)>),
    /// A reply tells the server's address, which is its name.
    ByAddress,
}

/// A function that is handed a request.
#[derive(Clone, Copy)]
pub struct RequestPoint {
    pub function: &'static str,
    pub argument: usize,
}

pub const fn point(function: &'static str, argument: usize) -> RequestPoint {
    RequestPoint { function, argument }
}

/// The route that follows the pointers `hops`, and then goes on to the member `end`.
pub fn route(btf: &Btf, hops: &[&str], end: Option<&str>) -> Result<Route> {
    let mut route = Route {
        hops: hops.len() as u64,
        ..Route::default()
    };
    anyhow::ensure!(
        hops.len() <= route.offsets.len(),
        "a route has too many hops"
    );
    for (offset, hop) in route.offsets.iter_mut().zip(hops) {
        *offset = btf.offset_of_value(hop, 8)? as i64;
    }
    route.bias = end.map_or(Ok(0), |end| btf.offset(end))? as i64;
    Ok(route)
}
