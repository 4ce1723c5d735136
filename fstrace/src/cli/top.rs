//! `fstrace top`: the full-screen view, live or of a capture.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use jiff::tz::TimeZone;
use ratatui::crossterm::event::Event;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::MissedTickBehavior;

use super::filter::FilterArgs;
use super::live::{LiveArgs, interval};
use super::query::PlaceArgs;
use super::screen::Screen;
use super::window::WindowArgs;
use crate::analysis::{By, History, Query, Replay};
use crate::capture::Reader;
use crate::live::{self, Session, Signals, Sink, Waiting};
use crate::model::{Header, Record};
use crate::view::top::Top;

/// Someone is watching, so native counters are read more often than for a capture.
const STATS_INTERVAL: Duration = Duration::from_secs(5);
/// How long a capture is read at a time before key presses are handled again.
const READING_TURN: Duration = Duration::from_millis(200);

#[derive(Args)]
#[command(after_help = "\
Examples:
  fstrace top                                 this node's jobs; on a Lustre server, job_stats
  fstrace top --job 4112 --layer all          one job, in every layer
  fstrace top --by file --path /scratch/run   the busiest files under one directory
  fstrace top --source ceph-perf-stats        with every client of a Ceph cluster
  fstrace top run.json --from 14:05           step through a capture

In it, ? lists the keys.")]
pub struct TopArgs {
    /// A capture to step through [default: trace this node]
    capture: Option<PathBuf>,
    /// The length of an interval; for a capture, how long each is shown while it plays
    #[arg(short, long, value_name = "DURATION", default_value = "1s", value_parser = interval)]
    interval: Duration,
    /// Open on the pane of files, by file or by directory
    #[arg(long, value_name = "KEY", value_parser = PossibleValuesParser::new(["file", "dir"]).try_map(|it| <By as clap::ValueEnum>::from_str(&it, true)))]
    by: Option<By>,
    #[command(flatten)]
    places: PlaceArgs,
    #[command(flatten)]
    window: WindowArgs,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    live: LiveArgs,
}

/// The view on the terminal, and the keys that steer it.
struct TopScreen {
    top: Top,
    screen: Screen,
    quit: Signal,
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
            by: Vec::from_iter(self.by),
            ..Query::default()
        };
        Screen::check()?;
        let settings =
            self.live
                .settings_every(query.filter.clone(), self.interval, STATS_INTERVAL);
        query = self.places.narrow(query);
        let zone = settings
            .stats
            .parse
            .time_zone
            .clone()
            .unwrap_or_else(TimeZone::system);
        let reader = self.capture.as_deref().map(Reader::open).transpose()?;
        let (mut signals, quit) = (Signals::listen()?, signal(SignalKind::quit())?);
        let Some(replay) = reader.map(Replay::from) else {
            let mut session = Session::start(settings).await?;
            let mut screen = self.open(session.header(), &query, zone, quit)?;
            return live::run(&mut session, &mut screen, &mut signals).await;
        };
        query.window = self.window.resolve(replay.steady_start_ns(), &zone)?;
        let screen = self.open(&replay.header, &query, zone, quit)?;
        let played = signals.unless_told(screen.play(replay, self.interval));
        played.await.unwrap_or(Ok(()))
    }

    fn open(
        &self,
        header: &Header,
        query: &Query,
        zone: TimeZone,
        quit: Signal,
    ) -> Result<TopScreen> {
        let history = History::new(header, query).with_context(|| {
            format!(
                "--host leaves out {}, which is the only node here",
                crate::escape::safe(&header.host)
            )
        })?;
        let has_colour = std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
        Ok(TopScreen {
            top: Top::new(history, self.capture.is_none(), zone, has_colour),
            screen: Screen::open()?,
            quit,
        })
    }
}

impl Sink<Vec<Record>> for TopScreen {
    fn add(&mut self, records: Vec<Record>) -> Result<()> {
        records.into_iter().for_each(|it| self.top.history.push(it));
        self.top.tick();
        Ok(())
    }

    async fn next_event(&mut self) -> Result<ControlFlow<()>> {
        self.screen.draw(|frame| self.top.draw(frame))?;
        let goes_on = tokio::select! {
            biased;
            _ = self.quit.recv() => false,
            event = self.screen.event() => match event {
                Some(Event::Key(key)) => self.top.press(key),
                other => other.is_some(),
            },
        };
        Ok(match goes_on {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        })
    }
}

impl TopScreen {
    /// Reads a capture only as far as the view has come, and shows each interval for `pace`.
    async fn play(mut self, replay: Replay<Reader>, pace: Duration) -> Result<()> {
        let mut replay = Some(replay);
        let mut ticks = tokio::time::interval(pace);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let wants_more = self.top.wants_more();
            tokio::select! {
                biased;
                flow = self.next_event() => match flow? {
                    ControlFlow::Break(()) => return Ok(()),
                    ControlFlow::Continue(()) => continue,
                },
                () = tokio::task::yield_now(), if wants_more => {}
                _ = ticks.tick(), if !wants_more => self.top.tick(),
            }
            let start = Instant::now();
            while self.top.wants_more() && start.elapsed() < READING_TURN {
                match replay.as_mut().and_then(Iterator::next) {
                    Some(record) => self.top.history.push(record),
                    None => {
                        let warnings = replay.take().map(|it| it.finish().warnings);
                        self.top.end(&warnings.unwrap_or_default());
                    }
                }
            }
        }
    }
}
