//! `fstrace report --format capture`: a part of each capture, as a capture of its own.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::input::Captures;
use super::output::{self, OutputArgs};
use crate::analysis::{Extract, Period, Query, Redactor, Unmatched};
use crate::capture::{Reader, Writer};
use crate::model::{Event, EventKind, Record};

pub fn run(mut captures: Captures, query: &Query, redact: bool, output: &OutputArgs) -> Result<()> {
    let into_folder = output.output.is_dir();
    if captures.remaining() > 1 && !into_folder {
        bail!("each capture stays a file of its own, so name an existing folder for them with -o");
    }
    let mut redactor = redact.then(Redactor::default);
    let wanted = captures
        .by_ref()
        .filter(|reader| query.filter.admits_host(&reader.header().host));
    let mut count = 0;
    let mut unmatched = Unmatched::new(&query.filter).with_hosts(&query.filter);
    for reader in wanted {
        count += 1;
        unmatched.learn_host(&reader.header().host);
        let path = match into_folder {
            true => output
                .output
                .join(file_name(&reader, redact.then_some(count))),
            false => output.output.clone(),
        };
        copy(
            reader,
            query,
            &mut unmatched,
            redactor.as_mut(),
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

/// A redacted capture gets a number, as its name may well be its host's.
fn file_name(reader: &Reader, number: Option<usize>) -> PathBuf {
    match number {
        Some(number) => format!("capture{number}.json.gz").into(),
        None => Path::new(reader.name())
            .file_name()
            .unwrap_or_default()
            .into(),
    }
}

fn copy(
    mut reader: Reader,
    query: &Query,
    unmatched: &mut Unmatched,
    mut redactor: Option<&mut Redactor>,
    path: &Path,
    force: bool,
) -> Result<()> {
    if output::is_same_file(Path::new(reader.name()), path) {
        bail!(
            "{} is the capture being read; choose another name with -o",
            path.display()
        );
    }
    let mut extract = Extract::new(reader.header(), &query.filter, query.window);
    // The header waits for the part's first interval, by whose clock it gives the start.
    let mut opening = Vec::new();
    while !extract.has_begun()
        && let Some(record) = reader.next()
    {
        unmatched.learn(&record);
        opening.extend(extract.apply(record));
    }
    let mut header = extract.header();
    if let Some(redactor) = &mut redactor {
        header = redactor.header(header);
    }
    let mut writer = Writer::create(path, force, &header)?;
    let mut write = |record| match &mut redactor {
        Some(redactor) => writer.write(&redactor.apply(record)),
        None => writer.write(&record),
    };
    let rest = reader.by_ref().inspect(|record| unmatched.learn(record));
    let rest = rest.flat_map(|record| extract.apply(record));
    opening.into_iter().chain(rest).try_for_each(&mut write)?;

    // The copy is closed and whole, but must not pass for all that happened.
    let mut ending = reader.finish();
    for text in ending.warnings.clone() {
        write(Record::Event(Event {
            time_ns: header.start_ns,
            kind: EventKind::Warning,
            mount: None,
            text,
        }))?;
    }
    if !extract.has_begun() {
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
