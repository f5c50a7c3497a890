//! What every request passes before its body is read. A gRPC call meets a guard and then its
//! deadline. Anything else never reaches a gRPC service.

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
        http::{
            Extensions, HeaderMap, Request, Response, StatusCode, Version,
            header::{CONTENT_TYPE, ORIGIN},
            request::Parts,
        },
    },
    service::Routes,
};

use super::{Secret, deadline};
use crate::{Error, Result};

/// Probes carry no credentials. Every other call is guarded.
const HEALTH_PATH: &str = "/grpc.health.v1.Health/";

type Reply = BoxFuture<'static, Result<Response<Body>, Infallible>>;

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

/// In the extensions of an HTTP request that came over TLS.
#[derive(Clone, Copy)]
pub struct Encrypted;

#[derive(Clone)]
pub(super) struct Door {
    pub grpc: Routes,
    pub guard: Arc<dyn Guard>,
    pub http: Option<Routes>,
    pub is_encrypted: bool,
}

/// Tonic checks none of this, so it would take a call that a web page had made a browser send.
fn is_grpc(head: &Parts) -> bool {
    let content_type = head.headers.get(CONTENT_TYPE).map(|header| header.as_bytes());
    let variant = content_type.and_then(|name| name.strip_prefix(b"application/grpc"));
    head.version == Version::HTTP_2
        && matches!(variant, Some([] | [b'+' | b';', ..]))
        && !head.headers.contains_key(ORIGIN)
}

impl Door {
    fn call_http(&mut self, mut request: Request<Body>) -> Reply {
        let Some(http) = &mut self.http else {
            let mut refusal = Response::new(Body::new("this port serves only gRPC\n".to_owned()));
            *refusal.status_mut() = StatusCode::UNSUPPORTED_MEDIA_TYPE;
            return ready(Ok(refusal)).boxed();
        };
        if self.is_encrypted {
            request.extensions_mut().insert(Encrypted);
        }
        http.call(request).boxed()
    }
}

impl Service<Request<Body>> for Door {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Reply;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Service::<Request<Body>>::poll_ready(&mut self.grpc, context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let refuse = |error: Error| Ok(Status::from(error).into_http());
        let (mut head, body) = request.into_parts();
        if !is_grpc(&head) {
            return self.call_http(Request::from_parts(head, body));
        }
        if !head.uri.path().starts_with(HEALTH_PATH)
            && let Err(error) = self.guard.check(&head.headers, &mut head.extensions)
        {
            return ready(refuse(error)).boxed();
        }
        let timeout = deadline::in_headers(&head.headers);
        let reply = self.grpc.call(Request::from_parts(head, body));
        let Some(timeout) = timeout else { return reply.boxed() };
        let timed = tokio::time::timeout(timeout, reply);
        timed.map(move |reply| reply.unwrap_or_else(|_| refuse(Error::Deadline))).boxed()
    }
}
