//! Plays every scene in a lab, at strengths and timings that a seed varies, and records them.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    ops::RangeInclusive,
    path::{Path, PathBuf},
    process::Command,
    thread::sleep,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use xshell::cmd;

use super::{
    Recordings, Run, Scene,
    load::{self, Call, Load},
};
use crate::{
    bench::{Setting, figure::Figure, tracer::Tracer},
    util::{Capture, setting, shell},
};

/// The thresholds were chosen on the runs of seeds 1 to 3.
const SEED: &str = "4";
const KIB: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
enum Servers {
    Gluster,
    Lustre,
    Ceph,
}

struct Stage {
    servers: Servers,
    control: PathBuf,
    dir: PathBuf,
    /// The same directory through another client, and one on another server. Ceph's lab has neither.
    from_other_node: PathBuf,
    elsewhere: PathBuf,
}

pub fn play(bench: &Setting) -> Result<Vec<Figure>> {
    let lab = setting("FSTRACE_LAB").context("this measurement needs a lab")?;
    let (stage, files) = (Stage::new(&lab, bench)?, Recordings::of(&lab));
    let tracers = stage.record(bench, &files)?;
    let mut runs = Vec::new();
    for round in 0..bench.rounds {
        for scene in Scene::ALL.into_iter().filter(|scene| stage.fits(*scene)) {
            let run = stage.run(scene, round, runs.len())?;
            println!("  {scene:?} {round}: {:.1} times slower", run.times_slower);
            runs.push(run);
        }
    }
    for tracer in tracers {
        tracer.stop("write", 1)?;
    }
    fs::write(files.runs, serde_json::to_vec(&runs)?)?;
    Ok(Vec::new())
}

/// The same numbers for the same seed and run.
struct Dice(DefaultHasher);

impl Dice {
    fn roll(&mut self, range: RangeInclusive<usize>) -> usize {
        self.0.write_u8(0);
        range.start() + self.0.finish() as usize % (range.end() - range.start() + 1)
    }

    fn millis(&mut self, range: RangeInclusive<usize>) -> Duration {
        Duration::from_millis(self.roll(range) as u64)
    }
}

fn now_ns() -> Result<u64> {
    Ok(SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos() as u64)
}

impl Stage {
    fn new(lab: &str, bench: &Setting) -> Result<Self> {
        let (sh, mount, scratch) = (shell()?, bench.mount()?, bench.scratch.path());
        let (second, other) = (scratch.join("second"), scratch.join("other"));
        let servers = match lab {
            "gluster" => Servers::Gluster,
            "lustre" => Servers::Lustre,
            _ => Servers::Ceph,
        };
        let control = PathBuf::from(setting("FSTRACE_LAB_CTL").context("this is no lab")?);
        let (dir, mut elsewhere) = (sh.create_dir(mount.join("scene"))?, mount.join("elsewhere"));
        if servers == Servers::Gluster {
            // Otherwise a direct write waits only in the kernel's queue, which `fop` does not time.
            cmd!(sh, "gluster volume set tv performance.strict-o-direct on").capture()?;
            cmd!(sh, "{control} volume other {other}").capture()?;
            elsewhere = other;
        }
        if servers == Servers::Lustre {
            sh.create_dir(&elsewhere)?;
            cmd!(sh, "lfs setstripe -c 1 -i 1 {dir}").capture()?;
            cmd!(sh, "lfs setstripe -c 1 -i 0 {elsewhere}").capture()?;
            cmd!(sh, "lctl set_param jobid_var=SLURM_JOB_ID").capture()?;
        }
        load::prepare(&dir)?;
        if servers != Servers::Ceph {
            load::prepare(&elsewhere)?;
            cmd!(sh, "{control} mount {second}").capture()?;
        }
        let from_other_node = second.join("scene");
        Ok(Self {
            servers,
            control,
            dir,
            from_other_node,
            elsewhere,
        })
    }

    fn fits(&self, scene: Scene) -> bool {
        self.servers != Servers::Ceph
            || !matches!(scene, Scene::FloodFromAnotherNode | Scene::FloodElsewhere)
    }

    fn record(&self, bench: &Setting, files: &Recordings) -> Result<Vec<Tracer>> {
        let record = |capture: &Path, dirs: &[&PathBuf]| {
            let mut command = Command::new(&bench.fstrace);
            command.args([
                "record",
                "--force",
                "--no-files",
                "--slow=1s",
                "--stats-interval=2s",
            ]);
            for dir in dirs {
                command.arg("--mount").arg(dir);
            }
            Tracer::recording(command, capture)
        };
        Ok(match self.servers {
            Servers::Gluster => vec![
                record(&files.node, &[&self.dir, &self.elsewhere])?,
                record(&files.other_node, &[&self.from_other_node])?,
            ],
            // In an emulated guest job_stats is too slow to be read several times in a run.
            Servers::Lustre => vec![
                record(&files.node, &[&self.dir])?,
                record(&files.other_node, &[&self.from_other_node])?,
            ],
            Servers::Ceph => vec![record(&files.node, &[&self.dir])?],
        })
    }

