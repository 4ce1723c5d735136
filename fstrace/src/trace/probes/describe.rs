//! Takes an entry of a table of probes, and gives the [`ProgramSpec`] for it. What a probe must
//! read is worked out from the VFS method's prototype in BTF, so that tables need not say.

use anyhow::{Context, Result};
use fstrace_common::count::layer;
use fstrace_common::discovery::reveals;
use fstrace_common::identity::mount::ALL_KINDS;
use fstrace_common::probe::{
    EAGAIN, ECHILD, ENODATA, ENOENT, Probe, Route, ending, file_use, mount_by, variant,
};

use super::table::{
    ATOMIC_OPEN, Function, KernelSlowPath, Role, SlowPathSubject, XATTR_SET, route,
};
use crate::kernel::{Btf, ProgramSpec, Prototype, Shape, Words, alias_link};
use crate::model::{Direction, OpRole, Operation};
use crate::trace::client::ClientRef;
use crate::trace::operation::OpCode;

/// What a call is about.
#[derive(Clone, Copy)]
enum CallObject {
    File,
    Dentry,
    Inode,
}

/// The arguments that lead to a call's object, in the order in which they are preferred. A dentry
/// comes before a file, as an atomic open's file has no inode yet.
const SUBJECTS: [(&str, &[&str], CallObject); 8] = [
    ("kiocb", &["kiocb.ki_filp"], CallObject::File),
    ("dentry", &[], CallObject::Dentry),
    ("file", &[], CallObject::File),
    ("path", &["path.dentry"], CallObject::Dentry),
    (
        "vm_fault",
        &["vm_fault.vma", "vm_area_struct.vm_file"],
        CallObject::File,
    ),
    ("vm_area_desc", &["vm_area_desc.file"], CallObject::File),
    ("inode", &[], CallObject::Inode),
    ("address_space", &["address_space.host"], CallObject::Inode),
];

/// `client` is `None` for a function that waits on behalf of every file system.
pub fn describe(function: &Function, client: Option<ClientRef>, btf: &Btf) -> Result<ProgramSpec> {
    let mut plan = ProgramSpec::default();
    plan.probe.op = function.op.0;
    plan.probe.other_op = function.other_op().unwrap_or(function.op).0;
    plan.probe.mount_kind = client.map_or(0, |it| it.kind);
    plan.probe.mount_kinds = client.map_or(ALL_KINDS, |it| it.family);
    match function.role {
        Role::Method(method) => {
            plan.probe.layer = layer::VFS.into();
            plan.probe.mount = match client.filter(|_| !function.shared) {
                None => mount_by::KNOWN,
                Some(client) if client.daemon_requests.is_some() => mount_by::SUBTYPE,
                // One module's functions may serve several types.
                Some(client) if client.probes.is_discovered() => mount_by::TYPE,
                Some(_) => mount_by::SUPERBLOCK,
            };
            let prototype = btf.method(method)?;
            let object = find_object(&mut plan, &prototype, btf)?;
            plan.probe.file_use = file_use_of(function, object);
            tell_variants(&mut plan, function, &prototype, btf)?;
            read_result(&mut plan, function, &prototype, btf)?;
            if client.is_some_and(|it| it.probes.is_discovered()) {
                reveal_tables(&mut plan, function, &prototype, btf)?;
            }
        }
        Role::Wait => {
            plan.probe.layer = layer::WAIT.into();
            plan.probe.mount = mount_by::ENCLOSING;
            plan.probe.ending = ending::NOTHING;
        }
        Role::Semaphore => find_directory(&mut plan, btf)?,
    }
    Ok(plan)
}

