//! A job's capture may go on in further files. Calls in files that a report lacks count as lost.

use std::collections::{BTreeMap, HashMap};

use crate::analysis::Period;
use crate::analysis::report::capture_log::CaptureLog;
use crate::model::{EventKind, Layer, LossCause, Losses, MountId, Record, grow, sum};
use crate::units;

/// What a file holds, as the service counted it and before any filter.
#[derive(Default)]
pub struct PartContents {
    top_layers: HashMap<MountId, Layer>,
    calls: u64,
    is_continued: bool,
}

impl PartContents {
    pub fn learn(&mut self, record: &Record) {
        match record {
            Record::Mount(mount) => drop(self.top_layers.insert(mount.id, mount.top_layer)),
            Record::Interval(interval) => {
                let rows = interval.rows.iter().filter(|row| {
                    let top = self.top_layers.get(&row.mount);
                    top.is_none_or(|top| *top == row.layer)
                });
                let written = sum(rows.map(|row| row.count));
                grow(&mut self.calls, written);
                grow(&mut self.calls, interval.lost.of(&LossCause::NotWritten));
            }
            Record::Event(event) => self.is_continued |= event.kind == EventKind::Continued,
            _ => {}
        }
    }
}

/// The files that a report lacks, as far as they reach into its window.
#[derive(Default)]
pub struct MissingFiles {
    /// The calls in missing files that came before a file that the report has.
    calls: u64,
    /// Each job's last file in the report, where the job went on in another.
    continued: Vec<String>,
}

impl MissingFiles {
    /// The calls in these files, and the losses of the captures that are there.
    pub fn with_losses(&self, captures: impl Iterator<Item = Losses>) -> Losses {
        let mut all = Losses::default();
        captures.for_each(|lost| all.merge(&lost));
        all.add(LossCause::MissingFile, self.calls);
        all
    }

    pub fn warning(mut self) -> Option<String> {
        self.continued.sort();
        (!self.continued.is_empty()).then(|| {
            format!(
                "a job went on after {}, in a file that is removed, not given or not written yet",
                units::listed(&self.continued, 3)
            )
        })
    }
}

pub fn missing_files<'a>(
    captures: impl Iterator<Item = &'a CaptureLog>,
    window: Period,
) -> MissingFiles {
    let mut jobs = HashMap::<_, BTreeMap<_, (u64, &CaptureLog)>>::new();
    for capture in captures {
        let header = &capture.stream.header;
        if let Some(part) = header.part {
            let parts = jobs.entry((&header.host, &header.id)).or_default();
            let own = (part.calls_before, capture);
            let known = parts.entry(part.number).or_insert(own);
            // Of two copies, one may have been taken while the file was still growing.
            if known.1.contents.calls < capture.contents.calls {
                *known = own;
            }
        }
    }
    let mut missing = MissingFiles::default();
    for parts in jobs.into_values() {
        // The number of the file that is due, the calls before it, and whether the window goes on.
        let (mut next, mut told, mut is_open) = (1, 0, true);
        for (&number, &(calls_before, capture)) in &parts {
            if number > next && is_open && window.begins_before(capture.stream.start) {
                grow(&mut missing.calls, calls_before.saturating_sub(told));
            }
            next = number.saturating_add(1);
            told = sum([calls_before, capture.contents.calls]);
            is_open = window.ends_after(capture.stream.clock.reached());
        }
        if let Some((_, last)) = parts.values().next_back()
            && is_open
            && last.contents.is_continued
        {
            missing.continued.push(last.file.clone());
        }
    }
    missing
}
