//! Serves the metrics over HTTP or HTTPS, within fixed bounds of time, memory and descriptors.

mod config;
mod page;
mod passwords;
mod renewal;
mod tls;

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use self::config::WebConfig;
pub use self::page::MetricsPage;
use self::passwords::PasswordChecker;
use self::renewal::RenewedConfig;

/// A further connection closes the oldest, so that idle clients cannot keep Prometheus out.
const MOST_CONNECTIONS: usize = 64;
const CONNECTION_LIMIT: Duration = Duration::from_secs(30);
const MOST_REQUEST_BYTES: usize = 16 * 1024;

pub struct Listener {
    socket: TcpListener,
    config: RenewedConfig,
}

impl Listener {
    pub async fn bind(address: SocketAddr, config_file: Option<PathBuf>) -> Result<Self> {
        let config = RenewedConfig::open(config_file).await?;
        let socket = TcpListener::bind(address).await.map_err(|error| {
            anyhow!("cannot listen on {address}: {error}; choose another address with --listen")
        })?;
        Ok(Self { socket, config })
    }

    pub fn url(&self) -> io::Result<String> {
        let scheme = if self.config.last().tls.is_some() {
            "https"
        } else {
            "http"
        };
        Ok(format!("{scheme}://{}/metrics", self.socket.local_addr()?))
    }

    pub async fn serve(mut self, page: MetricsPage) {
        let router = Router::new()
            .route("/", get(async || "fstrace's metrics are at /metrics\n"))
            .route("/metrics", get(page::metrics))
            .with_state(page);
        let checker = Arc::<PasswordChecker>::default();
        let mut connections = VecDeque::<JoinHandle<_>>::new();
        loop {
            let Ok((stream, _)) = self.socket.accept().await else {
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
            let admission = Admission {
                config: self.config.current().await,
                checker: checker.clone(),
            };
            let exchange = admission.receive(stream, router.clone());
            connections.push_back(tokio::spawn(tokio::time::timeout(
                CONNECTION_LIMIT,
                exchange,
            )));
            // Lets a prompt client be answered before a flood pushes it out.
            tokio::task::yield_now().await;
        }
    }
}

/// What one connection must pass.
#[derive(Clone)]
struct Admission {
    config: Arc<WebConfig>,
    checker: Arc<PasswordChecker>,
}

impl Admission {
    async fn receive(self, stream: TcpStream, router: Router) -> Option<()> {
        let router = router.layer(middleware::from_fn_with_state(self.clone(), Self::guard));
        match &self.config.tls {
            Some(tls) => answer(tls.accept(stream).await?, router).await.ok(),
            None => answer(stream, router).await.ok(),
        }
    }

    async fn guard(State(admission): State<Self>, request: Request, next: Next) -> Response {
        let given = request.headers().get(AUTHORIZATION).cloned();
        let mut response = match &admission.config.passwords {
            Some(hashes) if !admission.checker.admits(hashes, given.as_ref()).await => {
                (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Basic")]).into_response()
            }
            _ => next.run(request).await,
        };
        response
            .headers_mut()
            .extend(admission.config.headers.clone());
        response
    }
}

async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router) -> hyper::Result<()> {
    http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(MOST_REQUEST_BYTES)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
        .await
}
