//! Requests are read alike by calibration and by BTF, and never by wrong offsets.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use fstrace_tests::{
    Call, Capture, Feature, Fs, Lab, Process, Promise, Recording, Task, Test, Workload, fstrace,
};

use crate::outage::parallel_mkdirs;
use crate::support::{CEPH, IN_KERNEL, LUSTRE, direct, text};

pub fn tests() -> Vec<Test> {
    const SAME: &str = "finds_the_offsets_and_rows_of";
    vec![
        Test::new(format!("{SAME}_module_btf"), |lab| same_as(lab, &[]))
            .on(IN_KERNEL)
            .needs(Feature::ModuleBtf)
            .proves(Promise::ExactCounts),
        Test::new(format!("{SAME}_debugging_data"), |lab| {
            let folder = lab.btf.as_ref().context("the lab has made no BTF")?;
            same_as(lab, &["--btf", text(&folder.join("ptlrpc.btf"))])
        })
        .on(LUSTRE)
        .proves(Promise::ExactCounts),
        Test::new("wrong_offsets_turn_the_layer_off", wrong_offsets).on(IN_KERNEL),
        Test::new("an_unproved_layout_names_no_server", unanswered).on(CEPH),
        Test::new("a_useless_file_is_refused", useless_file).on(CEPH),
    ]
}

const JOB: &str = "8611";

/// For each function that ends requests, each route's offsets by the route's name.
type Layouts = BTreeMap<String, BTreeMap<String, Vec<u32>>>;

/// Calls whose requests have every kind of member: sizes in bulk, errors and missing names.
fn work(lab: &Lab) -> Result<()> {
    let dir = lab.dir("calibration")?;
    let large = Task::Direct {
        file: dir.join("large"),
        size: 64 << 10,
        writes: 5,
        reads: 3,
    };
    Workload::new(large).job(JOB).run()?;
    let script = "mkdir a a/b; ! rmdir a; ! stat none; ls . a; head -c 99999 large > b; sync b";
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(&dir);
    Process::output(shell.env("SLURM_JOB_ID", JOB)).map(drop)
}

fn record(lab: &Lab, name: &str, args: &[&str]) -> Result<Recording> {
    let args = [
        &["-v", "--layer=rpc", "--probes=kprobe", "--max-blocked=64"],
        args,
    ]
    .concat();
    Recording::start(lab, &format!("calibration-{name}"), &args)
}

/// Ends a recording, and gives the offsets that it has logged last.
fn finish(recording: Recording) -> Result<(Layouts, Capture)> {
    recording.wait_for_intervals(1)?;
    let mut layouts = Layouts::new();
    for line in recording.process.stderr().lines() {
        let Some((function, rest)) = line.split_once(": offsets by ") else {
            continue;
        };
        let routes = rest.split(' ').filter_map(|route| route.split_once('='));
        let routes = routes.map(|(name, route)| {
            let offsets = route.split([',', '+']).filter_map(|it| it.parse().ok());
            (name.to_owned(), offsets.collect())
        });
        let function = function.rsplit(' ').next().unwrap_or_default();
        layouts.insert(function.to_owned(), routes.collect());
    }
    Ok((layouts, recording.stop()?))
}

/// The job's requests, without their times.
fn rows(capture: &Capture) -> Result<Vec<String>> {
    let report = capture.report(&["--layer=rpc", "--by=mount,op,target", "--job", JOB])?;
    let mut rows = Vec::from_iter(report.rows.iter().map(|it| {
        let what = (&it.mount, &it.op, &it.target);
        format!(
            "{what:?} {} {} {} {:?}",
            it.count, it.bytes, it.missing, it.errnos
        )
    }));
    rows.sort();
    Ok(rows)
}

fn written(capture: &Capture) -> Result<u64> {
    let report = capture.report(&["--layer=rpc", "--by=op"])?;
    Ok(report.tally("write", |_| true).bytes + report.tally("ost_write", |_| true).bytes)
}

