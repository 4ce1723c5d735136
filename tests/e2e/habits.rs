//! `fstrace why` tells real programs their habits, and blames no program that has none.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use fstrace_tests::{
    Act, Cause, Check, Explanation, Fs, Guard, Lab, Process, Recording, Test, Workload, act, check,
    fstrace, wait_until,
};
use serde_json::Value;

use crate::cluster::Server;
use crate::cluster::server::{captures, is_closed};
use crate::files::row_at;
use crate::sessions::PROGRAMS;
use crate::support::{GLUSTER, NOBODY, delay, fstrace_as_nobody, lctl, shell, text, volume};

pub fn tests() -> Vec<Test> {
    vec![
        Test::before(&PROGRAMS, "python_imports_a_large_package", python),
        Test::during(&PROGRAMS, "a_synced_log_beside_large_files", synced_log),
        Test::before(&PROGRAMS, "tar_unpacks_small_files", tar),
        Test::before(&PROGRAMS, "a_loop_polls_with_stat", polling),
        Test::before(&PROGRAMS, "fio_reads_in_order_and_at_random", fio),
        Test::during(&PROGRAMS, "one_rank_of_four_writes", one_rank),
        Test::during(&PROGRAMS, "computing_is_not_io_bound", computing),
        Test::during(&PROGRAMS, "streaming_is_no_habit", streaming),
        Test::new("a_command_is_run_and_explained", command),
        Test::new("a_user_asks_about_their_own_job", own_job).on(GLUSTER),
    ]
}

/// An emulated client computes tens of times slower than a real one. So that it still waits for
/// its servers as much, they answer later.
fn distant_servers(lab: &Lab) -> Result<Option<Guard>> {
    (lab.fs != Fs::Gluster).then(|| delay(lab, 10)).transpose()
}

/// Checks that the file system holds `job` up, and what is named first.
fn blames(
    job: &'static str,
    kind: &'static str,
    more: impl FnOnce(&Cause) + 'static,
) -> Result<Check> {
    check(move |seen| {
        let explanation = seen.capture.why(job)?;
        let cause = explanation.first_cause()?;
        let found = (explanation.verdict.as_str(), cause.kind.as_str());
        assert_eq!(found, ("io_bound", kind), "{explanation:#?}");
        assert!(!cause.advice.is_empty());
        more(cause);
        Ok(())
    })
}

fn blames_file(job: &'static str, kind: &'static str, file: PathBuf) -> Result<Check> {
    blames(job, kind, |cause| {
        assert_eq!(cause.file, Some(file), "{cause:#?}")
    })
}

/// `dir` as another client sees it, which has cached nothing.
fn from_another_client(lab: &Lab, dir: &Path) -> Result<(PathBuf, Guard)> {
    nix::unistd::syncfs(fs::File::open(dir)?)?;
    if lab.fs == Fs::Lustre {
        // Or each first read would wait for this client to give up a lock.
        lctl(&["set_param", "ldlm.namespaces.*osc*.lru_size=clear"])?;
    }
    let (mount, mounted) = lab.mount_again()?;
    Ok((mount.join(dir.strip_prefix(&lab.mount)?), mounted))
}

/// Each of its dependencies has put a folder on the search paths, as Spack's do. With few of them,
/// reading the package's small files costs more than the search.
fn python(lab: &Lab) -> Result<Act> {
    // Each has a shared library to be found, as the modules of a scientific package do.
    const LIBRARIES: &str = "bz2, ctypes, curses.panel, lzma, readline, sqlite3, ssl, uuid";
    let made = lab.dir("environment")?;
    let folders = Vec::from_iter((0..96).map(|module| format!("module{module}/lib")));
    let install = format!(
        "mkdir -p site-packages {}
        cd site-packages
        tar -cC /usr/lib/python3/dist-packages --exclude=_internal --exclude=rich \
            --exclude=pygments pip | tar -x",
        folders.join(" ")
    );
    shell(&install, &made, "9200")?;
    let (environment, mounted) = from_another_client(lab, &made)?;
    let in_environment = |folder| format!("{}/{folder}", text(&environment));
    let folders = Vec::from_iter(folders.iter().map(in_environment));
    let script = format!(
        "export LD_LIBRARY_PATH={} PYTHONPATH={}:{}/site-packages
        exec /usr/bin/python3 -B -c 'import {LIBRARIES}, pip._vendor.requests'",
        folders.join(":"),
        folders[..8].join(":"),
        text(&environment)
    );
    act(move |lab, _| {
        Recording::warm_up(&environment)?;
        // Lustre's servers are emulated too, and slow enough for so many lookups.
        let _delayed = (lab.fs == Fs::Ceph).then(|| delay(lab, 10)).transpose()?;
        shell(&script, Path::new("/"), "9201")?;
        check(move |seen| {
            drop(mounted);
            let explanation = seen.capture.why("9201")?;
            let cause = explanation.first_cause()?;
            assert_eq!(cause.kind, "lookup_storm", "{explanation:#?}");
            let probed = cause.dir.as_ref().context("no directory is named")?;
            assert!(
                probed.starts_with(&environment) && text(probed).contains("/module"),
                "{cause:#?}"
            );
            assert!(cause.text.contains(text(probed)));
            Ok(())
        })
    })
}

