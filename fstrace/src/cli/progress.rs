//! Progress bars. They are drawn on standard error, only if that is a terminal, and leave no trace.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::model::{Record, grow};
use crate::units;

/// Smaller files load too fast for a bar to be read.
const LARGE: u64 = 8 << 20;
const REDRAW: Duration = Duration::from_millis(250);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Hides the bars while `write` runs.
pub fn above<T>(write: impl FnOnce() -> T) -> T {
    BARS.suspend(write)
}

fn style(template: &str) -> ProgressStyle {
    let style = ProgressStyle::with_template(template);
    style
        .unwrap_or_else(|_| ProgressStyle::default_bar())
        .progress_chars("=> ")
}

fn show(bar: &ProgressBar) {
    if std::io::stderr().is_terminal() {
        BARS.add(bar.clone()).enable_steady_tick(REDRAW);
    }
}

/// The bar for reading files. It is erased when this is dropped.
pub struct Loading(ProgressBar);

impl Loading {
    /// The bar stays hidden until [`show`](Self::show) is called.
    pub fn new<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        let bar = ProgressBar::hidden();
        bar.set_style(style(
            "reading [{wide_bar}] {bytes} of {total_bytes}, {eta} left",
        ));
        let loading = Self(bar);
        loading.expect(files);
        loading
    }

    pub fn expect<'a>(&self, files: impl IntoIterator<Item = &'a PathBuf>) {
        let sizes = files
            .into_iter()
            .filter_map(|file| Some(file.metadata().ok()?.len()));
        self.0.set_length(sizes.fold(0, u64::saturating_add));
    }

    /// Shows a spinner instead, for a reader that cannot tell how far it is.
    pub fn without_position(self) -> Self {
        self.0
            .set_style(style("reading {total_bytes} {spinner} {elapsed}"));
        self
    }

    pub fn show(&self) {
        if self.0.length().is_some_and(|bytes| bytes >= LARGE) {
            show(&self.0);
        }
    }

    pub fn counter(&self) -> ByteCounter {
        ByteCounter(self.0.clone())
    }
}

/// Moves the bar on as files are read.
pub struct ByteCounter(ProgressBar);

impl ByteCounter {
    pub fn watch<R: std::io::Read>(&self, file: R) -> indicatif::ProgressBarIter<R> {
        self.0.wrap_read(file)
    }
}

impl Drop for Loading {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

/// The bar of a running `record`. It is erased when this is dropped.
pub struct Recording {
    bar: ProgressBar,
    calls: u64,
    lost: u64,
}

impl Recording {
    pub fn start(duration: Option<Duration>) -> Self {
        let bar = ProgressBar::hidden();
        bar.set_style(match duration {
            None => style("recording {spinner} {elapsed_precise} {msg} (Ctrl-C ends it)"),
            Some(duration) => style("recording [{done}] {elapsed_precise} {msg}").with_key(
                "done",
                move |state: &indicatif::ProgressState, out: &mut dyn std::fmt::Write| {
                    let done = state.elapsed().div_duration_f64(duration).min(1.0);
                    let _ = write!(out, "{:<24}", "=".repeat((done * 24.0) as usize));
                },
            ),
        });
        show(&bar);
        Self {
            bar,
            calls: 0,
            lost: 0,
        }
    }

    pub fn count(&mut self, records: &[Record]) {
        for record in records {
            if let Record::Interval(interval) = record {
                // Layers see the same calls, so only the busiest is counted.
                let mut layers = std::collections::BTreeMap::<_, u64>::new();
                for row in &interval.rows {
                    grow(layers.entry(row.layer).or_default(), row.count);
                }
                grow(&mut self.calls, layers.into_values().max().unwrap_or(0));
                grow(&mut self.lost, interval.lost.total());
            }
        }
        let (calls, lost) = (units::counted(self.calls, "call"), units::count(self.lost));
        self.bar
            .set_message(format!("{calls} on the node, {lost} lost"));
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
