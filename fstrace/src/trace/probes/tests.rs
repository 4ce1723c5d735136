//! The tables against saved symbols, and against the prototypes of kernels that tests cannot boot.

use anyhow::Result;
use fstrace_common::probe::{ending, variant};

use super::describe::describe;
use super::kallsyms::wanted_symbols;
use super::table::{DIRECTORY_LOCK, Function, Role};
use crate::fs::gluster::GLUSTER;
use crate::fs::lustre::LUSTRE;
use crate::fs::tracing::{client, clients};
use crate::kernel::{Btf, BtfBuilder, KernelFunction, Pool, ProgramSpec, Symbols};
use crate::trace::client::ClientRef;

fn functions() -> impl Iterator<Item = (ClientRef, &'static Function)> {
    let of = |client: &'static ClientRef| client.probes.functions.iter().map(|it| (*client, it));
    clients().iter().flat_map(of)
}

fn function(name: &str) -> (ClientRef, &'static Function) {
    functions()
        .find(|(_, function)| function.names.contains(&name))
        .unwrap()
}

fn site<'a>(symbols: &'a Symbols, name: &str) -> Result<Option<KernelFunction<'a>>> {
    let (client, function) = function(name);
    symbols.find(
        function.names,
        function.module.unwrap_or(client.probes.module),
    )
}

#[test]
fn no_table_has_more_return_probes_than_the_budget_reckons_with() {
    for client in clients() {
        let functions = client.probes.functions.iter().chain(&DIRECTORY_LOCK);
        let count = functions.filter(|it| !it.is_hot()).count() as u64;
        assert!(count <= Pool::MOST_PER_FILE_SYSTEM, "{client:?}: {count}");
    }
}

#[test]
fn a_missing_or_cloned_function_costs_only_itself() {
    let kallsyms = include_str!("../../../../fixtures/trace/missing-symbols.kallsyms");
    let symbols = Symbols::parse(kallsyms.as_bytes(), &wanted_symbols(clients())).unwrap();
    for name in ["ll_file_open", "ll_file_read_iter"] {
        let found = site(&symbols, name).unwrap().unwrap();
        assert_eq!((found.name, found.module), (name, Some("lustre")));
    }
    let clone = site(&symbols, "ll_xattr_get_common")
        .unwrap_err()
        .to_string();
    assert!(clone.contains("ll_xattr_get_common.isra.4"), "{clone}");
    for name in [
        "ll_getattr",
        "ll_file_write_iter",
        "ll_fsync",
        "ceph_read_iter",
    ] {
        assert_eq!(site(&symbols, name).unwrap(), None, "{name}");
    }
    let built_in = site(&symbols, "fuse_file_read_iter").unwrap().unwrap();
    assert_eq!(
        (built_in.name, built_in.module),
        ("fuse_file_read_iter", None)
    );
}

#[test]
fn a_namesake_in_another_module_or_a_cold_part_is_not_the_function() {
    let kallsyms = "1 t ceph_open\t[other]\n2 t ceph_fsync.cold\t[ceph]\n3 d ceph_link\t[ceph]";
    let symbols = Symbols::parse(kallsyms.as_bytes(), &wanted_symbols(clients())).unwrap();
    for name in ["ceph_open", "ceph_fsync", "ceph_link"] {
        assert_eq!(site(&symbols, name).unwrap(), None, "{name}");
    }
}

#[test]
fn an_address_is_that_in_the_right_module_unless_it_is_hidden() {
    let kallsyms = "a1 t ceph_open\t[other]\na2 t ceph_open\t[ceph]\n00 t ceph_link\t[ceph]";
    let symbols = Symbols::parse(kallsyms.as_bytes(), &wanted_symbols(clients())).unwrap();
    let address = |name| site(&symbols, name).unwrap().unwrap().address;
    assert_eq!(address("ceph_open"), Some(0xa2));
    assert_eq!(address("ceph_link"), None);
    assert_eq!(symbols.find(&["ceph_open"], "").unwrap(), None);
}

#[test]
fn the_kernels_splice_is_probed_only_where_fuse_has_no_way_of_its_own() {
    let (_, splice) = function("filemap_splice_read");
    let is_replaced = |other: &str| {
        let kallsyms = format!("1 T filemap_splice_read\n{other}");
        let symbols = Symbols::parse(kallsyms.as_bytes(), &wanted_symbols(clients())).unwrap();
        splice.is_replaced(&symbols, "fuse")
    };
    assert!(is_replaced("2 T generic_file_splice_read"));
    assert!(is_replaced("2 t fuse_splice_read\t[fuse]"));
    assert!(!is_replaced("") && !splice.is_hot());
}