fn synced_log(lab: &Lab, _: &Recording) -> Result<Check> {
    let dir = lab.dir("checkpoint")?;
    let script = "for part in 1 2 3; do dd if=/dev/zero of=$part bs=4M count=2 status=none; done
        exec fio --name=log --filename=log --rw=write --bs=80 --size=24000 --fsync=1 \
            --fallocate=none --create_on_open=1 --thread";
    let _delayed = distant_servers(lab)?;
    shell(script, &dir, "9202")?;
    blames_file("9202", "synced_writes", dir.join("log"))
}

fn tar(lab: &Lab) -> Result<Act> {
    let (local, dir) = (lab.local_dir("archive")?, lab.dir("unpacked")?);
    for part in 0..20 {
        let folder = local.join(format!("src/{part}"));
        fs::create_dir_all(&folder)?;
        (0..100).try_for_each(|file| fs::write(folder.join(format!("{file}.c")), [0; 700]))?;
    }
    shell("tar cf src.tar src", &local, "9200")?;
    act(move |_, _| {
        shell(
            &format!(
                "exec tar xmf {}/src.tar --no-same-owner --no-same-permissions",
                text(&local)
            ),
            &dir,
            "9203",
        )?;
        blames("9203", "small_files", move |cause| {
            assert_eq!(cause.dir, Some(dir.join("src")), "{cause:#?}");
        })
    })
}

/// Each call asks the servers, as it must while another client changes the file.
fn polling(lab: &Lab) -> Result<Act> {
    let (dir, mounted) = match lab.fs {
        Fs::Gluster => {
            let (mount, mounted) = volume(lab, "polled", &["--stat-cache", "off"])?;
            (mount, Some(mounted))
        }
        _ => (lab.dir("polled")?, None),
    };
    let flag = dir.join("flag");
    fs::write(&flag, "")?;
    act(move |lab, _| {
        Recording::warm_up(&dir)?;
        // Lustre answers from its cache for as long as nobody else writes.
        let is_lustre = lab.fs == Fs::Lustre;
        let _writer = is_lustre.then(|| append_to(lab, &flag)).transpose()?;
        let _delayed = distant_servers(lab)?;
        let script = "exec stat --cached=never -c %s $(yes flag | head -n 300)";
        shell(script, &dir, "9204")?;
        let is_blamed = blames_file("9204", "stat_polling", flag)?;
        check(move |seen| {
            drop(mounted);
            is_blamed(seen)
        })
    })
}

/// Another client appends to `file` until the result is dropped.
fn append_to(lab: &Lab, file: &Path) -> Result<(Process, Guard)> {
    let (file, mounted) = from_another_client(lab, file)?;
    let script = r#"while echo >>"$0"; do echo written; sleep 1; done"#;
    let mut writer = Process::spawn(Command::new("sh").args(["-c", script, text(&file)]))?;
    writer.wait_for_line("written")?;
    Ok((writer, mounted))
}

fn fio(lab: &Lab) -> Result<Act> {
    let (dir, logs) = (lab.dir("fio")?, lab.local_dir("fio")?);
    let file = dir.join("data");
    shell(
        "dd if=/dev/zero of=data bs=1M count=8 conv=fsync status=none",
        &dir,
        "9200",
    )?;
    act(move |lab, _| {
        let _delayed = distant_servers(lab)?;
        let mut runs = Vec::new();
        // Enough that they outlast fio's own start.
        let scattered = if lab.fs == Fs::Gluster { 2003 } else { 251 };
        for (job, order, size, reads) in [
            ("9205", "read", 65536, 127),
            ("9206", "randread", 4096, scattered),
        ] {
            let log = logs.join(job);
            let script = format!(
                "exec fio --name=it --filename=data --rw={order} --bs={size} --number_ios={reads} \
                 --direct=1 --thread --output-format=json --write_iolog={}",
                text(&log)
            );
            let said: Value = serde_json::from_str(&shell(&script, &dir, job)?)?;
            let count = said["jobs"][0]["read"]["total_ios"].as_u64();
            runs.push((job, size, count.context("no count")?, reads_in_order(&log)?));
        }
        let at_random = blames_file("9206", "random_reads", file.clone())?;
        check(move |seen| {
            assert_eq!(runs[0].3, runs[0].2 - 1);
            for (job, size, count, in_order) in runs {
                let rows = seen.capture.places(&["--job", job, "--by=file,op"])?;
                let reads = row_at(&rows, &file, "read")?;
                assert_eq!(reads.sizes, Some(vec![[size, 2 * size - 1, count]]));
                assert_eq!(reads.sequential, Some(in_order));
            }
            at_random(seen)
        })
    })
}

