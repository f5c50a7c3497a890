//! The public query API. [`Gateway`] is the one way in; `grpc`, `flight` and `http` are its
//! front ends.

mod admission;
mod caller;
mod encode;
mod flight;
mod gateway;
mod grpc;
mod http;
mod observe;
mod operator;
mod replies;
mod running;
mod tokens;

use std::sync::Arc;

use tamis_common::{
    Result,
    rpc::{Guard, Services},
};

pub use self::{caller::Caller, gateway::Gateway, http::parse_param, tokens::Access};
use crate::{load::Loader, tables::Tables};

/// Everything that the broker's port serves.
pub fn routes(
    gateway: Arc<Gateway>,
    tables: Arc<Tables>,
    loader: Arc<Loader>,
    guard: Arc<dyn Guard>,
) -> Result<Services> {
    let grpc = grpc::routes(gateway.clone())?
        .add_service(flight::service(gateway.clone(), tables.clone(), loader))
        .add_service(crate::tables::service(tables.clone()));
    Ok(Services { grpc, http: Some(http::router(gateway, tables, guard)) })
}
