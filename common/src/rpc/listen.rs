//! Serving calls, with the standard health service, until told to drain.

use std::{future::pending, pin::pin, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use tokio::{
    net::TcpListener,
    select,
    sync::{oneshot, watch},
    time::{sleep, timeout},
};
use tonic::{service::Routes, transport::Server};
use tonic_health::{ServingStatus, server::HealthReporter};

use super::{
    CONNECTION_WINDOW_BYTES, FRAME_BYTES, PING_INTERVAL, PING_TIMEOUT, STREAM_WINDOW_BYTES,
    ServerTls, accept,
    door::{Door, Guard},
};
use crate::{Error, Result, telemetry};

/// Calls are still taken for this long after the signal, so that a heartbeat hears of it first.
const NOTICE_TIME: Duration = Duration::from_millis(400);
/// Lets ordinary calls finish, without letting a stalled client hold the process.
pub const DRAIN_TIME: Duration = Duration::from_secs(4);
/// Far above what admission lets in, so that overload is refused instead of queued unseen.
const CALLS_PER_CONNECTION: u32 = 4096;

/// What a port serves.
pub struct Services {
    pub grpc: Routes,
    /// Gets every request that is not a gRPC call, and must guard its own paths.
    pub http: Option<axum::Router>,
}

impl From<Routes> for Services {
    fn from(grpc: Routes) -> Self {
        Self { grpc, http: None }
    }
}

/// What the health service reports.
pub struct Readiness {
    /// The names to answer for, besides the empty one that means the whole process.
    pub services: &'static [&'static str],
    pub is_ready: watch::Receiver<bool>,
}

pub struct Listener {
    pub socket: TcpListener,
    pub tls: Option<ServerTls>,
    /// Told once calls are answered. Until then, connections wait in the socket's queue.
    pub started: oneshot::Sender<()>,
}

/// Serves until `shutdown`, then reports NOT_SERVING and gives running calls a while to finish.
pub async fn serve(
    services: impl Into<Services>,
    listener: Listener,
    guard: Arc<dyn Guard>,
    mut readiness: Readiness,
    shutdown: BoxFuture<'static, ()>,
) -> Result<()> {
    let (reporter, health) = tonic_health::server::health_reporter();
    let is_ready = *readiness.is_ready.borrow_and_update();
    readiness.report(&reporter, is_ready).await;
    let closing = async move {
        select! {
            () = shutdown => {}
            () = readiness.follow(&reporter) => {}
        }
        readiness.report(&reporter, false).await;
        sleep(NOTICE_TIME).await;
    };
    let closing = closing.boxed().shared();

    let Services { grpc, http } = services.into();
    let serves_http = http.is_some();
    let door = Door {
        grpc: grpc.add_service(health).prepare(),
        guard,
        http: http.map(|router| Routes::from(router).prepare()),
        is_encrypted: listener.tls.is_some(),
    };
    let tls = listener.tls.map(|tls| tls.acceptor(serves_http));
    let incoming = accept::connections(listener.socket, tls);
    let serving = Server::builder()
        .accept_http1(serves_http)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES)
        .max_concurrent_streams(CALLS_PER_CONNECTION)
        // Callers that give up in a burst would otherwise lose their whole connection.
        .http2_max_pending_accept_reset_streams(Some(CALLS_PER_CONNECTION as usize))
        .serve_with_incoming_shutdown(door, incoming, closing.clone());
    listener.started.send(()).ok();
    let mut serving = pin!(serving);
    let outcome = select! {
        outcome = &mut serving => outcome,
        () = closing => timeout(DRAIN_TIME, serving).await.unwrap_or(Ok(())),
    };
    outcome.map_err(|error| Error::Unavailable(format!("cannot serve: {error}")))
}

impl Readiness {
    pub fn always() -> Self {
        Self { services: &[], is_ready: watch::channel(true).1 }
    }

    /// Reports each change, and never returns.
    async fn follow(&mut self, reporter: &HealthReporter) {
        while self.is_ready.changed().await.is_ok() {
            let is_ready = *self.is_ready.borrow_and_update();
            self.report(reporter, is_ready).await;
        }
        pending().await
    }

    async fn report(&self, reporter: &HealthReporter, is_ready: bool) {
        telemetry::set_ready(is_ready);
        let status = if is_ready { ServingStatus::Serving } else { ServingStatus::NotServing };
        reporter.set_service_status("", status).await;
        for service in self.services {
            reporter.set_service_status(service, status).await;
        }
    }
}
