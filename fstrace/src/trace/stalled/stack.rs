//! Tells from a thread's kernel stack whether it is within a file operation.

use crate::model::{Layer, Op};
use crate::trace::blocked::silence::Awaits;
use crate::trace::client::{ClientRef, Clients};

/// A thread's kernel stack, the innermost function first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stack(Vec<StackFrame>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct StackFrame {
    function: String,
    module: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StackCall {
    /// `None` if only generic code is on the stack, so that the file's mount must tell the client.
    pub client: Option<ClientRef>,
    pub layer: Layer,
    pub op: Op,
}

/// The VFS functions that call a client's entry points, each with its operation. They identify a
/// call whose entry point ends in a tail call, and so leaves no frame.
const CALLERS: [(&str, &str); 34] = [
    ("vfs_read", "read"),
    ("vfs_write", "write"),
    ("generic_file_read_iter", "read"),
    ("generic_file_direct_write", "write"),
    ("do_fsync", "fsync"),
    ("vfs_fsync", "fsync"),
    ("vfs_statx", "getattr"),
    ("vfs_getattr", "getattr"),
    ("__vfs_getxattr", "getxattr"),
    ("__vfs_setxattr", "setxattr"),
    ("iterate_dir", "readdir"),
    ("do_dentry_open", "open"),
    ("__fput", "close"),
    ("__do_fault", "fault"),
    ("vfs_mkdir", "mkdir"),
    ("vfs_rmdir", "rmdir"),
    ("vfs_unlink", "unlink"),
    ("vfs_rename", "rename"),
    ("vfs_link", "link"),
    ("vfs_symlink", "symlink"),
    ("vfs_mknod", "mknod"),
    ("vfs_create", "create"),
    ("notify_change", "setattr"),
    ("vfs_fallocate", "fallocate"),
    ("vfs_listxattr", "listxattr"),
    ("statfs_by_dentry", "statfs"),
    ("__lookup_slow", "lookup"),
    ("lookup_fast", "revalidate"),
    ("inode_permission", "permission"),
    ("lookup_open", "open"),
    ("filp_close", "flush"),
    ("filp_flush", "flush"),
    ("filemap_fault", "fault"),
    ("file_fdatawait_range", "fsync"),
];

/// How the names of the functions of special files begin.
const SPECIAL: [&str; 5] = ["pipe_", "anon_pipe_", "fifo_", "tty_", "chrdev_"];

/// The functions that take a directory's lock, in any kernel.
const LOCKERS: [&str; 17] = [
    "filename_create",
    "__filename_create",
    "do_unlinkat",
    "filename_unlinkat",
    "do_rmdir",
    "filename_rmdir",
    "lock_rename",
    "lock_two_directories",
    "__start_renaming",
    "path_openat",
    "do_last",
    "open_last_lookups",
    "lookup_slow",
    "walk_component",
    "iterate_dir",
    "start_dirop",
    "__start_dirop",
];

impl Stack {
    /// Parses lines such as `[<0>] ceph_mkdir+0x1a/0x80 [ceph]`.
    pub fn parse(text: &str) -> Self {
        let frame = |line: &str| {
            let mut words = line.split_whitespace().skip(1);
            let function = words.next()?.split(['+', '.']).next()?.to_owned();
            Some(StackFrame {
                function,
                module: words
                    .next()
                    .map(|it| it.trim_matches(['[', ']']).to_owned()),
            })
        };
        Self(text.lines().filter_map(frame).collect())
    }