/// `client` is `None` for a slow path of every file system.
pub fn describe_slow_path(
    path: &KernelSlowPath,
    client: Option<ClientRef>,
    btf: &Btf,
) -> Result<ProgramSpec> {
    let mut probe = Probe {
        op: path.op.0,
        mount_kinds: client.map_or(ALL_KINDS, |it| it.family),
        layer: layer::WAIT.into(),
        mount: mount_by::KNOWN,
        ending: ending::NOTHING,
        has_path: 1,
        outermost: 1,
        ..Probe::default()
    };
    let mut words = Words::default();
    match path.subject {
        SlowPathSubject::Walk => {
            let to_directory = ["task_struct.nameidata", "nameidata.path.dentry"];
            probe.of_task = 1;
            probe.object = route(btf, &to_directory, None)?;
            probe.superblock = route(btf, &["dentry.d_sb"], None)?;
        }
        SlowPathSubject::Page => {
            words.subject = Some(0);
            probe.object = route(btf, &["page.mapping", "address_space.host"], None)?;
            probe.superblock = route(btf, &["inode.i_sb"], None)?;
            probe.dentry = first_alias(btf)?;
        }
    }
    Ok(ProgramSpec { probe, words })
}

fn argument(prototype: &Prototype, to: &str) -> Option<usize> {
    prototype
        .arguments
        .iter()
        .position(|it| matches!(it, Shape::Pointer(name) if name == to))
}

/// From an inode to the first of its dentries.
fn first_alias(btf: &Btf) -> Result<Route> {
    Ok(Route {
        bias: -(alias_link(btf)? as i64),
        ..route(btf, &["inode.i_dentry"], None)?
    })
}

fn find_object(plan: &mut ProgramSpec, prototype: &Prototype, btf: &Btf) -> Result<CallObject> {
    let (index, hops, object) = SUBJECTS
        .iter()
        .find_map(|(name, hops, object)| Some((argument(prototype, name)?, hops, object)))
        .context("none of its arguments leads to a superblock")?;
    plan.words.subject = Some(index);
    plan.probe.object = route(btf, hops, None)?;
    plan.probe.has_path = 1;
    plan.probe.dentry = match object {
        CallObject::File => route(btf, &["file.f_path.dentry"], None)?,
        CallObject::Dentry => Route::default(),
        CallObject::Inode => first_alias(btf)?,
    };
    // An inode is the shortest way to the superblock, and is there even when the dentry is null.
    plan.words.anchor = argument(prototype, "inode");
    plan.probe.anchored = plan.words.anchor.is_some().into();
    let hops: &[&str] = match object {
        CallObject::File if plan.words.anchor.is_none() => &["file.f_inode", "inode.i_sb"],
        CallObject::Dentry if plan.words.anchor.is_none() => &["dentry.d_sb"],
        _ => &["inode.i_sb"],
    };
    plan.probe.superblock = route(btf, hops, None)?;
    Ok(*object)
}

fn file_use_of(function: &Function, object: CallObject) -> u16 {
    let op = function.op.op();
    let role = Operation::named(op.as_str()).map(|known| known.role);
    match (op.as_str(), role, object) {
        (_, Some(OpRole::Transfer(Direction::Read)), _) => file_use::READ,
        (_, Some(OpRole::Transfer(Direction::Write)), _) => file_use::WRITE,
        ("open" | "close", _, CallObject::File) => file_use::OPEN_OR_CLOSE,
        ("lookup" | "unlink" | "rmdir", ..) | (_, Some(OpRole::Creation), _) => file_use::NAME,
        _ => file_use::OTHER,
    }
}

fn tell_variants(
    plan: &mut ProgramSpec,
    function: &Function,
    prototype: &Prototype,
    btf: &Btf,
) -> Result<()> {
    if function.role == Role::Method(XATTR_SET) {
        // The name and then the value follow the inode.
        plan.words.first = plan.words.anchor.map(|inode| inode + 2);
        plan.probe.variant = variant::IF_NULL;
    } else if function.directory_op.is_some() {
        let dentry = argument(prototype, "dentry");
        let hops: &[&str] = if dentry.is_some() {
            &["dentry.d_inode"]
        } else {
            &[]
        };
        plan.words.first = dentry.or(plan.words.anchor);
        plan.probe.mode = route(btf, hops, Some("inode.i_mode"))?;
        plan.probe.variant = variant::IF_DIRECTORY;
    }
    Ok(())
}