/// Counts the reads in fio's log that begin where the one before ended.
fn reads_in_order(log: &Path) -> Result<u64> {
    let read = |line: &str| {
        let (offset, length) = line.split_once(" read ")?.1.split_once(' ')?;
        Some([offset.parse::<u64>().ok()?, length.parse().ok()?])
    };
    let reads = Vec::from_iter(fs::read_to_string(log)?.lines().filter_map(read));
    let pairs = reads.windows(2);
    Ok(pairs.filter(|it| it[0][0] + it[0][1] == it[1][0]).count() as u64)
}

/// The ranks are fio's processes. Three read a block of the input, and wait for the fourth.
fn one_rank(lab: &Lab, _: &Recording) -> Result<Check> {
    let dir = lab.dir("ranks")?;
    fs::write(dir.join("input"), [0; 8192])?;
    let script = "exec fio --direct=1 --exitall --fallocate=none \
        --name=idle --numjobs=3 --filename=input --rw=read --bs=4k --thinktime=200s \
        --name=writer --filename=output --create_on_open=1 --rw=write --bs=1M --size=16M --loops=12";
    let _delayed = distant_servers(lab)?;
    shell(script, &dir, "9207")?;
    blames("9207", "one_rank", |cause| {
        assert!(cause.text.contains("One of the 4 ranks"), "{cause:#?}");
    })
}

fn blames_nothing(job: &'static str, verdict: &'static str) -> Result<Check> {
    check(move |seen| {
        let explanation = seen.capture.why(job)?;
        let found = (explanation.verdict.as_str(), explanation.causes.len());
        assert_eq!(found, (verdict, 0), "{explanation:#?}");
        Ok(())
    })
}

fn computing(lab: &Lab, _: &Recording) -> Result<Check> {
    let script = "exec >results
        for step in $(seq 12); do timeout 0.5 sha256sum /dev/zero || echo step $step; done";
    shell(script, &lab.dir("computed")?, "9208")?;
    blames_nothing("9208", "not_io_bound")
}

fn streaming(lab: &Lab, _: &Recording) -> Result<Check> {
    let script = "dd if=/dev/zero of=stream bs=4M count=12 oflag=direct conv=fsync status=none
        dd if=stream of=/dev/null bs=4M iflag=direct status=none";
    shell(script, &lab.dir("streamed")?, "9209")?;
    blames_nothing("9209", "io_bound")
}

fn command(lab: &Lab) -> Result<()> {
    let (file, answer) = (lab.path("small"), lab.local_dir("why")?.join("why.json"));
    let script = "import os, sys
log = os.open(sys.argv[1], os.O_CREAT | os.O_WRONLY)
for line in range(100): os.write(log, bytes(80)); os.fsync(log)
sys.exit(3)";
    let _delayed = distant_servers(lab)?;
    let mut why = fstrace();
    why.args(["why", "-o", text(&answer), "--"]);
    why.args(["/usr/bin/python3", "-c", script, text(&file)]);
    Process::run(&mut why)?.exited_with(3)?;
    let explanation: Explanation = serde_json::from_slice(&fs::read(answer)?)?;
    let cause = explanation.first_cause()?;
    assert_eq!(
        (cause.kind.as_str(), &cause.file),
        ("synced_writes", &Some(file))
    );
    Ok(())
}

fn own_job(lab: &Lab) -> Result<()> {
    let (keep, dir) = (lab.local_dir("keep")?, lab.dir("private")?);
    std::os::unix::fs::chown(&dir, Some(NOBODY), None)?;
    let server = Server::start(lab, &lab.mount, &["--keep", text(&keep), "-i", "1s"])?;
    let file = dir.join("small");
    let mut log = Command::new("dd");
    log.args([
        "if=/dev/zero",
        "of=small",
        "bs=4",
        "count=300",
        "oflag=dsync",
    ]);
    log.current_dir(&dir)
        .uid(NOBODY)
        .env("SLURM_JOB_ID", "9211");
    Process::output(&mut log)?;
    Workload::statfs(&lab.mount, 3).job("9212").run()?;
    let scrape = server.scrape_when("the writes are counted", |it| {
        it.calls(lab.layer(), "write") == 300
    })?;
    assert!(!scrape.text.contains("private"));
    wait_until("both captures are closed", || {
        Ok(captures(&keep, "")?
            .iter()
            .filter(|it| is_closed(it))
            .count()
            == 2)
    })?;
    server.stop()?;

    let why = |job| {
        let mut command = fstrace_as_nobody(lab)?;
        command.args(["why", "--format=json", job, text(&keep)]);
        anyhow::Ok(command)
    };
    let explanation = Explanation::of(&mut why("9211")?)?;
    assert_eq!(explanation.first_cause()?.file, Some(file));
    let is_about_others = |it: &String| it.contains("denied") || it.contains("--user");
    let warnings = explanation.warnings;
    assert!(!warnings.iter().any(is_about_others), "{warnings:?}");
    let refusal = Process::run(&mut why("9212")?)?.exited_with(1)?.stderr;
    assert!(refusal.contains("ermission denied"), "{refusal}");
    Ok(())
}
