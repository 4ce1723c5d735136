//! Takes the text of `volume profile`, `volume top`, an io-stats dump or a `.meta` profile, and
//! gives a block for each window, translator or listed file.

use super::blocks::{self, BYTES_READ, BYTES_WRITTEN, Fop, TimeUnit};
use super::sample_log::{SampleLog, is_date};
use super::{LOCKED, explain_failure, version_in};
use crate::counters::Block;
use crate::fs::gluster::counters::{GLUSTER_DUMP, GLUSTER_META, GLUSTER_PROFILE};
use crate::model::{Counter, Text, Window};
use crate::stats::parse::{LineError, LineParser, ParseContext, scan};

pub fn begins(line: &[u8]) -> bool {
    str::from_utf8(line).is_ok_and(|line| {
        brick(line).is_some()
            || is_failure(line)
            || heading(line).is_some()
            || translator(line).is_some()
    })
}

/// With `nfs`, a profile lists Gluster's NFS servers in place of bricks.
fn brick(line: &str) -> Option<&str> {
    (line.strip_prefix("Brick: ")).or(line.strip_prefix("NFS Server : "))
}

fn is_failure(line: &str) -> bool {
    line.starts_with("Profile on Volume ") || scan::starts_with_any(line.as_bytes(), &LOCKED)
}

/// The volume in a command that a saved session shows, such as `# gluster v profile gv0 info`.
fn volume_asked(line: &str) -> Option<&str> {
    let words = line.split_whitespace();
    let mut words = words.skip_while(|word| !word.ends_with("gluster"));
    words.find(|word| *word == "profile")?;
    words.next().filter(|name| scan::is_name(name))
}

/// `Cumulative Stats:` in a profile, or `=== Interval 3 stats ===` in a dump.
fn heading(line: &str) -> Option<(&'static str, Window)> {
    let (source, title) = match line.strip_prefix("=== ") {
        Some(title) => (GLUSTER_DUMP, title.strip_suffix(" stats ===")?),
        None => (GLUSTER_PROFILE, line.strip_suffix(" Stats:")?),
    };
    match title.split(' ').next()? {
        "Cumulative" => Some((source, Window::Cumulative)),
        "Interval" => Some((source, Window::Interval)),
        _ => None,
    }
}

/// The name in a heading such as `[tv-client-0.latency]`.
fn translator(line: &str) -> Option<&str> {
    line.strip_prefix('[')?.strip_suffix(".latency]")
}

/// The kind of list that the current lines belong to.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum FileList {
    #[default]
    None,
    Calls,
    Throughput,
    /// A dump's lists of files, which are not kept.
    Skipped,
}

#[derive(Default)]
pub struct ProfileParser {
    volume: Option<Text>,
    brick: Option<Text>,
    /// The windows that `brick` has had. One that comes again shows that a brick's name was lost.
    windows: Vec<Window>,
    block: Option<Block>,
    /// The sizes that head the columns of block counts.
    sizes: Vec<u64>,
    list: FileList,
    /// Only `top open` reveals which calls it counts, by a line on open descriptors.
    lists_opens: bool,
    samples: SampleLog,
}

impl ProfileParser {
    fn close(&mut self) {
        if let Some(block) = self.block.take() {
            self.samples.add(block);
        }
        self.list = FileList::None;
    }

    fn open(&mut self, source: &str, window: Window, cx: &mut ParseContext) -> &mut Block {
        self.close();
        let mut block = Block::new(cx.subject(source));
        block.subject.window = Some(window);
        if source == GLUSTER_PROFILE {
            if self.windows.contains(&window) {
                self.brick = None;
            }
            block = blocks::profile(self.brick.as_deref(), self.volume.as_deref(), window, cx);
        }
        self.windows.push(window);
        self.block.insert(block)
    }

