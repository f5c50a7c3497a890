//! The HTTP API and the console.

mod answer;
mod assets;
mod browser;
mod console;
mod failure;
mod param;
mod request;

use std::sync::Arc;

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::{Extensions, HeaderMap, Method, StatusCode, Uri},
    middleware::map_response,
    response::Response,
    routing::post,
};
use tamis_common::{Error, Result, rpc::Guard};

pub use self::param::parse_param;
use self::{failure::Failure, request::Asked};
use super::{caller::Caller, gateway::Gateway};
use crate::tables::Tables;

pub struct Front {
    gateway: Arc<Gateway>,
    tables: Arc<Tables>,
    guard: Arc<dyn Guard>,
    admits_anyone: bool,
}

pub fn router(gateway: Arc<Gateway>, tables: Arc<Tables>, guard: Arc<dyn Guard>) -> Router {
    let admits_anyone = guard.check(&HeaderMap::new(), &mut Extensions::new()).is_ok();
    // Data is served only to POST, the one request with which every browser sends `Origin`.
    assets::router()
        .layer(map_response(browser::restrict))
        .route("/v1/query", post(query))
        .route("/console/query", post(console::query))
        .route("/console/tables", post(console::tables))
        .fallback(unknown_path)
        .method_not_allowed_fallback(wrong_method)
        .with_state(Arc::new(Front { gateway, tables, guard, admits_anyone }))
}

impl Front {
    /// Finds out who is calling, before any of the body is read.
    fn admit(&self, request: Request) -> Result<(Caller, Body)> {
        let (mut head, body) = request.into_parts();
        browser::check_origin(&head)?;
        if self.admits_anyone {
            browser::check_host(&head)?;
        }
        self.guard.check(&head.headers, &mut head.extensions)?;
        let call = tonic::Request::from_http(Request::from_parts(head, body));
        Ok((Caller::of(&call)?, call.into_inner()))
    }
}

async fn query(State(front): State<Arc<Front>>, request: Request) -> Result<Response, Failure> {
    let protocol = request.version();
    let Asked { call, format, guards_formulas } = request::read(&front, request).await?;
    let running = front.gateway.start(call).await?;
    Ok(answer::respond(running, format, guards_formulas, protocol).await?)
}

async fn unknown_path() -> Failure {
    Error::NotFound("nothing is served at this path: POST SQL to /v1/query".into()).into()
}

async fn wrong_method(method: Method, uri: Uri) -> Failure {
    let error = Error::Invalid(format!("{} does not take {method}", uri.path()));
    Failure::with_status(StatusCode::METHOD_NOT_ALLOWED, error)
}
