//! Serving calls, with the standard health service, until told to drain.

use std::{future::pending, pin::pin, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture};
use tokio::{
    net::TcpListener,
    select,
    sync::watch,
    time::{sleep, timeout},
};
use tonic::{
    service::Routes,
    transport::{Server, server::TcpIncoming},
};
use tonic_health::{ServingStatus, server::HealthReporter};

use super::{
    CONNECTION_WINDOW_BYTES, FRAME_BYTES, PING_INTERVAL, PING_TIMEOUT, STREAM_WINDOW_BYTES,
    deadline::Deadlines,
};
use crate::{Error, Result};

/// Calls are still taken for this long after the signal, so that a heartbeat hears of it first.
const NOTICE_TIME: Duration = Duration::from_millis(400);
/// Lets ordinary calls finish, without letting a stalled client hold the process.
pub const DRAIN_TIME: Duration = Duration::from_secs(4);
/// Far above what admission lets in, so that overload is refused instead of queued unseen.
const CALLS_PER_CONNECTION: u32 = 4096;
/// Accepting fails while descriptors are short, and retrying at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// What the health service reports.
pub struct Readiness {
    /// The names to answer for, besides the empty one that means the whole process.
    pub services: &'static [&'static str],
    pub is_ready: watch::Receiver<bool>,
}

/// Serves a process that is ready from the start. See [`serve_when`].
pub async fn serve(
    routes: Routes,
    listener: TcpListener,
    shutdown: BoxFuture<'static, ()>,
) -> Result<()> {
    let readiness = Readiness { services: &[], is_ready: watch::channel(true).1 };
    serve_when(routes, listener, readiness, shutdown).await
}

/// Serves until `shutdown`, then reports NOT_SERVING and gives running calls a while to finish.
pub async fn serve_when(
    routes: Routes,
    listener: TcpListener,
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

    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true)).then(async |accepted| {
        if accepted.is_err() {
            sleep(ACCEPT_PAUSE).await;
        }
        accepted
    });
    let service = Deadlines(routes.add_service(health).prepare());
    let serving = Server::builder()
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES)
        .max_concurrent_streams(CALLS_PER_CONNECTION)
        // Callers that give up in a burst would otherwise lose their whole connection.
        .http2_max_pending_accept_reset_streams(Some(CALLS_PER_CONNECTION as usize))
        .serve_with_incoming_shutdown(service, incoming, closing.clone());
    let mut serving = pin!(serving);
    let outcome = select! {
        outcome = &mut serving => outcome,
        () = closing => timeout(DRAIN_TIME, serving).await.unwrap_or(Ok(())),
    };
    outcome.map_err(|error| Error::Unavailable(format!("cannot serve: {error}")))
}

impl Readiness {
    /// Reports each change, and never returns.
    async fn follow(&mut self, reporter: &HealthReporter) {
        while self.is_ready.changed().await.is_ok() {
            let is_ready = *self.is_ready.borrow_and_update();
            self.report(reporter, is_ready).await;
        }
        pending().await
    }

    async fn report(&self, reporter: &HealthReporter, is_ready: bool) {
        let status = if is_ready { ServingStatus::Serving } else { ServingStatus::NotServing };
        reporter.set_service_status("", status).await;
        for service in self.services {
            reporter.set_service_status(service, status).await;
        }
    }
}
