//! What every call passes before its body is read: a guard, and then its deadline.

use std::{
    convert::Infallible,
    future::ready,
    sync::Arc,
    task::{Context, Poll},
};

use futures::{FutureExt, future::BoxFuture};
use tonic::{
    Status,
    body::Body,
    codegen::{
        Service,
        http::{Extensions, HeaderMap, Request, Response},
    },
    service::Routes,
};

use super::{Secret, deadline};
use crate::{Error, Result};

/// Probes carry no credentials. Every other path is guarded, whatever is served there.
const HEALTH_PATH: &str = "/grpc.health.v1.Health/";

/// Decides who may call a process.
pub trait Guard: Send + Sync {
    /// May leave what it has learnt of the caller in `extensions`, for the call's handler.
    fn check(&self, headers: &HeaderMap, extensions: &mut Extensions) -> Result<()>;
}

/// Admits a call that carries any of these secrets, or every call if there are none.
pub struct ClusterSecrets(pub Vec<Secret>);

impl Guard for ClusterSecrets {
    fn check(&self, headers: &HeaderMap, _: &mut Extensions) -> Result<()> {
        if self.0.is_empty() || self.0.iter().any(|secret| secret.is_in(headers)) {
            return Ok(());
        }
        Err(Error::Unauthenticated("the cluster secret is missing or wrong".into()))
    }
}

#[derive(Clone)]
pub(super) struct Door {
    pub routes: Routes,
    pub guard: Arc<dyn Guard>,
}

impl Service<Request<Body>> for Door {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Service::<Request<Body>>::poll_ready(&mut self.routes, context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let refuse = |error: Error| Ok(Status::from(error).into_http());
        let (mut head, body) = request.into_parts();
        if !head.uri.path().starts_with(HEALTH_PATH)
            && let Err(error) = self.guard.check(&head.headers, &mut head.extensions)
        {
            return ready(refuse(error)).boxed();
        }
        let timeout = deadline::in_headers(&head.headers);
        let reply = self.routes.call(Request::from_parts(head, body));
        let Some(timeout) = timeout else { return reply.boxed() };
        let timed = tokio::time::timeout(timeout, reply);
        timed.map(move |reply| reply.unwrap_or_else(|_| refuse(Error::Deadline))).boxed()
    }
}
