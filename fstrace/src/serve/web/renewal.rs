//! Keeps the web configuration current. It is read again as clients come, so that a renewed
//! certificate or password needs no restart, and an idle service reads nothing.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::time::timeout;

use super::config::WebConfig;
use crate::bounded::{self, PendingAnswer};

const FRESH_FOR: Duration = Duration::from_secs(1);
/// The files may lie on a file system that hangs.
const FIRST_PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_millis(500);

pub struct RenewedConfig {
    path: Option<PathBuf>,
    config: Arc<WebConfig>,
    read_at: Instant,
    reading: Option<PendingAnswer<Result<WebConfig>>>,
    /// The last one, so that it is told only once.
    complaint: Option<String>,
}

fn start_reading(path: PathBuf) -> PendingAnswer<Result<WebConfig>> {
    bounded::spawn(move || WebConfig::read(&path)).into_future()
}

impl RenewedConfig {
    pub async fn open(path: Option<PathBuf>) -> Result<Self> {
        let config = match path.clone() {
            Some(path) => timeout(FIRST_PATIENCE, start_reading(path))
                .await
                .context("--web.config.file does not answer; keep it on a local disk")???,
            None => WebConfig::default(),
        };
        Ok(Self {
            path,
            config: Arc::new(config),
            read_at: Instant::now(),
            reading: None,
            complaint: None,
        })
    }

    pub fn last(&self) -> &WebConfig {
        &self.config
    }

    /// The last one that was good.
    pub async fn current(&mut self) -> Arc<WebConfig> {
        if let Some(path) = self
            .path
            .clone()
            .filter(|_| self.read_at.elapsed() >= FRESH_FOR)
        {
            let reading = self.reading.get_or_insert_with(|| start_reading(path));
            if let Ok(answer) = timeout(PATIENCE, reading).await {
                self.reading = None;
                self.take(answer.unwrap_or_else(|error| Err(error.into())));
            }
            self.read_at = Instant::now();
        }
        self.config.clone()
    }

    fn take(&mut self, read: Result<WebConfig>) {
        match read.and_then(|new| new.check_follows(&self.config).map(|()| new)) {
            Ok(new) => (self.config, self.complaint) = (Arc::new(new), None),
            Err(error) => {
                let complaint = format!("{error:#}");
                if self.complaint.as_ref() != Some(&complaint) {
                    log::warn!("the earlier web configuration stays in force: {complaint}");
                }
                self.complaint = Some(complaint);
            }
        }
    }
}
