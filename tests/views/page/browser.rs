//! Has `fstrace/page/check/inspect.js` open a page in each browser, and reads what it saw.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use fstrace_tests::{Process, fstrace};
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

use crate::in_workspace;

#[derive(Deserialize)]
struct Visit {
    /// Messages on the console, exceptions, dialogs and requests.
    faults: Vec<String>,
    looks: Vec<Look>,
}

#[derive(Deserialize)]
pub struct Look {
    pub text: String,
    /// The selection.
    pub address: HashMap<String, String>,
    pub tiles: HashMap<String, String>,
    pub charts: Vec<Chart>,
    pub tables: Vec<Table>,
    pub tooltip: Option<Tooltip>,
    /// Among the charts over time.
    pub cursors: usize,
    pub focus: Focus,
    pub sections: HashMap<String, Rectangle>,
    pub menu: Rectangle,
    pub width: f64,
    pub scroll_width: f64,
    /// Elements that only users' text could have made.
    pub foreign: usize,
    pub places: Vec<String>,
    pub background: String,
    /// From the step until all was drawn.
    pub milliseconds: f64,
}

/// In the window.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Rectangle {
    pub left: f64,
    pub right: f64,
    pub top: f64,
    pub bottom: f64,
}

#[derive(Deserialize)]
pub struct Chart {
    pub title: String,
    pub curves: Vec<String>,
    /// Of both axes.
    pub labels: Vec<String>,
    /// These two count pixels.
    pub coloured: usize,
    pub red: usize,
    pub digest: i64,
    pub r#box: Rectangle,
}

#[derive(Deserialize)]
pub struct Table {
    pub title: String,
    pub notes: String,
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// The cells that are red.
    pub alarms: Vec<String>,
    pub r#box: Rectangle,
    pub first_cell: Rectangle,
}

#[derive(Deserialize)]
pub struct Tooltip {
    pub text: String,
    pub r#box: Rectangle,
}

#[derive(Deserialize)]
pub struct Focus {
    pub key: Option<String>,
    pub r#box: Rectangle,
}

impl Look {
    #[track_caller]
    pub fn chart(&self, title: &str) -> &Chart {
        let chart = self.charts.iter().find(|chart| chart.title == title);
        let chart = chart.unwrap_or_else(|| panic!("no chart {title} in:\n{}", self.text));
        assert!(chart.coloured > 20, "{title} is blank");
        chart
    }

    #[track_caller]
    pub fn table(&self, title: &str) -> &Table {
        let table = self.tables.iter().find(|it| it.title.starts_with(title));
        table.unwrap_or_else(|| panic!("no table {title} in:\n{}", self.text))
    }

    pub fn tooltip(&self) -> &str {
        self.tooltip.as_ref().map_or("", |it| &it.text)
    }

    /// The selected time, as the flags of `report`.
    pub fn window(&self) -> [&str; 4] {
        ["--from", &self.address["from"], "--to", &self.address["to"]]
    }
}

impl Table {
    pub fn column(&self, heading: &str) -> Vec<&str> {
        let at = self.headings.iter().position(|it| it == heading);
        Vec::from_iter(self.rows.iter().filter_map(|row| Some(row[at?].as_str())))
    }

    /// The cell of the row that begins with `name`.
    #[track_caller]
    pub fn cell(&self, name: &str, heading: &str) -> &str {
        let at = self.rows.iter().position(|row| row[0] == name);
        let cell = at.and_then(|at| self.column(heading).get(at).copied());
        cell.unwrap_or_else(|| panic!("no {heading} of {name} in {:?}", self.rows))
    }
}

pub fn report(inputs: &[&Path], args: &[&str]) -> Result<String> {
    let mut command = fstrace();
    command
        .env("TZ", "UTC")
        .arg("report")
        .args(args)
        .args(inputs);
    let ended = Process::spawn(&mut command)?.wait_within(Duration::from_secs(1800))?;
    Ok(ended.success()?.stdout)
}

pub struct Page {
    dir: TempDir,
    pub html: String,
}

impl Page {
    pub fn of(inputs: &[&Path], args: &[&str]) -> Result<Self> {
        let (dir, html) = (
            tempfile::tempdir()?,
            report(inputs, &[&["--format=html"], args].concat())?,
        );
        fs::write(dir.path().join("page.html"), &html)?;
        Ok(Self { dir, html })
    }

    pub fn data(&self) -> Result<Value> {
        let (_, rest) = self
            .html
            .split_once(r#"type="application/json">"#)
            .context("no data")?;
        Ok(serde_json::from_str(
            rest.split("</script>").next().context("no end")?,
        )?)
    }

    /// What Chromium shows at first, and after each of the `N` - 1 steps.
    pub fn visit<const N: usize>(&self, steps: &[&str]) -> Result<[Look; N]> {
        self.visit_in("chromium", steps)
    }

    /// The same in Chromium and then in Firefox.
    pub fn visits<const N: usize>(&self, steps: &[&str]) -> Result<[[Look; N]; 2]> {
        Ok([self.visit(steps)?, self.visit_in("firefox", steps)?])
    }

    fn visit_in<const N: usize>(&self, browser: &str, steps: &[&str]) -> Result<[Look; N]> {
        let mut node = Command::new("node");
        node.arg(in_workspace("fstrace/page/check/inspect.js"))
            .arg(browser);
        node.arg(self.dir.path().join("page.html"))
            .args(steps)
            .current_dir(&self.dir);
        let seen = Process::spawn(&mut node)?.wait_within(Duration::from_secs(600))?;
        let visit: Visit = serde_json::from_str(&seen.success()?.stdout)?;
        assert_eq!(visit.faults, [""; 0], "in {browser}");
        visit
            .looks
            .try_into()
            .ok()
            .context("each step gives one look")
    }
}
