//! How soon a tracer is ready, and how soon it is gone.

use std::{collections::BTreeSet, fs};

use anyhow::{Result, ensure};

use super::{Setting, figure::Figure, tracer::Tracer};

pub fn measure(setting: &Setting) -> Result<Vec<Figure>> {
    let mount = setting.mount()?;
    let mut made = 0;
    let mut time = |tracer: Tracer| {
        made += 1;
        fs::create_dir(mount.join(made.to_string()))?;
        anyhow::Ok([tracer.time_to_start, tracer.stop("mkdir", 1)?].map(|time| time.as_secs_f64()))
    };
    let (mut ours, mut default, mut peer) = (Vec::new(), Vec::new(), Vec::new());
    // The first round brings the programs into the guest's cache, and is left out.
    for _ in 0..=setting.rounds {
        default.push(time(Tracer::fstrace(setting, &[])?)?);
        let tracer = Tracer::fstrace(setting, &["--probes", "kprobe"])?;
        let script = script_for_present_kprobes()?;
        ours.push(time(tracer)?);
        peer.push(time(Tracer::bpftrace(&script)?)?);
    }

    let mut figures = Vec::new();
    for (index, moment) in ["ready", "gone"].into_iter().enumerate() {
        let figure = |who: &str, rounds: &[[f64; 2]]| {
            Figure::of_rounds(
                format!("{moment}: {who}"),
                rounds[1..].iter().map(|times| times[index]),
                "s",
            )
        };
        let (ours, peer) = (
            figure("fstrace with kprobes", &ours),
            figure("bpftrace with the same", &peer),
        );
        let mut ratio = Figure::ratio(
            format!("{moment}: fstrace / bpftrace"),
            ours.value(),
            peer.value(),
        );
        if moment == "ready" {
            ratio = ratio.at_most(0.1);
        }
        figures.extend([figure("fstrace by default", &default), ours, peer, ratio]);
    }
    Ok(figures)
}

/// A histogram by function and process, on every function that has a return probe now. All share
/// one pair of programs, which is the quickest for bpftrace to compile.
fn script_for_present_kprobes() -> Result<String> {
    let list = fs::read_to_string("/sys/kernel/debug/kprobes/list")?;
    let functions: BTreeSet<&str> = list
        .lines()
        .filter_map(|line| line.split_once("  r  ")?.1.split_once("+0x0"))
        .map(|(function, _)| function)
        .collect();
    ensure!(
        !functions.is_empty(),
        "fstrace has no return probes in:\n{list}"
    );
    let probes = |kind| {
        functions
            .iter()
            .map(|name| format!("{kind}:{name}"))
            .collect::<Vec<_>>()
            .join(",")
    };
    Ok(format!(
        "{} {{ @start[tid] = nsecs; @in[tid] = reg(\"ip\"); }}\n\
         {} /@start[tid]/ {{ @latency[pid, @in[tid]] = hist(nsecs - @start[tid]); delete(@start[tid]); }}",
        probes("kprobe"),
        probes("kretprobe")
    ))
}
