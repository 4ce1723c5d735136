//! Reads one text, and says what came of it.

use std::{io::BufRead, ops::ControlFlow, path::Path};

use anyhow::{Result, bail};

use super::{Context, Origin, ceph, labelled::Splitter, lines, lustre};
use crate::stats::{ParseSettings, collection::Collection};

pub const SUPPORTED: &str =
    "  Lustre: stats, md_stats and job_stats files, LNet's stats, and `lctl get_param` output
  Ceph: a client's debugfs metrics, `ceph fs perf stats`, and an MDS's `perf dump` or `counter dump`
  Gluster: `volume profile` and `volume top` as text or XML, io-stats dumps as text or JSON, \
.meta profiles, and the logs of gvp.sh and gvp-client.sh
  GPFS: `mmperfmon query` output
  fstrace: the output of `stats --format json`
  and folders, .gz files and tar archives of these";

/// A text that shows no known format within so many lines has none.
const LONGEST_PREAMBLE: u64 = 10_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Counters,
    /// The format is known, but there is nothing to count, for this reason.
    NoCounters(String),
    /// There is nothing in it at all, as in a job_stats file without jobs.
    Empty,
    /// It begins as JSON or XML, but cannot be read, for this reason.
    Damaged(String),
    Unknown,
}

/// Adds the counters in a text to `out`. After an error, what came before it has been added.
pub fn parse(
    reader: &mut dyn BufRead,
    origin: &Origin,
    settings: &ParseSettings,
    out: &mut Collection,
) -> Result<Outcome> {
    let added_before = out.added();
    let mut cx = Context::new(origin, settings, out);
    let (mut splitter, mut scratch) = (Splitter::new(cx.place.clone()), Vec::new());
    let result = lines::for_each_line(reader, |line, number| {
        cx.line = number;
        splitter.line(lines::clean(line, &mut scratch), &mut cx)?;
        if let Some(limit) = &cx.excess {
            bail!("{limit}");
        }
        Ok(match number < LONGEST_PREAMBLE || splitter.has_format() {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        })
    });
    cx.out.check_room()?;
    if result.is_err() {
        splitter.note_damage();
    }
    let (has_text, only_dates) = (splitter.has_text(), splitter.has_only_dates());
    splitter.finish(&mut cx);
    result.and(cx.out.check_room())?;
    if let Some(limit) = &cx.excess {
        bail!("{limit}");
    }
    if cx.out.added() > added_before {
        cx.remarks.into_iter().for_each(|text| cx.out.warn(text));
        return Ok(Outcome::Counters);
    }
    Ok(match cx.verdict {
        _ if !has_text => Outcome::Empty,
        Some(verdict) => verdict,
        None if only_dates => Outcome::NoCounters(
            "it holds only dates, as gvp-client.sh leaves when it looks for the dump anywhere \
             but in /run/gluster"
                .into(),
        ),
        None if cx.gluster_version != settings.gluster_version => {
            Outcome::NoCounters("it names a release of Gluster, and holds no counters".into())
        }
        None if is_kernel_file(&origin.path) => {
            Outcome::NoCounters("it is one of the file system's files that hold no counters".into())
        }
        None => Outcome::Unknown,
    })
}

/// Whether it lies among the files that Lustre or Ceph show, most of which are not counters.
pub fn is_kernel_file(path: &Path) -> bool {
    ceph::debugfs::client_of(path).is_some() || lustre::Param::at_path(path).is_lustres()
}
