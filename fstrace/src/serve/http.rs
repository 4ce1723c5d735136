//! Serves the metrics over HTTP, within fixed bounds of time, memory and descriptors.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::Router;
use axum::extract::State;
use axum::http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use prometheus_client::encoding::prometheus_text;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::metrics::Metrics;

/// A further connection closes the oldest, so that idle clients cannot keep Prometheus out.
const MOST_CONNECTIONS: usize = 64;
const CONNECTION_LIMIT: Duration = Duration::from_secs(30);
const MOST_REQUEST_BYTES: usize = 16 * 1024;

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

pub struct Listener(TcpListener);

impl Listener {
    pub async fn bind(address: SocketAddr) -> Result<Self> {
        TcpListener::bind(address).await.map(Self).map_err(|error| {
            anyhow!("cannot listen on {address}: {error}; choose another address with --listen")
        })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    pub async fn serve(self, page: MetricsPage) {
        let router = Router::new()
            .route("/", get(async || "fstrace's metrics are at /metrics\n"))
            .route("/metrics", get(metrics))
            .with_state(page);
        let mut connections = VecDeque::<JoinHandle<_>>::new();
        loop {
            let Ok((stream, _)) = self.0.accept().await else {
                // Out of descriptors or memory, most likely.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            connections.retain(|connection| !connection.is_finished());
            if connections.len() >= MOST_CONNECTIONS
                && let Some(oldest) = connections.pop_front()
            {
                oldest.abort();
            }
            let exchange = http1::Builder::new()
                .keep_alive(false)
                .half_close(true)
                .max_buf_size(MOST_REQUEST_BYTES)
                .serve_connection(
                    TokioIo::new(stream),
                    TowerToHyperService::new(router.clone()),
                );
            let exchange = tokio::time::timeout(CONNECTION_LIMIT, exchange);
            connections.push_back(tokio::spawn(exchange));
            // Lets a prompt client be answered before a flood pushes it out.
            tokio::task::yield_now().await;
        }
    }
}

async fn metrics(State(page): State<MetricsPage>, headers: HeaderMap) -> Response {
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
