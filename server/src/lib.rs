//! The Tamis server. It keeps nothing that the store cannot give it again.

mod build;
mod holdings;
mod run;
mod scan;
mod service;

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use tamis_common::{
    Compute, Resources, Result,
    catalog::Catalog,
    rpc::{self, ClusterSecrets, Dialer, Listener, Readiness, Secret},
};
use tamis_proto::internal::segments_server::SegmentsServer;
use tonic::service::Routes;

use crate::{run::Node, service::Service};

pub struct Config {
    pub store: String,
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
    let node = Arc::new(Node::new(catalog.clone(), compute.clone(), config.dialer));
    let port = listener.socket.local_addr().map_or(0, |address| address.port());
    let segments = SegmentsServer::new(Service::new(node.clone(), port))
        .max_decoding_message_size(rpc::MAX_MESSAGE_BYTES);
    let routes = Routes::new(segments).add_service(build::service(catalog, compute));
    let guard = Arc::new(ClusterSecrets(config.secrets));
    let shutdown = shutdown.map(move |()| node.draining.cancel()).boxed();
    rpc::serve(routes, listener, guard, Readiness::always(), shutdown).await
}
