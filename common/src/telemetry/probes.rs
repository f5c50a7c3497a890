//! `/metrics`, `/healthz` and `/readyz`, in plain HTTP for Prometheus and the kubelet.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use tokio::net::TcpListener;

use super::Exporters;

static IS_READY: AtomicBool = AtomicBool::new(false);

/// Says whether this process can answer queries.
pub fn set_ready(is_ready: bool) {
    IS_READY.store(is_ready, Relaxed);
}

/// Runs on the threads that take queries, so that `/healthz` fails if those hang.
pub fn serve_probes(listener: TcpListener, exporters: &Exporters) {
    let router = Router::new()
        .route("/metrics", get(scrape))
        .route("/healthz", get(async || "alive\n"))
        .route("/readyz", get(readiness))
        .with_state(exporters.registry.clone());
    tokio::spawn(axum::serve(listener, router).into_future());
}

async fn scrape(State(registry): State<Registry>) -> Response {
    match TextEncoder::new().encode_to_string(&registry.gather()) {
        Ok(text) => ([(CONTENT_TYPE, TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

async fn readiness() -> (StatusCode, &'static str) {
    match IS_READY.load(Relaxed) {
        true => (StatusCode::OK, "ready\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
    }
}
