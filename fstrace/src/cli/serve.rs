//! `fstrace serve`: traces this node as a service, and gives Prometheus metrics and per-job
//! captures.

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::duration;
use super::filter::FilterArgs;
use super::live::{LiveArgs, interval};
use crate::live::{self, RestSettings, Session, Signals, Sink, Waiting};
use crate::serve::{self, CaptureStore, Listener, Service};

/// How old the metrics can be.
const REFRESH: Duration = Duration::from_secs(1);
/// The same on a node where nothing happens.
const LONGEST_REST: Duration = Duration::from_secs(10);
const JOB_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Args)]
#[command(after_help = "\
Examples:
  fstrace serve
  fstrace serve --listen :9859 --keep /var/lib/fstrace
  fstrace why 4112
  fstrace report /var/lib/fstrace --from 'yesterday 10:00' --to 10:30")]
pub struct ServeArgs {
    /// Where Prometheus finds /metrics: HOST:PORT, a PORT on loopback, or :PORT for every network
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9859", value_parser = address)]
    listen: SocketAddr,
    /// TLS and passwords for the metrics, in the YAML file that Prometheus's exporters take
    #[arg(long = "web.config.file", value_name = "FILE")]
    web_config_file: Option<PathBuf>,
    /// Stay under this many series, by summing the least busy as "other"
    #[arg(long, value_name = "N", default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1000..=1_000_000))]
    max_series: u32,
    /// Drop the series of a job or mount this long after it has left the node
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
    expire: Duration,
    /// Keep a capture of every job in this folder, for its owner, and the node's history, for root
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// The length of an interval in the jobs' captures [default: 60s, and longer once a capture
    /// grows by over 4.5 MB a day]
    #[arg(short, long, value_name = "DURATION", value_parser = interval, requires = "keep")]
    interval: Option<Duration>,
    /// The length of an interval in the node's history
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = interval, requires = "keep")]
    history_interval: Duration,
    /// Keep the node's history for this many days; 0 keeps none
    #[arg(long, value_name = "N", default_value_t = 14, requires = "keep")]
    history_days: u16,
    /// Stay under this size: the oldest captures are removed, and old history is made coarser
    #[arg(long, value_name = "SIZE", default_value = "1G", value_parser = size, requires = "keep")]
    max_size: u64,
    /// Past this many of a job's processes in an interval, fold the least busy together
    #[arg(long, value_name = "N", default_value_t = 256, requires = "keep")]
    max_processes: usize,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    live: LiveArgs,
}

impl ServeArgs {
    pub fn run(self) -> Result<ExitCode> {
        live::block_on(self.serve()).map(|()| ExitCode::SUCCESS)
    }

    async fn serve(self) -> Result<()> {
        let filter = self.live.filter(&self.filter, Waiting::IfPlausible)?;
        let mut signals = Signals::listen()?;
        let listener = Listener::bind(self.listen, self.web_config_file).await?;
        let history_age = Duration::from_hours(24 * u64::from(self.history_days));
        let interval = self.interval.unwrap_or(JOB_INTERVAL);
        let store = match self.keep {
            Some(folder) => match signals
                .unless_told(CaptureStore::open(folder, self.max_size, history_age))
                .await
            {
                Some(store) => Some(store?),
                None => return Ok(()),
            },
            None => None,
        };
        let mut tracing = self.live.settings(
            filter.clone(),
            interval.min(self.history_interval).min(REFRESH),
        );
        tracing.wait = true;
        tracing.rests = Some(RestSettings {
            longest: LONGEST_REST.min(interval).min(self.history_interval),
            interval: tracing.interval,
        });
        // No metric tells of files.
        tracing.trace.max_files.take_if(|_| store.is_none());
        let settings = serve::ServiceSettings {
            filter,
            job_variables: tracing.trace.job_variables.clone(),
            max_series: self.max_series as usize,
            expire: self.expire,
            interval,
            is_paced: self.interval.is_none(),
            history_interval: (self.history_days > 0).then_some(self.history_interval),
            max_processes: self.max_processes,
            max_files: tracing.trace.max_files.unwrap_or(0),
        };
        let mut session = Session::start(tracing).await?;
        let mut service = Service::new(session.header(), settings, store);
        service.add(session.take_opening())?;
        let _ = writeln!(
            std::io::stderr(),
            "serving {}\ntracing {}",
            listener.url()?,
            session.summary()
        );
        tokio::spawn(listener.serve(service.page()));

        let ran = live::run(&mut session, &mut service, &mut signals).await;
        let end = session.finish(&mut service).await;
        ran.and(service.close().await).and(end.map(drop))
    }
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let (host, port) = match text.strip_prefix(':') {
        Some(port) => (Ipv4Addr::UNSPECIFIED, port),
        None => (Ipv4Addr::LOCALHOST, text),
    };
    let bare = port.parse::<u16>().ok().map(|port| (host, port).into());
    bare.or_else(|| text.to_socket_addrs().ok()?.next())
        .ok_or_else(|| {
            "give an address of this node and a port, such as 192.0.2.7:9859, [::1]:9859 or :9859"
                .to_owned()
        })
}

fn size(text: &str) -> Result<u64, String> {
    const LEAST: f64 = 65536.0;
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = text[number.len()..].to_ascii_uppercase();
    let unit = unit
        .strip_suffix("IB")
        .or(unit.strip_suffix('B'))
        .unwrap_or(&unit);
    let power = ["", "K", "M", "G", "T"].iter().position(|it| *it == unit);
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) => Some(number * 1024f64.powi(power as i32))
            .filter(|bytes| *bytes >= LEAST)
            .map(|bytes| bytes as u64)
            .ok_or_else(|| "captures need at least 64K".to_owned()),
        _ => Err("a size is a number and K, M, G or T, such as 500M".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_empty_host_or_a_named_one_leaves_loopback() {
        for (text, meant) in [
            ("9000", "127.0.0.1:9000"),
            (":9000", "0.0.0.0:9000"),
            ("[::1]:9000", "[::1]:9000"),
            ("192.0.2.7:9000", "192.0.2.7:9000"),
        ] {
            assert_eq!(address(text).unwrap().to_string(), meant);
        }
        for text in ["", "127.0.0.1", "99999", ":"] {
            assert!(address(text).unwrap_err().contains("such as"), "{text}");
        }
    }

    #[test]
    fn sizes_are_binary() {
        for (text, bytes) in [
            ("1G", 1 << 30),
            ("1.5 GiB", 3 << 29),
            ("64kb", 1 << 16),
            ("100000", 100_000),
        ] {
            assert_eq!(size(text), Ok(bytes), "{text}");
        }
        for text in ["", "G", "1X", "-1G", "1K", "inf", "1é"] {
            assert!(size(text).is_err(), "{text}");
        }
    }
}
