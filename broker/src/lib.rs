//! The broker: takes queries and loads, spreads them over servers, and merges what they return.

mod api;
mod cluster;
mod load;
mod query;
mod scatter;
mod sql;

use futures::future::BoxFuture;
use tamis_common::{
    Compute, Resources, Result,
    catalog::Catalog,
    rpc::{self, Dialer, Listener, Readiness},
};
use tamis_proto::v1::{query_service_server, table_service_server};

pub use crate::api::Access;
use crate::{api::Gateway, cluster::Cluster, sql::Engine};

pub struct Config {
    pub store: String,
    /// `HOST:PORT` names, each of which may resolve to many servers.
    pub servers: Vec<String>,
    pub resources: Resources,
    pub access: Access,
    /// How to call the servers.
    pub dialer: Dialer,
}

/// Serves until `shutdown`, then drains. Health is SERVING while some server can take work.
pub async fn serve(
    config: Config,
    listener: Listener,
    shutdown: BoxFuture<'static, ()>,
) -> Result<()> {
    let guard = config.access.guard()?;
    let compute = Compute::new(config.resources)?;
    let catalog = Catalog::open(&config.store).await?;
    catalog.follow();
    let (cluster, _watching) =
        Cluster::start(config.servers, config.dialer, catalog.clone()).await?;
    let engine = Engine::new(catalog.clone(), cluster.clone(), compute.clone())?;
    let gateway = Gateway::new(engine, cluster.clone(), compute.clone());
    let readiness = Readiness {
        services: &[query_service_server::SERVICE_NAME, table_service_server::SERVICE_NAME],
        is_ready: cluster.readiness(),
    };
    let routes = api::routes(gateway)?.add_service(load::service(catalog, cluster, compute));
    rpc::serve(routes, listener, guard, readiness, shutdown).await
}
