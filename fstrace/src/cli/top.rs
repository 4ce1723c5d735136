//! `fstrace top`: the full-screen view, live or of a capture.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::tz::TimeZone;
use ratatui::crossterm::event::Event;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::MissedTickBehavior;

use super::filter::FilterArgs;
use super::input::{Captures, HistoryUse};
use super::live::{LiveArgs, interval};
use super::query::PlaceArgs;
use super::replay::Playback;
use super::screen::Screen;
use super::window::{TimeAnchor, WindowArgs, WindowBound};
use crate::analysis::{By, History, Query};
use crate::live::{self, Session, Signals, Sink, Waiting};
use crate::model::{Header, Record};
use crate::view::top::Top;

/// Someone is watching, so native counters are read more often than for a capture.
const STATS_INTERVAL: Duration = Duration::from_secs(5);
/// How long a capture is read at a time before key presses are handled again.
const READING_TURN: Duration = Duration::from_millis(200);
/// A history is read from this long before the time that is shown, so that one can step back.
const LEAD_NS: u64 = 600_000_000_000;

#[derive(Args)]
#[command(after_help = "\
Examples:
  fstrace top                                 this node's jobs; on a Lustre server, job_stats
  fstrace top --job 4112 --layer all          one job, in every layer
  fstrace top --by file --path /scratch/run   the busiest files under one directory
  fstrace top --source ceph-perf-stats        with every client of a Ceph cluster
  fstrace top run.json --from 14:05           step through a capture
  fstrace top /var/lib/fstrace                the node's history, in which g goes to a time

In it, ? lists the keys.")]
pub struct TopArgs {
    /// Captures to step through, or the folders of one node or many [default: trace this node]
    #[arg(value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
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
    anchor: TimeAnchor,
    zone: TimeZone,
    /// A time that the user has asked for, and that the view has not been told of.
    asked_ns: Option<u64>,
}

impl TopArgs {
    pub fn run(self) -> Result<ExitCode> {
        if self.captures.is_empty() {
            self.window.refuse_without_capture()?;
        }
        live::block_on(self.watch())?;
        Ok(ExitCode::SUCCESS)
    }