    fn run(&self, scene: Scene, round: usize, number: usize) -> Result<Run> {
        let mut dice = Dice(DefaultHasher::new());
        (setting("FSTRACE_BENCH_SEED").unwrap_or(SEED.into()), number).hash(&mut dice.0);
        let [victim, visitor, steady] = [1, 2, 3].map(|it| (1000 + 10 * number + it).to_string());
        let load = |dir: &Path, files, call, pause| Load {
            dir: dir.to_owned(),
            files,
            calls: [call; 2],
            pause,
        };
        let size = (16 * KIB) << dice.roll(0..=3);
        let calls = match (scene, round % 2) {
            (Scene::MetadataStorm, _) => [Call::Metadata; 2],
            (Scene::VictimChanges, 0) => [Call::Write(4 * KIB), Call::Write(16 * size)],
            (Scene::VictimChanges, _) => [Call::CachedRead(size), Call::Read(size)],
            (_, 0) => [Call::Write(size); 2],
            _ => [Call::Read(size); 2],
        };
        let flood = Call::Write((256 * KIB) << dice.roll(0..=2));
        let crowd = 4..4 + dice.roll(4..=16);
        let visit = match scene {
            Scene::Flood | Scene::FloodBesideALargerJob => Some((&self.dir, crowd, flood, 0)),
            Scene::MetadataStorm => Some((&self.dir, crowd, Call::Metadata, 0)),
            Scene::FloodFromAnotherNode => Some((&self.from_other_node, crowd, flood, 0)),
            Scene::FloodElsewhere => Some((&self.elsewhere, crowd, flood, 0)),
            Scene::HarmlessJob => Some((&self.dir, 4..5, Call::Read(4 * KIB), self.slowly(10))),
            Scene::SickServer | Scene::VictimChanges => None,
        };
        // A bystander is there to be blamed. In one scene it makes most of all calls.
        let bystander = match scene {
            Scene::FloodBesideALargerJob => {
                load(&self.dir, 1..3, Call::Read(4 * KIB), Duration::ZERO)
            }
            _ => load(
                &self.dir,
                1..2,
                Call::Read(4 * KIB),
                dice.millis(self.slowly(10)..=self.slowly(20)),
            ),
        };
        let own = load(&self.dir, 0..1, calls[0], dice.millis(1..=4));

        let (bystander, mut own) = (
            bystander.start(&steady)?,
            Load { calls, ..own }.start(&victim)?,
        );
        sleep(Duration::from_secs(1));
        let from_ns = now_ns()?;
        sleep(dice.millis(3000..=4500));
        own.mark()?;
        let length = dice.millis(4000..=6500);
        match visit {
            Some((dir, files, call, pause)) => {
                let running =
                    load(dir, files, call, Duration::from_millis(pause as u64)).start(&visitor)?;
                sleep(length);
                running.stop()?;
            }
            None if scene == Scene::SickServer => self.sicken(length, dice.millis(10..=40))?,
            None => sleep(length),
        }
        own.mark()?;
        sleep(dice.millis(2500..=4000));
        let to_ns = now_ns()?;
        let (times_slower, _) = (own.stop()?, bystander.stop()?);
        Ok(Run {
            scene,
            round,
            from_ns,
            to_ns,
            victim,
            visitor,
            times_slower,
        })
    }

    /// A pause in milliseconds that leaves the servers as idle in an emulated guest.
    fn slowly(&self, native_ms: usize) -> usize {
        native_ms
            * if self.servers == Servers::Gluster {
                1
            } else {
                4
            }
    }

    /// Has the victim's server take `delay` longer for a while.
    fn sicken(&self, length: Duration, delay: Duration) -> Result<()> {
        let (sh, control) = (shell()?, &self.control);
        let verb = match self.servers {
            Servers::Gluster => return stutter(length, delay),
            Servers::Lustre => "delay-ost",
            Servers::Ceph => "delay",
        };
        let ms = delay.as_millis().to_string();
        cmd!(sh, "{control} {verb} {ms}").capture()?;
        sleep(length);
        cmd!(sh, "{control} {verb} 0").capture().map(drop)
    }
}

/// Lets the lab's bricks run for only a moment after each `delay`.
fn stutter(length: Duration, delay: Duration) -> Result<()> {
    let mut bricks = Vec::new();
    for file in shell()?.read_dir("/run/gluster/vols/tv")? {
        bricks.push(Pid::from_raw(fs::read_to_string(file)?.trim().parse()?));
    }
    let start = Instant::now();
    while start.elapsed() < length {
        for (signal, pause) in [(Signal::SIGSTOP, delay), (Signal::SIGCONT, delay / 10)] {
            bricks.iter().try_for_each(|brick| kill(*brick, signal))?;
            sleep(pause);
        }
    }
    Ok(())
}