fn same_as(lab: &Lab, reference: &[&str]) -> Result<()> {
    nix::unistd::syncfs(fs::File::open(&lab.mount)?)?;
    let by_btf = record(lab, "btf", reference)?;
    let calibrated = record(lab, "found", &["--calibrate"])?;
    work(lab)?;
    direct(&lab.path("small"), 7, 2).job(JOB).run()?;
    let ((expected, by_btf), (found, calibrated)) = (finish(by_btf)?, finish(calibrated)?);
    assert_eq!(expected.len(), if lab.fs == Fs::Ceph { 2 } else { 1 });
    assert_eq!(found, expected);
    assert_eq!(rows(&calibrated)?, rows(&by_btf)?);
    assert_eq!(written(&calibrated)?, 5 * 65_536 + 99_999 + 7 * 4096);
    calibrated.document()?.totals.check_nothing_lost()
}

fn wrong_offsets(lab: &Lab) -> Result<()> {
    let calibrated = record(lab, "first", &["--calibrate"])?;
    work(lab)?;
    let (layouts, _) = finish(calibrated)?;

    let right = btf_file(lab, &layouts, "")?;
    let right = record(lab, "right", &["--btf", text(&right)])?;
    let mut wrong = Vec::new();
    for route in ["operation", "server", "result", "bytes"] {
        let file = btf_file(lab, &layouts, route)?;
        wrong.push((route, record(lab, route, &["--btf", text(&file)])?));
    }
    work(lab)?;
    let (given, right) = finish(right)?;
    assert_eq!((given, written(&right)?), (layouts, 5 * 65_536 + 99_999));
    for (route, recording) in wrong {
        let (_, capture) = finish(recording)?;
        let report = capture.report(&["--layer=rpc", "--by=op"])?;
        let says_why = report.not_traced.iter().any(|it| {
            it["layer"] == "rpc" && it.to_string().contains("live requests do not have their")
        });
        assert!(says_why, "{route}: {:#?}", report.not_traced);
        assert_eq!(written(&capture)?, 0, "{route}");
        // Requests that have no size need no route to one.
        assert!(
            report.rows.is_empty() || route == "bytes",
            "{route}: {:#?}",
            report.rows
        );
        let totals = capture.document()?.totals;
        assert!(!totals.lost.contains_key("unexplained"), "{route}");
    }
    Ok(())
}

/// The very first request gets no reply, so nothing has shown where a request holds its server.
fn unanswered(lab: &Lab) -> Result<()> {
    let dir = lab.dir("unanswered")?;
    let mut mkdir = parallel_mkdirs(dir, 1, true).prepare()?;
    let recording = record(lab, "unanswered", &["--calibrate"])?;
    let stall = lab.stall("mds")?;
    mkdir.go()?;
    recording.wait_for_intervals(3)?;
    let calls = recording.stop()?.report(&["--layer=rpc"])?.in_flight;
    stall.undo()?;
    mkdir.finish()?;
    let is_right = |it: &Call| it.target.as_deref().is_none_or(|name| name == "mds.0");
    assert!(
        !calls.is_empty() && calls.iter().all(is_right),
        "{calls:#?}"
    );
    Ok(())
}

fn useless_file(lab: &Lab) -> Result<()> {
    let output = lab.local_dir("useless")?.join("capture.json");
    for (file, cause) in [
        ("/nowhere", "No such file"),
        ("/etc/passwd", "it is not BTF"),
        ("/dev/zero", "over 256 MiB"),
    ] {
        let args = ["record", "-d", "1s", "-o", text(&output), "--btf", file];
        let finished = Process::run(fstrace().args(args))?;
        assert!(!finished.status.success() && !output.exists(), "{file}");
        assert!(finished.stderr.contains(cause), "{}", finished.stderr);
    }
    Ok(())
}