#[test]
fn a_real_lustre_has_every_function_of_the_table() {
    let kallsyms = include_str!("../../../../fixtures/trace/lustre-2.17.kallsyms");
    let symbols = Symbols::parse(kallsyms.as_bytes(), &wanted_symbols(clients())).unwrap();
    for function in client(LUSTRE).probes.functions {
        assert!(
            site(&symbols, function.names[0]).unwrap().is_some(),
            "{function:?}"
        );
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kernel {
    /// No idmap argument, and an atomic open that tells through an `int *`.
    Rhel8,
    Linux6_1,
    /// A revalidate that is given the parent, and a mkdir that returns a dentry.
    Linux6_15,
}

/// Each method as its result, then its arguments. `@` stands for the idmap, where there is one.
fn methods(kernel: Kernel) -> Vec<(&'static str, &'static str)> {
    let rhel8 = kernel == Kernel::Rhel8;
    let newest = kernel == Kernel::Linux6_15;
    vec![
        ("file_operations.read_iter", "long kiocb iov_iter"),
        ("file_operations.write_iter", "long kiocb iov_iter"),
        (
            "file_operations.splice_read",
            "long file void pipe_inode_info long int",
        ),
        ("file_operations.open", "int inode file"),
        ("file_operations.release", "int inode file"),
        ("file_operations.flush", "int file void"),
        ("file_operations.fsync", "int file long long int"),
        ("file_operations.iterate_shared", "int file dir_context"),
        ("file_operations.lock", "int file int file_lock"),
        ("file_operations.flock", "int file int file_lock"),
        ("file_operations.llseek", "long file long int"),
        ("file_operations.mmap", "int file vm_area_struct"),
        ("file_operations.mmap_prepare", "int vm_area_desc"),
        ("file_operations.fallocate", "long file int long long"),
        ("file_operations.unlocked_ioctl", "long file int long"),
        (
            "file_operations.copy_file_range",
            "long file long file long long int",
        ),
        (
            "inode_operations.atomic_open",
            if rhel8 {
                "int inode dentry file int int void"
            } else {
                "int inode dentry file int int"
            },
        ),
        ("inode_operations.create", "int @ inode dentry int int"),
        ("inode_operations.lookup", "dentry inode dentry int"),
        ("inode_operations.getattr", "int @ path kstat int int"),
        ("inode_operations.setattr", "int @ dentry iattr"),
        ("inode_operations.permission", "int @ inode int"),
        (
            "inode_operations.mkdir",
            if newest {
                "dentry @ inode dentry int"
            } else {
                "int @ inode dentry int"
            },
        ),
        ("inode_operations.rmdir", "int inode dentry"),
        ("inode_operations.unlink", "int inode dentry"),
        (
            "inode_operations.rename",
            "int @ inode dentry inode dentry int",
        ),
        ("inode_operations.link", "int dentry inode dentry"),
        ("inode_operations.symlink", "int @ inode dentry void"),
        (
            "inode_operations.get_link",
            "void dentry inode delayed_call",
        ),
        ("inode_operations.mknod", "int @ inode dentry int int"),
        ("inode_operations.listxattr", "long dentry void long"),
        (
            "xattr_handler.get",
            "int xattr_handler dentry inode void void long",
        ),
        (
            "xattr_handler.set",
            "int xattr_handler @ dentry inode void void long int",
        ),
        ("super_operations.statfs", "int dentry kstatfs"),
        ("vm_operations_struct.fault", "int vm_fault"),
        ("vm_operations_struct.page_mkwrite", "int vm_fault"),
        (
            "address_space_operations.writepages",
            "int address_space writeback_control",
        ),
        (
            "dentry_operations.d_revalidate",
            if newest {
                "int inode qstr dentry int"
            } else {
                "int dentry int"
            },
        ),
    ]
}

fn btf(kernel: Kernel) -> Btf {
    let mut types = BtfBuilder::default();
    let (int, long) = (types.integer(4), types.integer(8));
    for (owner, group) in &methods(kernel)
        .chunk_by(|a, b| a.0.split('.').next() == b.0.split('.').next())
        .map(|it| (it[0].0, it))
        .collect::<Vec<_>>()
    {
        let mut members = Vec::new();
        for (method, signature) in *group {
            let words = signature
                .split(' ')
                .filter(|word| *word != "@" || kernel != Kernel::Rhel8);
            let ids: Vec<_> = words
                .map(|word| match word {
                    "int" => int,
                    "long" => long,
                    "void" => types.pointer(0),
                    name => {
                        let target = types.forward(name);
                        types.pointer(target)
                    }
                })
                .collect();
            let prototype = types.prototype(ids[0], &ids[1..]);
            members.push((method.split_once('.').unwrap().1, types.pointer(prototype)));
        }
        types.structure(owner.split_once('.').unwrap().0, &members);
    }
    let path = types.structure("path", &[("mnt", long), ("dentry", long)]);
    types.structure(
        "file",
        &[("f_inode", long), ("f_mode", int), ("f_path", path)],
    );
    for (name, members) in [
        ("kiocb", "ki_filp"),
        ("inode", "i_mode i_sb i_rwsem i_dentry"),
        ("dentry", "d_inode d_alias d_sb"),
        ("vm_fault", "vma"),
        ("vm_area_struct", "vm_file"),
        ("vm_area_desc", "file"),
        ("address_space", "host"),
    ] {
        types.structure(
            name,
            &members
                .split(' ')
                .map(|member| (member, long))
                .collect::<Vec<_>>(),
        );
    }
    Btf::parse(&types.finish(), None).unwrap()
}

fn plan(kernel: Kernel, name: &str) -> ProgramSpec {
    let (client, function) = function(name);
    describe(function, Some(client), &btf(kernel)).unwrap()
}

#[test]
fn every_function_can_be_described_on_every_kernel() {
    for kernel in [Kernel::Rhel8, Kernel::Linux6_1, Kernel::Linux6_15] {
        let btf = btf(kernel);
        for (client, function) in functions() {
            let plan = describe(function, Some(client), &btf).unwrap();
            let finds_superblock = plan.words.subject.is_some() && plan.probe.superblock.hops > 0;
            assert_eq!(
                finds_superblock,
                function.role != Role::Wait,
                "{kernel:?} {function:?}"
            );
        }
    }
}

#[test]
fn arguments_move_with_the_kernel() {
    // The argument that gives the path, and the inode that gives the superblock.
    for (name, rhel8, linux6_1, linux6_15) in [
        ("ll_mkdir", (1, Some(0)), (2, Some(1)), (2, Some(1))),
        ("ll_unlink", (1, Some(0)), (1, Some(0)), (1, Some(0))),
        ("ll_link", (0, Some(1)), (0, Some(1)), (0, Some(1))),
        ("ll_getattr", (0, None), (1, None), (1, None)),
        ("ll_setattr", (0, None), (1, None), (1, None)),
        (
            "ll_xattr_get_common",
            (1, Some(2)),
            (1, Some(2)),
            (1, Some(2)),
        ),
        (
            "ll_xattr_set_common",
            (1, Some(2)),
            (2, Some(3)),
            (2, Some(3)),
        ),
        ("ll_revalidate_nd", (0, None), (0, None), (2, Some(0))),
        ("ll_file_read_iter", (0, None), (0, None), (0, None)),
    ] {
        for (kernel, expected) in [
            (Kernel::Rhel8, rhel8),
            (Kernel::Linux6_1, linux6_1),
            (Kernel::Linux6_15, linux6_15),
        ] {
            let words = plan(kernel, name).words;
            assert_eq!(
                (words.subject.unwrap(), words.anchor),
                expected,
                "{name} on {kernel:?}"
            );
        }
    }
}

#[test]
fn results_are_read_as_each_kernel_gives_them() {
    assert_eq!(plan(Kernel::Linux6_1, "ll_mkdir").probe.narrow, 1);
    assert_eq!(plan(Kernel::Linux6_15, "ll_mkdir").probe.narrow, 0);
    assert_eq!(
        plan(Kernel::Rhel8, "ll_file_write_iter").probe.ending,
        ending::ITER_BYTES
    );

    let (old, new) = (
        plan(Kernel::Rhel8, "ll_atomic_open"),
        plan(Kernel::Linux6_1, "ll_atomic_open"),
    );
    assert_eq!((old.words.second, old.probe.created_flag), (Some(5), 1));
    assert_eq!(
        (new.words.second, new.probe.created_flag),
        (Some(2), 0x10_0000)
    );

    let set = plan(Kernel::Rhel8, "ll_xattr_set");
    assert_eq!(
        (set.probe.variant, set.words.first),
        (variant::IF_NULL, Some(4))
    );
}

#[test]
fn a_shared_type_is_told_apart_by_its_subtype() {
    let probe = plan(Kernel::Linux6_1, "fuse_open").probe;
    assert_eq!(probe.mount, fstrace_common::probe::mount_by::SUBTYPE);
    assert_eq!(probe.mount_kinds, client(GLUSTER).family);
}
