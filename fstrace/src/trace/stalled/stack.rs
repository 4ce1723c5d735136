//! Tells from a thread's kernel stack whether it is within a file operation.

use crate::model::{FileSystem, Layer, Op};
use crate::trace::outstanding::ServerKind;
use crate::trace::probes::TABLES;
use crate::trace::silence::Awaits;

/// A thread's kernel stack, the innermost function first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stack(Vec<Frame>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Frame {
    function: String,
    module: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Whereabouts {
    /// Nothing where only generic code is on the stack, and the file must tell.
    pub fs: Option<FileSystem>,
    pub layer: Layer,
    pub op: Op,
}

/// The kernel's callers of the entry points that end in a tail call, and so leave no frame.
const CALLERS: [(&str, &str); 27] = [
    ("vfs_read", "read"),
    ("vfs_write", "write"),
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
    ("filemap_fault", "fault"),
    ("file_fdatawait_range", "fsync"),
];

/// How the names of the functions of special files begin.
const SPECIAL: [&str; 5] = ["pipe_", "anon_pipe_", "fifo_", "tty_", "chrdev_"];

/// Those that take a directory's lock.
const LOCKERS: [&str; 10] = [
    "filename_create",
    "do_unlinkat",
    "do_rmdir",
    "lock_rename",
    "path_openat",
    "open_last_lookups",
    "lookup_slow",
    "walk_component",
    "iterate_dir",
    "start_dirop",
];

impl Stack {
    /// From lines such as `[<0>] ceph_mkdir+0x1a/0x80 [ceph]`.
    pub fn parse(text: &str) -> Self {
        let frame = |line: &str| {
            let mut words = line.split_whitespace().skip(1);
            let function = words.next()?.split(['+', '.']).next()?.to_owned();
            Some(Frame {
                function,
                module: words
                    .next()
                    .map(|it| it.trim_matches(['[', ']']).to_owned()),
            })
        };
        Self(text.lines().filter_map(frame).collect())
    }

    pub fn lines(&self) -> Vec<String> {
        let line = |frame: &Frame| match &frame.module {
            Some(module) => format!("{} [{module}]", frame.function),
            None => frame.function.clone(),
        };
        self.0.iter().map(line).collect()
    }

    fn has(&self, name: &str) -> bool {
        self.0.iter().any(|frame| frame.function == name)
    }

    /// The kind of Ceph server that has a request of this very thread.
    pub fn own_request(&self) -> Option<ServerKind> {
        if self.has("ceph_mdsc_wait_request") || self.has("ceph_mdsc_do_request") {
            return Some(ServerKind::Metadata);
        }
        let to_osd = ["ceph_osdc_wait_request", "wait_request_timeout"];
        (to_osd.iter().any(|name| self.has(name))).then_some(ServerKind::Data)
    }

    /// What the thread waits for, where its functions tell.
    pub fn awaits(&self) -> Option<Awaits> {
        let in_module = |name| self.0.iter().any(|it| it.module.as_deref() == Some(name));
        let has_part = |part| self.0.iter().any(|it| it.function.contains(part));
        let for_page = [
            "folio_wait_",
            "wait_on_page_",
            "__lock_page",
            "__folio_lock",
        ];
        if has_part("_completion_ast") {
            // Another client holds a Lustre lock.
            Some(Awaits::NoServer)
        } else if let Some(kind) = self.own_request() {
            Some(Awaits::Only(kind))
        } else if has_part("ceph_get_caps") || in_module("mdc") {
            Some(Awaits::Only(ServerKind::Metadata))
        } else {
            // Lustre may keep a file's data on its metadata server.
            let is_cephs = in_module("ceph") && for_page.into_iter().any(has_part);
            is_cephs.then_some(Awaits::Only(ServerKind::Data))
        }
    }

    pub fn whereabouts(&self) -> Option<Whereabouts> {
        let outermost_first = || self.0.iter().rev();
        let has = |name| self.has(name);
        let entry_point = outermost_first().find_map(|frame| {
            let mut functions = TABLES
                .iter()
                .flat_map(|table| table.functions.iter().map(|it| (table.fs, it)));
            functions.find(|(_, it)| {
                it.layer() == Layer::Vfs && !it.shared && it.names.contains(&&*frame.function)
            })
        });
        if let Some((fs, function)) = entry_point {
            let on_directory = function.directory_op.filter(|_| has("vfs_rmdir"));
            return Some(Whereabouts {
                fs: Some(fs),
                layer: Layer::Vfs,
                op: on_directory.unwrap_or(function.op).op(),
            });
        }
        // A FIFO or terminal may lie on a traced file system, but it waits for another program.
        let is_special = |frame: &Frame| SPECIAL.iter().any(|it| frame.function.starts_with(it));
        if self.0.iter().any(is_special) {
            return None;
        }
        let wait = |op| Whereabouts {
            fs: None,
            layer: Layer::Wait,
            op: Op::new(op),
        };
        if has("d_alloc_parallel") {
            return Some(wait("pending_lookup"));
        }
        // The kernel leaves the lock's own functions out, as it does all of the scheduler's.
        // A return probe on them leaves its trampoline.
        let of_lock = |name: &&str| {
            name.starts_with("rwsem_down_")
                || name.starts_with("down_")
                || name.contains("trampoline")
        };
        let mut functions = self.0.iter().map(|frame| &*frame.function);
        let sleeper = functions.find(|name| !of_lock(name));
        // Before Linux 5.16 a stack ends at that trampoline, which is shown under the name of
        // whatever lies before it. Then only the call's path can tell.
        let is_in_lock = self.0.first().is_some_and(|it| of_lock(&&*it.function));
        let is_cut = is_in_lock && functions.next().is_none();
        if is_cut || sleeper.is_some_and(|name| LOCKERS.contains(&name)) {
            return Some(wait("dir_lock"));
        }
        let (_, op) = outermost_first()
            .find_map(|frame| CALLERS.iter().find(|(name, _)| *name == frame.function))?;
        let module_of = |frame: &Frame| {
            TABLES
                .iter()
                .find(|it| !it.fuse && frame.module.as_deref() == Some(it.module))
        };
        let fs = self.0.iter().find_map(module_of).map(|table| table.fs);
        let fs = fs.or(has("request_wait_answer").then_some(crate::fs::gluster::GLUSTER));
        Some(Whereabouts {
            fs,
            layer: Layer::Vfs,
            op: Op::new(op),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
            assert_eq!(stack(frames).awaits(), expected, "{frames}");
        }
    }

    fn whereabouts(frames: &str) -> String {
        let found = stack(frames).whereabouts();
        found.map_or("none".to_owned(), |it| {
            format!("{:?} {} {}", it.fs, it.layer, it.op)
        })
    }

    #[test]
    fn the_outermost_entry_point_is_the_operation() {
        for (frames, expected) in [
            (
                "ceph_mdsc_do_request [ceph],ceph_unlink [ceph],vfs_rmdir",
                "Some(Ceph) vfs rmdir",
            ),
            (
                "ll_file_open [lustre],ll_fsync.cold [lustre],do_fsync",
                "Some(Lustre) vfs fsync",
            ),
            (
                "__ceph_getxattr [ceph],__vfs_getxattr",
                "Some(Ceph) vfs getxattr",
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
                "Some(Lustre) vfs mkdir",
            ),
            ("filename_create,do_mkdirat", "None wait dir_lock"),
            ("bpf_trampoline_7,filename_create", "None wait dir_lock"),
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
            assert_eq!(whereabouts(frames), expected, "{frames}");
        }
    }
}
