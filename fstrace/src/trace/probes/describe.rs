//! Works out from a VFS method's prototype what a probe must read, so that tables need not say.

use anyhow::{Context, Result};
use fstrace_common::count::layer;
use fstrace_common::probe::{
    EAGAIN, ECHILD, ENODATA, ENOENT, Probe, Route, ending, mount_by, variant,
};

use super::table::{ATOMIC_OPEN, Awaited, Function, Role, SlowPath, Table, XATTR_SET, route};
use crate::kernel::{Btf, Prototype, Shape, Words};
use crate::trace::mounts::fs_code;
use crate::trace::operation::OpCode;

/// A probe, but for what depends on its mechanism.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plan {
    pub probe: Probe,
    pub words: Words,
}

/// What a call is about.
#[derive(Clone, Copy)]
enum Object {
    File,
    Dentry,
    Inode,
}

/// The arguments that lead to a call's object, in the order in which they are preferred. A dentry
/// comes before a file, as an atomic open's file has no inode yet.
const SUBJECTS: [(&str, &[&str], Object); 8] = [
    ("kiocb", &["kiocb.ki_filp"], Object::File),
    ("dentry", &[], Object::Dentry),
    ("file", &[], Object::File),
    ("path", &["path.dentry"], Object::Dentry),
    (
        "vm_fault",
        &["vm_fault.vma", "vm_area_struct.vm_file"],
        Object::File,
    ),
    ("vm_area_desc", &["vm_area_desc.file"], Object::File),
    ("inode", &[], Object::Inode),
    ("address_space", &["address_space.host"], Object::Inode),
];

/// `table` is nothing for a function that waits on behalf of every file system.
pub fn describe(function: &Function, table: Option<&Table>, btf: &Btf) -> Result<Plan> {
    let mut plan = Plan::default();
    plan.probe.op = function.op.0;
    plan.probe.other_op = function.other_op().unwrap_or(function.op).0;
    plan.probe.fs = table.map_or(0, |table| fs_code(table.fs));
    match function.role {
        Role::Method(method) => {
            plan.probe.layer = layer::VFS.into();
            plan.probe.mount = match table {
                Some(table) if table.fuse && !function.shared => mount_by::SUBTYPE,
                Some(table) if !table.fuse => mount_by::SUPERBLOCK,
                _ => mount_by::KNOWN,
            };
            let prototype = btf.method(method)?;
            plan.find_object(&prototype, btf)?;
            plan.tell_variants(function, &prototype, btf)?;
            plan.read_result(function, &prototype, btf)?;
        }
        Role::Wait => {
            plan.probe.layer = layer::WAIT.into();
            plan.probe.mount = mount_by::ENCLOSING;
            plan.probe.ending = ending::NOTHING;
        }
        Role::Semaphore => plan.find_directory(btf)?,
    }
    Ok(plan)
}

/// `table` is nothing for a slow path of every file system.
pub fn describe_slow_path(path: &SlowPath, table: Option<&Table>, btf: &Btf) -> Result<Plan> {
    let mut probe = Probe {
        op: path.op.0,
        fs: table.map_or(0, |table| fs_code(table.fs)),
        layer: layer::WAIT.into(),
        mount: mount_by::KNOWN,
        ending: ending::NOTHING,
        has_path: 1,
        outermost: 1,
        ..Probe::default()
    };
    let mut words = Words::default();
    match path.subject {
        Awaited::Walk => {
            let to_directory = ["task_struct.nameidata", "nameidata.path.dentry"];
            probe.of_task = 1;
            probe.object = route(btf, &to_directory, None)?;
            probe.superblock = route(btf, &["dentry.d_sb"], None)?;
        }
        Awaited::Page => {
            words.subject = Some(0);
            probe.object = route(btf, &["page.mapping", "address_space.host"], None)?;
            probe.superblock = route(btf, &["inode.i_sb"], None)?;
            probe.dentry = first_alias(btf)?;
        }
    }
    Ok(Plan { probe, words })
}

fn argument(prototype: &Prototype, to: &str) -> Option<usize> {
    prototype
        .arguments
        .iter()
        .position(|it| matches!(it, Shape::Pointer(name) if name == to))
}

/// From an inode to the first of its dentries.
fn first_alias(btf: &Btf) -> Result<Route> {
    let alias = btf
        .offset("dentry.d_u.d_alias")
        .or_else(|_| btf.offset("dentry.d_alias"))?;
    Ok(Route {
        bias: -(alias as i64),
        ..route(btf, &["inode.i_dentry"], None)?
    })
}

