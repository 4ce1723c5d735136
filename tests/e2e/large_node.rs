//! What grows with a node's CPUs and ranks stays within bounds.
//!
//! The guest with the newest kernel has 255 possible CPUs, and so the memory of a large node.

use std::fs;

use anyhow::{Context, Result};
use fstrace_tests::{Lab, Promise, Recording, Row, Test};

use crate::support::{CEPH, delay, direct};

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("blocked_calls_have_room_within_the_budget", memory)
            .on(CEPH)
            .proves(Promise::BlockedCalls),
        Test::new("requests_in_shared_cells_keep_their_job", shared_cells).on(CEPH),
    ]
}

/// The budgets of docs/performance.md.
const POOLS_KIB: u64 = 192 << 10;
const REST_KIB: u64 = 64 << 10;
const REST_KIB_PER_CPU: u64 = 64;
/// On 288 CPUs, with a page of 64 KiB for each.
const POOL_KIB_WITH_LARGE_PAGES: u64 = 288 * 64;

fn memory(lab: &Lab) -> Result<()> {
    let possible = fs::read_to_string("/sys/devices/system/cpu/possible")?;
    let last = possible.trim().rsplit('-').next().unwrap_or_default();
    let cpus = last.parse::<u64>()? + 1;
    let (before, rings_before) = (kernel_kib()?, rings_kib()?);
    let recording = Recording::start(lab, "memory", &["--probes=kprobe", "-v"])?;
    let taken = kernel_kib()?.saturating_sub(before);
    let rings = rings_kib()?.saturating_sub(rings_before);
    let said = recording.process.stderr();
    recording.stop()?;

    let (mut functions, mut pools) = (0, 0);
    for line in said.lines().filter(|line| line.contains("have pools of")) {
        let numbers: Vec<u64> = line.split(' ').flat_map(str::parse).collect();
        let [count, calls, kib] = numbers[..].try_into()?;
        assert!(calls >= 2 * cpus, "{line}");
        functions += count;
        pools += count * kib;
    }
    print!("({cpus} CPUs: {taken} KiB, of which {pools} for pools, {rings} in rings) ");
    if cfg!(target_arch = "aarch64") {
        assert!(functions * POOL_KIB_WITH_LARGE_PAGES <= POOLS_KIB, "{said}");
    } else {
        assert!(functions > 0, "{said}");
    }
    if fs::read_to_string("/proc/kallsyms")?.contains(" objpool_init\n") {
        assert_eq!(rings, pools);
    }
    assert!(pools <= POOLS_KIB);
    assert!(taken <= pools + REST_KIB + cpus * REST_KIB_PER_CPU);
    Ok(())
}

fn kernel_kib() -> Result<u64> {
    let text = fs::read_to_string("/proc/meminfo")?;
    let field = |name: &str| {
        let rest = text.lines().find_map(|line| line.strip_prefix(name));
        let number = rest.and_then(|rest| rest.split_whitespace().next()?.parse::<u64>().ok());
        number.with_context(|| format!("meminfo lacks {name}"))
    };
    Ok(field("SUnreclaim:")? + field("VmallocUsed:")? + field("Percpu:")?)
}

/// The pages that the kernel has taken for return probes' rings.
fn rings_kib() -> Result<u64> {
    const MAKERS: [&str; 3] = [" objpool_init", " rethook_alloc", " register_kretprobe"];
    // SAFETY: the call only reads a constant of the system.
    let page_kib = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64 >> 10;
    let text = fs::read_to_string("/proc/vmallocinfo")?;
    let rings = (text.lines()).filter(|line| MAKERS.iter().any(|name| line.contains(name)));
    let pages = rings.flat_map(|line| line.split(' ').filter_map(|it| it.strip_prefix("pages=")));
    Ok(page_kib * pages.flat_map(str::parse::<u64>).sum::<u64>())
}

/// The ranks are one more than the cells that they may have for themselves, which are an eighth.
fn shared_cells(lab: &Lab) -> Result<()> {
    const RANKS: u32 = 16;
    const JOBS: [(&str, u32); 2] = [("9301", 23), ("9302", 29)];
    let mut ranks = Vec::new();
    for (job, writes) in JOBS {
        for _ in 0..RANKS {
            ranks.push(direct(&lab.path("rank"), writes, 0).job(job).prepare()?);
        }
    }
    let recording = Recording::start(lab, "shared-cells", &["--max-cells=255", "-v"])?;
    // So that all ranks write throughout an interval.
    let delayed = delay(lab, 100)?;
    for rank in &mut ranks {
        rank.go()?;
    }
    for rank in ranks {
        rank.finish()?;
    }
    delayed.undo()?;
    recording.wait_for_intervals(1)?;
    let said = recording.process.stderr();
    assert!(said.contains("share their job's cells"), "{said}");
    let capture = recording.stop()?;
    let report = capture.report(&["--layer=rpc", "--by=job,op,target"])?;
    for (job, writes) in JOBS {
        let is_its = |row: &Row| row.job.as_deref() == Some(job) && row.target.is_some();
        let counted = report.tally("write", is_its).count;
        assert_eq!(counted, u64::from(RANKS * writes), "{:#?}", report.rows);
    }
    capture.document()?.totals.check_nothing_lost()
}