fn read_result(
    plan: &mut ProgramSpec,
    function: &Function,
    prototype: &Prototype,
    btf: &Btf,
) -> Result<()> {
    let probe = &mut plan.probe;
    probe.narrow = matches!(prototype.result, Shape::Integer { bytes: ..8 }).into();
    match function.op.op().as_str() {
        "read" | "write" | "copy_range" => {
            // io_uring first tries without waiting, and then tries again.
            probe.retry_errno = EAGAIN;
            plan.words.first = argument(prototype, "iov_iter");
            probe.ending = plan
                .words
                .first
                .map_or(ending::BYTES, |_| ending::ITER_BYTES);
            let head = ["kiocb.ki_filp", "kiocb.ki_pos", "kiocb.ki_complete"];
            let is_usual = head.map(|member| btf.offset(member).ok()) == [0, 8, 16].map(Some);
            probe.usual_kiocb = (plan.words.first.is_some() && is_usual).into();
        }
        "fault" | "mkwrite" => probe.ending = ending::FAULT,
        "lookup" => (probe.ending, probe.missing_errno) = (ending::LOOKUP, ENOENT),
        "getxattr" => probe.missing_errno = ENODATA,
        "permission" | "revalidate" | "readlink" => probe.retry_errno = ECHILD,
        _ if function.role == Role::Method(ATOMIC_OPEN) => read_atomic_open(plan, prototype, btf)?,
        _ => {}
    }
    Ok(())
}

fn read_atomic_open(plan: &mut ProgramSpec, prototype: &Prototype, btf: &Btf) -> Result<()> {
    let probe = &mut plan.probe;
    (probe.ending, probe.missing_errno) = (ending::ATOMIC_OPEN, ENOENT);
    probe.lookup_op = const { OpCode::named("lookup") }.0;
    plan.words.first = argument(prototype, "file");
    // RHEL 8 tells whether the file was created or opened in a last argument, and later kernels in
    // the file's mode.
    plan.words.second = argument(prototype, "");
    if plan.words.second.is_some() {
        (probe.created_flag, probe.opened_flag) = (1, 2);
    } else {
        plan.words.second = plan.words.first;
        probe.flags_offset = btf.offset_of_value("file.f_mode", 4)?.try_into()?;
        (probe.created_flag, probe.opened_flag) = (1 << 20, 1 << 19);
    }
    Ok(())
}

/// Has the probe note the tables of the inode or mapping that a call brings into being.
fn reveal_tables(
    plan: &mut ProgramSpec,
    function: &Function,
    prototype: &Prototype,
    btf: &Btf,
) -> Result<()> {
    let op = function.op.op();
    if matches!(op.as_str(), "lookup" | "create" | "mkdir" | "symlink")
        || function.role == Role::Method(ATOMIC_OPEN)
    {
        plan.probe.reveals = reveals::INODE;
    }
    for mapping in ["vm_area_struct", "vm_area_desc"] {
        if let Some(index) = argument(prototype, mapping) {
            plan.words.first = Some(index);
            plan.probe.mode = route(btf, &[], Some(&format!("{mapping}.vm_ops")))?;
            plan.probe.reveals = reveals::MAPPING;
        }
    }
    Ok(())
}

/// Assumes that the semaphore is an inode's. If it is not, no traced superblock will be found.
fn find_directory(plan: &mut ProgramSpec, btf: &Btf) -> Result<()> {
    let semaphore = btf.offset("inode.i_rwsem")? as i64;
    let from_semaphore = |mut route: Route| {
        *if route.hops == 0 {
            &mut route.bias
        } else {
            &mut route.offsets[0]
        } -= semaphore;
        route
    };
    plan.words = Words {
        subject: Some(0),
        anchor: Some(0),
        first: Some(0),
        second: None,
    };
    plan.probe = Probe {
        superblock: from_semaphore(route(btf, &["inode.i_sb"], None)?),
        mode: from_semaphore(route(btf, &[], Some("inode.i_mode"))?),
        dentry: from_semaphore(first_alias(btf)?),
        layer: layer::WAIT.into(),
        mount: mount_by::KNOWN,
        variant: variant::ONLY_DIRECTORY,
        ending: ending::NOTHING,
        anchored: 1,
        has_path: 1,
        ..plan.probe
    };
    Ok(())
}