    pub fn lines(&self) -> Vec<String> {
        let line = |frame: &StackFrame| match &frame.module {
            Some(module) => format!("{} [{module}]", frame.function),
            None => frame.function.clone(),
        };
        self.0.iter().map(line).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|frame| frame.function == name)
    }

    /// Whether the name of any of its functions holds `part`.
    pub fn has_part(&self, part: &str) -> bool {
        self.0.iter().any(|it| it.function.contains(part))
    }

    pub fn has_module(&self, name: &str) -> bool {
        self.0.iter().any(|it| it.module.as_deref() == Some(name))
    }

    /// What the thread waits for, where its functions tell.
    pub fn awaits(&self, clients: Clients) -> Option<Awaits> {
        clients
            .iter()
            .find_map(|it| (it.server_lists?.awaits_by_stack)(self))
    }

    /// Before Linux 5.16 a stack ends one frame after the innermost function that has a return
    /// probe. If that is a wait's, the stack does not show which call the wait is in.
    pub fn cut_at_wait(&self, clients: Clients) -> Option<StackCall> {
        let last = &self.0[self.0.len().saturating_sub(2)..];
        let is_last = |names: &[&str]| last.iter().any(|it| names.contains(&&*it.function));
        clients.iter().find_map(|client| {
            let waits = client
                .probes
                .functions
                .iter()
                .filter(|it| it.layer() == Layer::Wait);
            let slow_paths = client
                .probes
                .slow_paths
                .iter()
                .filter(|it| it.asks_a_server);
            let mut probed = (waits.map(|it| (it.names, it.op)))
                .chain(slow_paths.map(|it| (it.callees.names, it.op)));
            let (_, op) = probed.find(|(names, _)| is_last(names))?;
            Some(StackCall {
                client: Some(*client),
                layer: Layer::Wait,
                op: op.op(),
            })
        })
    }

    pub fn call(&self, clients: Clients) -> Option<StackCall> {
        let outermost_first = || self.0.iter().rev();
        let has = |name| self.has(name);
        let entry_point = outermost_first().find_map(|frame| {
            let mut functions = clients
                .iter()
                .flat_map(|client| client.probes.functions.iter().map(|it| (*client, it)));
            functions.find(|(_, it)| {
                it.layer() == Layer::Vfs && !it.shared && it.names.contains(&&*frame.function)
            })
        });
        if let Some((client, function)) = entry_point {
            let on_directory = function.directory_op.filter(|_| has("vfs_rmdir"));
            return Some(StackCall {
                client: Some(client),
                layer: Layer::Vfs,
                op: on_directory.unwrap_or(function.op).op(),
            });
        }
        if let Some(wait) = self.cut_at_wait(clients) {
            return Some(wait);
        }
        // A FIFO or terminal may lie on a traced file system, but it waits for another program.
        let is_special =
            |frame: &StackFrame| SPECIAL.iter().any(|it| frame.function.starts_with(it));
        if self.0.iter().any(is_special) {
            return None;
        }
        let wait = |op| StackCall {
            client: None,
            layer: Layer::Wait,
            op: Op::new(op),
        };
        if has("d_alloc_parallel") {
            return Some(wait("pending_lookup"));
        }
        // The kernel omits the lock's own functions from a stack, as it does the scheduler's. A
        // return probe on one of them shows as a trampoline.
        let of_lock = |name: &&str| {
            name.starts_with("rwsem_down_")
                || name.starts_with("down_")
                || name.contains("trampoline")
        };
        let mut functions = self.0.iter().map(|frame| &*frame.function);
        let sleeps_in = functions.find(|name| !of_lock(name));
        // Before Linux 5.16 a stack ends at that trampoline, which is shown under the name of
        // whatever lies before it. Then only the call's path can tell.
        let is_in_lock = self.0.first().is_some_and(|it| of_lock(&&*it.function));
        let is_cut = is_in_lock && functions.next().is_none();
        if is_cut || sleeps_in.is_some_and(|name| LOCKERS.contains(&name)) {
            return Some(wait("dir_lock"));
        }
        let (_, op) = outermost_first()
            .find_map(|frame| CALLERS.iter().find(|(name, _)| *name == frame.function))?;
        let by_module = |frame: &StackFrame| {
            let has_module = |it: &&ClientRef| frame.module.as_deref() == Some(it.probes.module);
            // A module that serves many subtypes does not tell which.
            clients
                .iter()
                .filter(|it| it.daemon_requests.is_none())
                .find(has_module)
        };
        let by_wait = || {
            clients
                .iter()
                .find(|it| it.waits_in.iter().any(|name| has(name)))
        };
        Some(StackCall {
            client: self.0.iter().find_map(by_module).or_else(by_wait).copied(),
            layer: Layer::Vfs,
            op: Op::new(op),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::tracing::clients;
    use crate::trace::blocked::servers::ServerKind;

    fn stack(frames: &str) -> Stack {
        let text: String = frames
            .split(',')
            .map(|it| format!("[<0>] {}\n", it.replace(" [", "+0x1/0x8 [")))
            .collect();
        Stack::parse(&text)
    }

    #[test]
    fn a_read_waits_for_the_server_that_its_stack_shows() {
        let (metadata, data) = (ServerKind::Metadata, ServerKind::Data);
        for (frames, expected) in [
            (
                "folio_wait_bit_common,ceph_read_iter [ceph]",
                Some(Awaits::Only(data)),
            ),
            (
                "ceph_get_caps [ceph],ceph_read_iter [ceph]",
                Some(Awaits::Only(metadata)),
            ),
            (
                "ldlm_completion_ast [ptlrpc],ll_file_read_iter [lustre]",
                Some(Awaits::NoServer),
            ),
            ("folio_wait_bit_common,ll_file_read_iter [lustre]", None),
        ] {
            assert_eq!(stack(frames).awaits(clients()), expected, "{frames}");
        }
    }

    fn call(frames: &str) -> String {
        let found = stack(frames).call(clients());
        found.map_or("none".to_owned(), |it| {
            format!("{:?} {} {}", it.client, it.layer, it.op)
        })
    }

    #[test]
    fn the_outermost_entry_point_is_the_operation() {
        for (frames, expected) in [
            (
                "ceph_mdsc_do_request [ceph],ceph_unlink [ceph],vfs_rmdir",
                "Some(ceph) vfs rmdir",
            ),
            (
                "ll_file_open [lustre],ll_fsync.cold [lustre],do_fsync",
                "Some(lustre) vfs fsync",
            ),
            (
                "__ceph_getxattr [ceph],__vfs_getxattr",
                "Some(ceph) vfs getxattr",
            ),
            (
                "rwsem_down_write_slowpath,down_write,filename_create",
                "None wait dir_lock",
            ),
            (
                "folio_wait_bit_common,filemap_read,vfs_read",
                "None vfs read",
            ),
            (
                "ptlrpc_set_wait [ptlrpc],do_mkdir [lustre],vfs_mkdir",
                "Some(lustre) vfs mkdir",
            ),
            ("filename_create,do_mkdirat", "None wait dir_lock"),
            (
                "ceph_mdsc_wait_request [ceph],ceph_mdsc_do_request [ceph],elfcorehdr_read",
                "Some(ceph) wait revalidate",
            ),
            (
                "nfs_file_direct_read [nfs],kretprobe_trampoline",
                "Some(nfs) vfs read",
            ),
            (
                "ldlm_completion_ast [ptlrpc],kretprobe_trampoline",
                "Some(lustre) wait lock",
            ),
            (
                "rpc_execute [sunrpc],nfs4_run_state_manager [nfsv4],kthread,ret_from_fork",
                "none",
            ),
            ("bpf_trampoline_7,filename_create", "None wait dir_lock"),
            (
                "bpf_trampoline_7,__filename_create,do_mkdirat",
                "None wait dir_lock",
            ),
            (
                "rwsem_down_write_slowpath,do_last,path_openat",
                "None wait dir_lock",
            ),
            ("lock_two_directories,do_renameat2", "None wait dir_lock"),
            (
                "rwsem_down_write_slowpath,elfcorehdr_read",
                "None wait dir_lock",
            ),
            (
                "d_alloc_parallel,__lookup_slow,walk_component",
                "None wait pending_lookup",
            ),
            (
                "d_alloc_parallel,lookup_open,path_openat",
                "None wait pending_lookup",
            ),
            (
                "wait_for_partner,fifo_open,do_dentry_open,path_openat",
                "none",
            ),
            ("pipe_read,vfs_read", "none"),
            ("anon_pipe_write,fifo_pipe_write,vfs_write", "none"),
            (
                "rwsem_down_write_slowpath,vm_mmap_pgoff,do_syscall_64",
                "none",
            ),
            ("fuse_dev_do_read,fuse_dev_read,do_readv", "none"),
        ] {
            assert_eq!(call(frames), expected, "{frames}");
        }
    }
}
