//! The Tamis server. It keeps nothing that the store cannot give it again.

mod build;
mod holdings;
mod probe;
mod run;
mod scan;
mod service;
mod usage;

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use tamis_common::{
    Compute, Resources, Result,
    catalog::Catalog,
    rpc::{self, ClusterSecrets, Dialer, Listener, Readiness, Secret},
    telemetry::metrics,
};
use tamis_proto::internal::segments_server::SegmentsServer;
use tonic::service::Routes;

pub use crate::holdings::CacheConfig;
use crate::{holdings::Holdings, run::Node, service::Service};

pub struct Config {
    pub store: String,
    /// Brokers place files by this name. The default is `HOSTNAME` and the port.
    pub id: Option<String>,
    /// Used only if the store is a bucket.
    pub cache: CacheConfig,
    pub resources: Resources,
    /// Callers must present one of these, unless there are none.
    pub secrets: Vec<Secret>,
    /// How to call other servers.
    pub dialer: Dialer,
}

/// Serves until `shutdown` resolves and the running queries have finished.
pub async fn serve(
    config: Config,
    listener: Listener,
    shutdown: BoxFuture<'static, ()>,
) -> Result<()> {
    let (catalog, compute) = (Catalog::open(&config.store).await?, Compute::new(config.resources)?);
    metrics().follow_memory(&compute.memory);
    let holdings = Holdings::new(catalog.clone(), &config.store, config.cache).await?;
    let node = Arc::new(Node::new(holdings, compute.clone(), config.dialer));
    let port = listener.socket.local_addr().map_or(0, |address| address.port());
    // A pod of a StatefulSet keeps its host name when it comes back at another address.
    let id = config.id.or_else(|| Some(format!("{}:{port}", std::env::var("HOSTNAME").ok()?)));
    let segments = SegmentsServer::new(Service::new(node.clone(), id.unwrap_or_default()))
        .max_decoding_message_size(rpc::MAX_MESSAGE_BYTES);
    let routes = Routes::new(segments).add_service(build::service(catalog, compute));
    let guard = Arc::new(ClusterSecrets(config.secrets));
    let draining = node.draining.clone();
    let shutdown = shutdown.map(move |()| draining.cancel()).boxed();
    tokio::select! {
        outcome = rpc::serve(routes, listener, guard, Readiness::always(), shutdown) => outcome,
        never = node.holdings.keep_tidy() => match never {},
    }
}
