//! `fstrace report --format capture`: a part of each capture, as a capture of its own.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::input::Captures;
use super::output::{self, OutputArgs};
use super::replay::FileReplay;
use crate::analysis::{Period, Query, Replay, SharedRedactor, Unmatched};
use crate::capture::{HistoryName, Writer};
use crate::model::{Event, EventKind, Record};

pub fn run(mut captures: Captures, query: &Query, redact: bool, output: &OutputArgs) -> Result<()> {
    let into_folder = output.output.is_dir();
    if captures.remaining() > 1 && !into_folder {
        bail!("each capture stays a file of its own, so name an existing folder for them with -o");
    }
    let redactor = redact.then(SharedRedactor::default);
    let mut count = 0;
    let mut unmatched = Unmatched::of_captures(&query.filter);
    for whole in captures
        .by_ref()
        .filter(|it| query.filter.admits_host(&it.header.host))
    {
        count += 1;
        unmatched.learn_host(&whole.header.host);
        let own_name = Path::new(&whole.name).file_name().unwrap_or_default();
        // A run of a history becomes one capture, which no longer fits the name of its first file.
        let renamed = own_name
            .to_str()
            .and_then(|it| it.strip_suffix(HistoryName::ENDING));
        let own_name = renamed.map_or(own_name.into(), |it| PathBuf::from(format!("{it}.json.gz")));
        let path = match into_folder {
            // A capture is often named after its host, which redaction must hide.
            true if redact => output.output.join(format!("capture{count}.json.gz")),
            true => output.output.join(own_name),
            false => output.output.clone(),
        };
        copy(
            whole,
            query,
            &mut unmatched,
            redactor.as_ref(),
            &path,
            output.force,
        )
        .or_else(output::ignore_closed_pipe)?;
    }
    output::warn(&captures.finish()?);
    if count == 0 {
        bail!("no capture is of a host that --host names");
    }
    output::warn(unmatched.warning().as_slice());
    Ok(())
}

fn copy(
    mut whole: FileReplay,
    query: &Query,
    unmatched: &mut Unmatched,
    redactor: Option<&SharedRedactor>,
    path: &Path,
    force: bool,
) -> Result<()> {
    if output::is_same_file(Path::new(&whole.name), path) {
        bail!(
            "{} is the capture being read; choose another name with -o",
            path.display()
        );
    }
    let (name, header) = (whole.name.clone(), whole.header.clone());
    let records = whole.by_ref().inspect(|record| unmatched.learn(record));
    let mut part = Replay::new(name, header, records);
    part.cut(&query.filter, query.window);
    let has_interval = part.date_by_first_interval();
    if let Some(redactor) = redactor {
        part.redact(redactor);
    }
    let start_ns = part.header.start_ns;
    let mut writer = Writer::create(path, force, &part.header)?;
    part.try_for_each(|record| writer.write(&record))?;

    // The copy ends cleanly even if the original did not, so it must carry the original's warnings.
    let mut ending = whole.finish();
    for text in ending.warnings.clone() {
        let warning = Record::Event(Event {
            time_ns: start_ns,
            kind: EventKind::Warning,
            mount: None,
            text,
        });
        writer.write(&match redactor {
            Some(redactor) => redactor.borrow_mut().apply(warning),
            None => warning,
        })?;
    }
    if !has_interval {
        ending
            .warnings
            .push(format!("{} holds no interval", path.display()));
    }
    output::warn(&ending.warnings);
    match ending.totals {
        Some(totals) if query.window == Period::ALWAYS => writer.finish(&totals),
        _ => writer.finish_without_totals(),
    }
}
