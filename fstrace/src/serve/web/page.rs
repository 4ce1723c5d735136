//! Takes the metrics, and gives the answer to a scrape.

use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use axum::extract::State;
use axum::http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use prometheus_client::encoding::prometheus_text;

use crate::serve::metrics::Metrics;

/// The metrics, rendered at most once between two updates however many ask.
#[derive(Clone)]
pub struct MetricsPage(Arc<Mutex<Rendering>>);

struct Rendering {
    metrics: Metrics,
    /// The plain and the gzipped text, once they have been asked for.
    bodies: [Option<Bytes>; 2],
}

impl MetricsPage {
    pub fn new(metrics: Metrics) -> Self {
        let bodies = [None, None];
        Self(Arc::new(Mutex::new(Rendering { metrics, bodies })))
    }

    pub fn update(&self, change: impl FnOnce(&mut Metrics)) {
        let mut page = self.lock();
        change(&mut page.metrics);
        page.bodies = [None, None];
    }

    fn lock(&self) -> MutexGuard<'_, Rendering> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Rendering {
    fn body(&mut self, gzip: bool) -> Result<Bytes> {
        if let Some(body) = &self.bodies[usize::from(gzip)] {
            return Ok(body.clone());
        }
        let body: Bytes = if gzip {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(&self.body(false)?)?;
            encoder.finish()?.into()
        } else {
            self.metrics.render()?.into()
        };
        Ok(self.bodies[usize::from(gzip)].insert(body).clone())
    }
}

pub async fn metrics(State(page): State<MetricsPage>, headers: HeaderMap) -> Response {
    let kind = [(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)];
    let encodings = headers.get(ACCEPT_ENCODING).and_then(|it| it.to_str().ok());
    let mut encodings = encodings.unwrap_or_default().split(',');
    let gzip = encodings.any(|encoding| encoding.trim() == "gzip");
    match page.lock().body(gzip) {
        Ok(body) if gzip => (kind, [(CONTENT_ENCODING, "gzip")], body).into_response(),
        Ok(body) => (kind, body).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