/// For a function's route, the members that its offsets are those of.
#[rustfmt::skip]
const MEMBERS: [(&str, &str, &str); 14] = [
    ("ptlrpc_lprocfs_rpc_sent", "operation", "ptlrpc_request.rq_reqmsg"),
    ("ptlrpc_lprocfs_rpc_sent", "result", "ptlrpc_request.rq_repmsg"),
    ("ptlrpc_lprocfs_rpc_sent", "server", "ptlrpc_request.rq_import obd_import.imp_obd obd_device.obd_name"),
    ("ptlrpc_lprocfs_rpc_sent", "bytes", "ptlrpc_request.rq_cli.cr_bulk ptlrpc_bulk_desc.bd_nob"),
    ("ceph_fill_trace", "operation", "ceph_mds_request.r_op"),
    ("ceph_fill_trace", "server", "ceph_mds_request.r_session ceph_mds_session.s_mds"),
    ("ceph_fill_trace", "result", "ceph_mds_request.r_reply_info.head ceph_mds_reply_head.result"),
    ("ceph_fill_trace", "mount", "ceph_mds_request.r_mdsc ceph_mds_client.fsc ceph_fs_client.sb"),
    ("ceph_fill_trace", "count", "ceph_mds_request.r_kref"),
    ("finish_request", "operation", "ceph_osd_request.r_ops.op"),
    ("finish_request", "server", "ceph_osd_request.r_t.osd"),
    ("finish_request", "result", "ceph_osd_request.r_result"),
    ("finish_request", "bytes", "ceph_osd_request.r_request ceph_msg.hdr.data_len"),
    ("finish_request", "mount", "ceph_osd_request.r_inode inode.i_sb"),
];

/// Writes BTF with these offsets, but with the first member of the route `moved` a word further on.
fn btf_file(lab: &Lab, layouts: &Layouts, moved: &str) -> Result<PathBuf> {
    let mut types = Types::default();
    // Any type of a pointer's size serves for every member.
    let word = types.structure("word", &[]);
    let mut structs: BTreeMap<&str, Vec<[u32; 3]>> = BTreeMap::new();
    for (function, route, paths) in MEMBERS {
        let offsets = layouts.get(function).into_iter().flat_map(|it| &it[route]);
        for (index, (path, offset)) in paths.split(' ').zip(offsets).enumerate() {
            let names = Vec::from_iter(path.split('.'));
            let inner = names.get(2).map_or(word, |name| {
                let member = [types.name(name), word, 0];
                types.structure("", &[member])
            });
            let offset = offset + if route == moved && index == 0 { 8 } else { 0 };
            let member = [types.name(names[1]), inner, 8 * offset];
            structs.entry(names[0]).or_default().push(member);
        }
    }
    for (name, members) in structs {
        types.structure(name, &members);
    }
    let file = lab.local_dir("btf")?.join("module.btf");
    fs::write(&file, types.finish())?;
    Ok(file)
}

#[derive(Default)]
struct Types {
    words: Vec<u32>,
    /// Without the empty name that comes first.
    names: Vec<u8>,
    count: u32,
}

impl Types {
    fn name(&mut self, name: &str) -> u32 {
        let offset = 1 + self.names.len() as u32;
        self.names.extend(name.bytes().chain([0]));
        offset
    }

    /// Each member is its name, its type and its offset in bits.
    fn structure(&mut self, name: &str, members: &[[u32; 3]]) -> u32 {
        const STRUCT: u32 = 4 << 24;
        let header = [self.name(name), STRUCT | members.len() as u32, 8];
        self.words
            .extend(header.iter().chain(members.as_flattened()));
        self.count += 1;
        self.count
    }

    fn finish(self) -> Vec<u8> {
        let (types, names) = (4 * self.words.len() as u32, 1 + self.names.len() as u32);
        let words = [0x0001_eb9f, 24, 0, types, types, names]
            .into_iter()
            .chain(self.words);
        words
            .flat_map(u32::to_ne_bytes)
            .chain([0])
            .chain(self.names)
            .collect()
    }
}