    async fn watch(self) -> Result<()> {
        let mut query = Query {
            filter: match self.captures.is_empty() {
                false => self.filter.to_filter()?,
                true => self.live.filter(&self.filter, Waiting::Never)?,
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
        query.zone = Some(zone.clone());
        let (mut signals, quit) = (Signals::listen()?, signal(SignalKind::quit())?);
        if self.captures.is_empty() {
            let mut session = Session::start(settings).await?;
            let anchor = TimeAnchor::of_captures(session.header().start_ns);
            let top = self.view(session.header(), &query, &zone)?;
            let mut screen = TopScreen::open(top, quit, anchor, zone)?;
            return live::run(&mut session, &mut screen, &mut signals).await;
        }
        let played = signals.unless_told(self.play(query, zone, quit));
        played.await.unwrap_or(Ok(()))
    }

    async fn play(&self, mut query: Query, zone: TimeZone, quit: Signal) -> Result<()> {
        let mut captures = Captures::find(&self.captures);
        query.window = captures.window(&self.window, &zone)?;
        let anchor = captures.anchor().unwrap_or(TimeAnchor::of_captures(0));
        let history = captures
            .history_span()
            .map(|it| it.within(query.window.span()));
        // Without --from, a history of many days opens at its end.
        let latest = history.filter(|_| query.window.wall.start_ns == 0);
        let (top, mut playback) = self.read(captures, &query, &zone, latest.map(|it| it.end_ns))?;
        let mut screen = TopScreen::open(top, quit, anchor, zone.clone())?;
        while let Some(time_ns) = screen
            .play(playback, self.interval, history.is_some())
            .await?
        {
            let captures = Captures::find(&self.captures);
            (screen.top, playback) = self.read(captures, &query, &zone, Some(time_ns))?;
        }
        Ok(())
    }

    /// With `time_ns`, a history is read from shortly before that, and the view goes there.
    fn read(
        &self,
        mut captures: Captures,
        query: &Query,
        zone: &TimeZone,
        time_ns: Option<u64>,
    ) -> Result<(Top, Playback)> {
        let mut query = query.clone();
        let whole = query.window.span();
        let nearest_ns = time_ns.and_then(|it| captures.nearest_in_history(it, whole));
        let start_ns = nearest_ns.map_or(0, |it| it.saturating_sub(LEAD_NS));
        query.window.wall.start_ns = query.window.wall.start_ns.max(start_ns);
        captures.choose(query.window, HistoryUse::for_stepping(&query));
        let playback = Playback::new(captures, &mut query, None)?;
        let mut top = self.view(&playback.header, &query, zone)?;
        time_ns.into_iter().for_each(|it| top.go_to(it));
        Ok((top, playback))
    }

    fn view(&self, header: &Header, query: &Query, zone: &TimeZone) -> Result<Top> {
        let history = History::new(header, query).with_context(|| {
            format!(
                "--host leaves out {}, which is the only node here",
                crate::escape::safe(&header.host)
            )
        })?;
        let has_colour = std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
        Ok(Top::new(
            history,
            self.captures.is_empty(),
            zone.clone(),
            has_colour,
        ))
    }
}

impl Sink<Vec<Record>> for TopScreen {
    fn add(&mut self, records: Vec<Record>) -> Result<()> {
        records.into_iter().for_each(|it| self.top.push(it));
        self.top.tick();
        Ok(())
    }

    async fn next_event(&mut self) -> Result<ControlFlow<()>> {
        if let Some(time_ns) = self.asked_ns.take() {
            self.top.go_to(time_ns);
        }
        self.screen.draw(|frame| self.top.draw(frame))?;
        let goes_on = tokio::select! {
            biased;
            _ = self.quit.recv() => false,
            event = self.screen.event() => match event {
                Some(Event::Key(key)) => self.top.press(key),
                other => other.is_some(),
            },
        };
        if let Some(text) = self.top.take_asked_time() {
            let anchor = self
                .top
                .shown_ns()
                .map_or(self.anchor, |it| self.anchor.around(it));
            let bound = WindowBound::parse(&text).ok();
            self.asked_ns = bound.and_then(|it| it.resolve(anchor, &self.zone).ok());
            if self.asked_ns.is_none() {
                self.top.refuse_time(text);
            }
        }
        Ok(match goes_on {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        })
    }
}

impl TopScreen {
    fn open(top: Top, quit: Signal, anchor: TimeAnchor, zone: TimeZone) -> Result<Self> {
        Ok(Self {
            top,
            screen: Screen::open()?,
            quit,
            anchor,
            zone,
            asked_ns: None,
        })
    }

    /// Reads a capture only as far as the view has come, and shows each interval for `pace`. If it
    /// `is_history`, gives a time that the user asks for and that is quicker to open anew.
    async fn play(
        &mut self,
        playback: Playback,
        pace: Duration,
        is_history: bool,
    ) -> Result<Option<u64>> {
        let mut playback = Some(playback);
        let mut ticks = tokio::time::interval(pace);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let is_far = |it: &mut u64| {
                self.top
                    .history
                    .span()
                    .is_none_or(|read| !read.contains(*it))
            };
            if let Some(time_ns) = self.asked_ns.take_if(|it| is_history && is_far(it)) {
                return Ok(Some(time_ns));
            }
            if let Some(time_ns) = self.asked_ns.take() {
                self.top.go_to(time_ns);
            }
            let wants_more = self.top.wants_more();
            tokio::select! {
                biased;
                flow = self.next_event() => match flow? {
                    ControlFlow::Break(()) => return Ok(None),
                    ControlFlow::Continue(()) => continue,
                },
                () = tokio::task::yield_now(), if wants_more => {}
                _ = ticks.tick(), if !wants_more => self.top.tick(),
            }
            let start = Instant::now();
            while self.top.wants_more() && start.elapsed() < READING_TURN {
                match playback.as_mut().and_then(Iterator::next) {
                    Some(record) => self.top.push(record),
                    None => self
                        .top
                        .end(&playback.take().map(Playback::finish).unwrap_or_default()),
                }
            }
        }
    }
}