impl Plan {
    fn find_object(&mut self, prototype: &Prototype, btf: &Btf) -> Result<()> {
        let (index, hops, object) = SUBJECTS
            .iter()
            .find_map(|(name, hops, object)| Some((argument(prototype, name)?, hops, object)))
            .context("none of its arguments leads to a superblock")?;
        self.words.subject = Some(index);
        self.probe.object = route(btf, hops, None)?;
        self.probe.has_path = 1;
        self.probe.dentry = match object {
            Object::File => route(btf, &["file.f_path.dentry"], None)?,
            Object::Dentry => Route::default(),
            Object::Inode => first_alias(btf)?,
        };
        // An inode is the shortest way, and is there when a dentry is null.
        self.words.anchor = argument(prototype, "inode");
        self.probe.anchored = self.words.anchor.is_some().into();
        let hops: &[&str] = match object {
            Object::File if self.words.anchor.is_none() => &["file.f_inode", "inode.i_sb"],
            Object::Dentry if self.words.anchor.is_none() => &["dentry.d_sb"],
            _ => &["inode.i_sb"],
        };
        self.probe.superblock = route(btf, hops, None)?;
        Ok(())
    }

    fn tell_variants(
        &mut self,
        function: &Function,
        prototype: &Prototype,
        btf: &Btf,
    ) -> Result<()> {
        if function.role == Role::Method(XATTR_SET) {
            // The name and then the value follow the inode.
            self.words.first = self.words.anchor.map(|inode| inode + 2);
            self.probe.variant = variant::IF_NULL;
        } else if function.directory_op.is_some() {
            let dentry = argument(prototype, "dentry");
            let hops: &[&str] = if dentry.is_some() {
                &["dentry.d_inode"]
            } else {
                &[]
            };
            self.words.first = dentry.or(self.words.anchor);
            self.probe.mode = route(btf, hops, Some("inode.i_mode"))?;
            self.probe.variant = variant::IF_DIRECTORY;
        }
        Ok(())
    }

    fn read_result(&mut self, function: &Function, prototype: &Prototype, btf: &Btf) -> Result<()> {
        let probe = &mut self.probe;
        probe.narrow = matches!(prototype.result, Shape::Integer { bytes: ..8 }).into();
        match function.op.op().as_str() {
            "read" | "write" | "copy_range" => {
                // io_uring first tries without waiting, and then tries again.
                probe.retry_errno = EAGAIN;
                self.words.first = argument(prototype, "iov_iter");
                probe.ending = self
                    .words
                    .first
                    .map_or(ending::BYTES, |_| ending::ITER_BYTES);
                let head =
                    ["kiocb.ki_filp", "kiocb.ki_complete"].map(|member| btf.offset(member).ok());
                probe.usual_kiocb =
                    (self.words.first.is_some() && head == [Some(0), Some(16)]).into();
            }
            "fault" | "mkwrite" => probe.ending = ending::FAULT,
            "lookup" => (probe.ending, probe.missing_errno) = (ending::LOOKUP, ENOENT),
            "getxattr" => probe.missing_errno = ENODATA,
            "permission" | "revalidate" | "readlink" => probe.retry_errno = ECHILD,
            _ if function.role == Role::Method(ATOMIC_OPEN) => {
                self.read_atomic_open(prototype, btf)?
            }
            _ => {}
        }
        Ok(())
    }

    fn read_atomic_open(&mut self, prototype: &Prototype, btf: &Btf) -> Result<()> {
        let probe = &mut self.probe;
        (probe.ending, probe.missing_errno) = (ending::ATOMIC_OPEN, ENOENT);
        probe.lookup_op = const { OpCode::named("lookup") }.0;
        self.words.first = argument(prototype, "file");
        // RHEL 8 tells what was done in a last argument, and later kernels in the file's mode.
        self.words.second = argument(prototype, "");
        if self.words.second.is_some() {
            (probe.created_flag, probe.opened_flag) = (1, 2);
        } else {
            self.words.second = self.words.first;
            probe.flags_offset = btf.offset("file.f_mode")?.try_into()?;
            (probe.created_flag, probe.opened_flag) = (1 << 20, 1 << 19);
        }
        Ok(())
    }

    /// Takes the semaphore for an inode's. If it is not, no traced superblock will be found.
    fn find_directory(&mut self, btf: &Btf) -> Result<()> {
        let semaphore = btf.offset("inode.i_rwsem")? as i64;
        let from_semaphore = |mut route: Route| {
            *if route.hops == 0 {
                &mut route.bias
            } else {
                &mut route.offsets[0]
            } -= semaphore;
            route
        };
        self.words = Words {
            subject: Some(0),
            anchor: Some(0),
            first: Some(0),
            second: None,
        };
        self.probe = Probe {
            superblock: from_semaphore(route(btf, &["inode.i_sb"], None)?),
            mode: from_semaphore(route(btf, &[], Some("inode.i_mode"))?),
            dentry: from_semaphore(first_alias(btf)?),
            layer: layer::WAIT.into(),
            mount: mount_by::KNOWN,
            variant: variant::ONLY_DIRECTORY,
            ending: ending::NOTHING,
            anchored: 1,
            has_path: 1,
            ..self.probe
        };
        Ok(())
    }
}