    /// Takes `line` if it is a heading, a command or a message, and tells whether it was.
    fn take_heading(&mut self, line: &str, cx: &mut ParseContext) -> bool {
        if let Some(brick) = brick(line) {
            self.close();
            self.brick = Some(brick.into());
            self.windows.clear();
            self.lists_opens = false;
            cx.explain_emptiness("it lists bricks, but no counters");
        } else if let Some((source, window)) = heading(line) {
            self.open(source, window, cx);
        } else if let Some(name) = translator(line) {
            // Reading such a profile resets it.
            let block = self.open(GLUSTER_META, Window::Interval, cx);
            block.subject.target = Some(name.into());
        } else if is_failure(line) {
            explain_failure(line, cx.line, cx);
        } else if let Some(volume) = volume_asked(line) {
            self.volume = Some(volume.into());
        } else if line.starts_with("======") && line.contains(' ') {
            self.list = FileList::Skipped;
        } else if line.starts_with("Count") && line.ends_with("filename") {
            self.list = FileList::Calls;
        } else if line.starts_with("MBps") {
            self.list = FileList::Throughput;
        } else if let Some(version) = version_in(line.as_bytes()) {
            cx.release = Some(version);
        } else {
            let known = ["%-latency", "Fop ", "Cleared stats", "Throughput "];
            return scan::starts_with_any(line.as_bytes(), &known)
                || scan::is_rule(line.as_bytes());
        }
        true
    }

    /// `Current open fds: 0, Max open fds: 4, …`, which a dump spells with `fd's`.
    fn descriptors(&mut self, line: &str) -> Option<()> {
        let mut numbers = line.split([' ', ',']).filter_map(|word| word.parse().ok());
        let (now, most) = (numbers.next()?, numbers.next()?);
        if let Some(block) = &mut self.block {
            for gauge in blocks::open_fds(now, most) {
                block.add(&gauge);
            }
        } else {
            self.lists_opens = true;
            let block = blocks::top_brick(self.brick.as_ref()?, now, most);
            self.samples.add(block);
        }
        Some(())
    }

    fn listed_file(&mut self, line: &str) -> Option<()> {
        let (number, rest) = line.split_once(char::is_whitespace)?;
        let mut file = rest.trim_start();
        let counter = if self.list == FileList::Throughput {
            let before_date = file.rsplit_once(" 20");
            file = before_date.map_or(file, |(file, _)| file.trim_end());
            blocks::throughput(scan::real(number)?)?
        } else {
            let name = if self.lists_opens { "open" } else { "calls" };
            Counter::counted(name, number.parse().ok()?)
        };
        let block = blocks::top_file(self.brick.as_ref()?, file, counter);
        self.samples.add(block);
        Some(())
    }

    fn labelled_line(&mut self, label: &str, values: &str) -> Option<()> {
        let block = self.block.as_mut()?;
        let mut values = values.split_whitespace();
        let mut first = || values.next()?.parse::<u64>().ok();
        let direction = match label {
            "Duration" => {
                block.length_ns = Some(first()?.checked_mul(scan::SECOND_NS)?);
                return Some(());
            }
            "Data Read" | "BytesRead" => return self.put(blocks::bytes(BYTES_READ, first()?)),
            "Data Written" | "BytesWritten" => {
                return self.put(blocks::bytes(BYTES_WRITTEN, first()?));
            }
            "Block Size" => {
                self.sizes.clear();
                let sizes = values.map(|size| size.trim_end_matches(['b', 'B', '+']).parse().ok());
                self.sizes = sizes.collect::<Option<_>>()?;
                return Some(());
            }
            "No. of Reads" | "Read Count" => "read",
            "No. of Writes" | "Write Count" => "write",
            _ => return None,
        };
        let counts: Option<Vec<u64>> = values.map(|count| count.parse().ok()).collect();
        let counts = counts.filter(|counts| counts.len() == self.sizes.len())?;
        (self.sizes.clone().into_iter().zip(counts))
            .filter_map(|(size, count)| blocks::block_size(direction, size, count))
            .try_for_each(|counter| self.put(counter))
    }

    /// A repeated counter belongs to another block whose heading was lost, so it ends this block.
    fn put(&mut self, counter: Counter) -> Option<()> {
        if !self.block.as_mut()?.push_new(counter) {
            self.close();
            return None;
        }
        Some(())
    }

