//! A real Prometheus, with the rules and the dashboard that are shipped.

use std::fmt::Write;
use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fstrace_tests::{Lab, Process, Workload, wait_until};
use serde_json::{Value, json};

use super::packaging;
use super::server::{Server, get};
use crate::support::{direct, text, volume};

/// As jobs give them, and as Prometheus must hold them.
const ODD_JOBS: [(&str, &str); 4] = [
    ("a\"b\\c} 1", "a\"b\\c} 1"),
    ("two\nlines\x1b", "two\\nlines\\x1b"),
    ("größe[3]", "größe[3]"),
    ("other", "_other"),
];

pub fn rules(_: &Lab) -> Result<()> {
    let mut promtool = Command::new("promtool");
    promtool.args(["test", "rules"]);
    Process::output(promtool.arg(packaging("prometheus/alerts-test.yml"))).map(drop)
}

pub fn delay(lab: &Lab) -> Result<()> {
    let options = ["--write-behind", "off", "--delay-ms", "20"];
    let (mount, _mounted) = volume(lab, "scraped", &options)?;
    let folder = lab.local_dir("prometheus")?;
    Process::output(Command::new("gluster").args(["volume", "profile", "scraped", "start"]))?;
    let keep = folder.join("keep");
    let flags = [
        "--layer=all",
        "--source=gluster-profile:scraped",
        "--stats-interval=2s",
        "--keep",
        text(&keep),
    ];
    let server = Server::start(lab, &mount, &flags)?;
    let prometheus = Prometheus::start(
        &folder,
        json!([{"job_name": "fstrace", "static_configs": [{"targets": [server.address]}]}]),
    )?;
    for (job, _) in ODD_JOBS {
        Workload::statfs(&mount, 3).job(job).run()?;
    }
    fs::create_dir_all(mount.join("full/sub"))?;

    let dashboard = fs::read(packaging("grafana/dashboard.json"))?;
    let mut unanswered = queries(&serde_json::from_slice(&dashboard)?);
    ensure!(unanswered.len() > 15, "queries are missing: {unanswered:?}");
    let median = r#"histogram_quantile(0.5, sum by (le) (increase(
        fstrace_operation_duration_seconds_bucket{layer="fop", operation="write"}[5m]))) > 0"#;
    unanswered.push(median.to_owned());
    let waited = wait_until("every query has data", || {
        direct(&mount.join("file"), 20, 5).job("7201").run()?;
        assert!(fs::remove_dir(mount.join("full")).is_err());
        for query in std::mem::take(&mut unanswered) {
            let is_number = |series: &Value| series["value"][1] != "NaN";
            if !prometheus.query(&query)?.iter().any(is_number) {
                unanswered.push(query);
            }
        }
        Ok(unanswered.is_empty())
    });
    waited.with_context(|| format!("{unanswered:#?}"))?;

    let median = prometheus.query(median)?;
    let median: f64 = median[0]["value"][1]
        .as_str()
        .context("no value")?
        .parse()?;
    print!("(median {:.1} ms) ", median * 1e3);
    assert!((0.015..0.035).contains(&median), "the median is {median} s");
    let jobs = prometheus.query("sum by (jobid) (fstrace_job_operations_total)")?;
    for (_, job) in ODD_JOBS {
        let series = jobs.iter().find(|it| it["metric"]["jobid"] == job);
        assert_eq!(series.map(|it| &it["value"][1]), Some(&json!("3")), "{job}");
    }
    let scrape = folder.join("scrape");
    fs::write(&scrape, server.scrape()?.text)?;
    let check = ["-c", r#"promtool check metrics < "$0""#, text(&scrape)];
    Process::output(Command::new("sh").args(check))?;
    server.stop()
}

/// Those of the panels and of the variables, as Grafana would send them.
fn queries(dashboard: &Value) -> Vec<String> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let targets = list(&dashboard["panels"])
        .into_iter()
        .flat_map(|it| list(&it["targets"]));
    let panels = targets.filter_map(|target| target["expr"].as_str().map(str::to_owned));
    let variables = list(&dashboard["templating"]["list"])
        .into_iter()
        .filter_map(|it| {
            let inner = it["query"].as_str()?.strip_prefix("label_values(")?;
            let (series, label) = inner.strip_suffix(')')?.rsplit_once(", ")?;
            Some(format!(
                "count by ({label}) ({series}) unless on ({label}) vector(1)"
            ))
        });
    let values = [
        ("$instance", ".*"),
        ("$mount", ".*"),
        ("$layer", "fop"),
        ("$__rate_interval", "1m"),
    ];
    let fill = |query| (values.iter()).fold(query, |query: String, (a, b)| query.replace(a, b));
    panels.chain(variables).map(fill).collect()
}

pub struct Prometheus {
    address: SocketAddr,
    _process: Process,
}

impl Prometheus {
    pub fn start(folder: &Path, scrape_configs: Value) -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let file = folder.join("prometheus.yml");
        let configuration = json!({
            "global": {"scrape_interval": "1s"},
            "rule_files": [packaging("prometheus/alerts.yml")],
            "scrape_configs": scrape_configs,
        });
        fs::write(&file, configuration.to_string())?;
        let process = Process::spawn(Command::new("prometheus").args([
            format!("--config.file={}", file.display()),
            format!("--storage.tsdb.path={}/data", folder.display()),
            format!("--web.listen-address={address}"),
        ]))?;
        let is_ready = || Ok(get(address, "/-/ready").is_ok());
        wait_until("Prometheus is ready", is_ready).with_context(|| process.stderr())?;
        Ok(Self {
            address,
            _process: process,
        })
    }

    pub fn query(&self, query: &str) -> Result<Vec<Value>> {
        let mut path = "/api/v1/query?query=".to_owned();
        query
            .bytes()
            .try_for_each(|byte| write!(path, "%{byte:02X}"))?;
        let mut answer: Value = serde_json::from_str(&get(self.address, &path)?)?;
        Ok(serde_json::from_value(answer["data"]["result"].take())?)
    }
}
