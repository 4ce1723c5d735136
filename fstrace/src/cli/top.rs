//! `fstrace top`: the full-screen view, live or of a capture.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;
use clap::error::ErrorKind;
use jiff::tz::TimeZone;
use ratatui::crossterm::event::Event;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::MissedTickBehavior;

use super::filter::FilterArgs;
use super::live::{self, LiveArgs};
use super::screen::Screen;
use super::signals::Signals;
use super::window::WindowArgs;
use crate::analysis::{Query, SteadyClock};
use crate::capture::Reader;
use crate::live::{Session, Waiting};
use crate::view::top::{History, Top};

/// Someone is watching, so native counters are read more often than for a capture.
const STATS_INTERVAL: Duration = Duration::from_secs(5);
/// How long a capture is read before keys get their turn.
const READING_TURN: Duration = Duration::from_millis(200);

#[derive(Args)]
#[command(after_help = "\
Examples:
  fstrace top                                 this node's jobs; on a Lustre server, job_stats
  fstrace top --job 4112 --layer all          one job, in every layer
  fstrace top --source ceph-perf-stats        with every client of a Ceph cluster
  fstrace top run.json --from 14:05           step through a capture

In it, ? lists the keys.")]
pub struct TopArgs {
    /// A capture to step through [default: trace this node]
    capture: Option<PathBuf>,
    /// The length of an interval; for a capture, how long each is shown while it plays
    #[arg(short, long, value_name = "DURATION", default_value = "1s", value_parser = live::interval)]
    interval: Duration,
    #[command(flatten)]
    window: WindowArgs,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    live: LiveArgs,
}

enum Source {
    Live(Box<Session>),
    /// None once it has been read to its end.
    Capture(Option<Box<Reader>>, tokio::time::Interval),
}

impl TopArgs {
    pub fn run(self) -> Result<ExitCode> {
        if self.window.is_set() && self.capture.is_none() {
            let mistake = "--from and --to choose a part of a capture; name one\n";
            return Err(clap::Error::raw(ErrorKind::MissingRequiredArgument, mistake).into());
        }
        live::block_on(self.watch())?;
        Ok(ExitCode::SUCCESS)
    }

    async fn watch(self) -> Result<()> {
        let mut query = Query {
            filter: match self.capture {
                Some(_) => self.filter.to_filter()?,
                None => self.live.filter(&self.filter, Waiting::Never)?,
            },
            ..Query::default()
        };
        Screen::check()?;
        let settings =
            self.live
                .settings_every(query.filter.clone(), self.interval, STATS_INTERVAL);
        let zone = settings
            .stats
            .parse
            .time_zone
            .clone()
            .unwrap_or_else(TimeZone::system);
        let reader = self.capture.as_deref().map(Reader::open).transpose()?;
        let (mut signals, mut quit) = (Signals::listen()?, signal(SignalKind::quit())?);
        let (header, mut source) = match reader {
            Some(reader) => {
                let start = SteadyClock::new(reader.header()).reached();
                query.window = self.window.resolve(start.steady_ns, &zone)?;
                let mut ticks = tokio::time::interval(self.interval);
                ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
                (
                    reader.header().clone(),
                    Source::Capture(Some(Box::new(reader)), ticks),
                )
            }
            None => {
                let session = Session::start(settings).await?;
                (session.header().clone(), Source::Live(Box::new(session)))
            }
        };
        let history = History::new(&header, &query).with_context(|| {
            format!(
                "--host leaves out {}, which is the only node here",
                crate::escape::safe(&header.host)
            )
        })?;
        let has_colour = std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
        let mut top = Top::new(history, self.capture.is_none(), zone, has_colour);
        let mut screen = Screen::open()?;
        loop {
            screen.draw(|frame| top.draw(frame))?;
            tokio::select! {
                biased;
                () = signals.next() => return Ok(()),
                _ = quit.recv() => return Ok(()),
                event = screen.event() => match event {
                    None => return Ok(()),
                    Some(Event::Key(key)) if !top.press(key) => return Ok(()),
                    Some(_) => {}
                },
                fed = source.feed(&mut top) => fed?,
            }
        }
    }
}

impl Source {
    /// Returns when there is something new to show. Nothing is lost if it is cancelled.
    async fn feed(&mut self, top: &mut Top) -> Result<()> {
        match self {
            Self::Live(session) => {
                let records = session.next().await?;
                records
                    .into_iter()
                    .for_each(|record| top.history.push(record));
                top.tick();
            }
            Self::Capture(reader, _) if top.wants_more() => {
                tokio::task::yield_now().await;
                read(reader, top);
            }
            Self::Capture(reader, ticks) => {
                ticks.tick().await;
                top.tick();
                read(reader, top);
            }
        }
        Ok(())
    }
}

fn read(reader: &mut Option<Box<Reader>>, top: &mut Top) {
    let start = Instant::now();
    while top.wants_more() && start.elapsed() < READING_TURN {
        match reader.as_mut().and_then(Iterator::next) {
            Some(record) => top.history.push(record),
            None => top.end(
                &reader
                    .take()
                    .map(|it| it.finish().warnings)
                    .unwrap_or_default(),
            ),
        }
    }
}