    fn fop(&mut self, line: &str, cx: &mut ParseContext) -> Option<()> {
        let words: Vec<_> = line.split_whitespace().take(10).collect();
        // A dump writes `us` whatever the unit; in `volume profile`, `us` is really microseconds.
        let (name, count, [mean, min, max], label, unit_of_us) = match words[..] {
            [_share, mean, label, min, _, max, _, count, name] => {
                (name, count, [mean, min, max], label, TimeUnit::Microseconds)
            }
            [name, count, mean, label, min, _, max, _] => {
                (name, count, [mean, min, max], label, TimeUnit::OfRelease)
            }
            _ => return None,
        };
        let name = Some(name).filter(|name| scan::is_name(name))?;
        let fop = Fop {
            calls: Counter::counted(name, count.parse().ok()?),
            mean: scan::real(mean)?,
            min: Some(scan::real(min)?),
            max: Some(scan::real(max)?),
            unit: match label {
                "ns" => TimeUnit::Nanoseconds,
                "us" => unit_of_us,
                _ => return None,
            },
        };
        self.put(fop.counter(cx))
    }

    /// `tv.latency.STAT = AVG:3384.0 CNT:3 TOTAL:10152 MIN:2472 MAX:4118`, or in release 6
    /// `mean,count,total`.
    fn meta_fop(&mut self, key: &str, figures: &str) -> Option<()> {
        let field = |name: &str| {
            let mut words = figures.split_whitespace();
            scan::whole(words.find_map(|word| word.strip_prefix(name))?.as_bytes())
        };
        let mut counter = Counter::new(key.rsplit_once(".latency.")?.1, Some(Counter::NS));
        if let [_mean, count, total] = figures.split(',').collect::<Vec<_>>()[..] {
            counter.count = Some(count.parse().ok()?);
            counter.sum = Some(scan::rounded(scan::real(total)?)?);
        } else {
            counter.count = Some(field("CNT:")?);
            counter.sum = Some(field("TOTAL:")?);
            counter.min = Some(field("MIN:")?);
            counter.max = Some(field("MAX:")?);
        }
        self.put(counter)
    }
}

impl LineParser for ProfileParser {
    fn title(&mut self, line: &[u8], cx: &mut ParseContext) {
        // Above the first counters, a line that is not understood does no harm.
        self.line(line, cx).ok();
    }

    fn line(&mut self, line: &[u8], cx: &mut ParseContext) -> Result<(), LineError> {
        let line = String::from_utf8_lossy(line);
        let line = line.trim();
        self.block.iter().for_each(|block| cx.check_size(block));
        if self.take_heading(line, cx) {
            return Ok(());
        }
        let read = match self.list {
            FileList::Skipped => None,
            FileList::Calls | FileList::Throughput => self.listed_file(line),
            FileList::None if line.starts_with("Current open fd") => self.descriptors(line),
            FileList::None => match (line.split_once('='), line.split_once(':')) {
                (Some((key, figures)), _) => self.meta_fop(key.trim(), figures.trim()),
                (_, Some((label, values))) => self.labelled_line(label.trim(), values),
                _ => self.fop(line, cx),
            },
        };
        if read.is_some() || (self.list == FileList::Skipped && line.contains('/')) {
            return Ok(());
        }
        // The current block belongs to the date above it, so it is closed first.
        if is_date(line.as_bytes()) {
            self.close();
            self.samples.line(line.as_bytes(), || cx.time_zone());
            return Ok(());
        }
        if scan::is_prompt(line.as_bytes()) {
            self.volume = None;
        }
        match self.list {
            FileList::Skipped => Ok(()),
            _ => Err("expected a line of a Gluster profile"),
        }
    }

    fn note_damage(&mut self) {
        if let Some(block) = &mut self.block {
            block.partial = true;
        }
    }

    fn is_skipping(&self) -> bool {
        self.list == FileList::Skipped
    }

    fn finish(mut self: Box<Self>, cx: &mut ParseContext) {
        self.close();
        self.samples.finish(cx);
    }
}
