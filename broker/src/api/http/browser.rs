//! Keeps other sites' pages from using a browser to call the broker.
//!
//! A browser sends `Origin` with every POST, and a page can neither remove nor forge it. Requests
//! without it come from programs, which these checks leave alone.

#[cfg(test)]
mod tests;

use std::net::IpAddr;

use axum::{
    http::{
        HeaderName, HeaderValue,
        header::{HOST, ORIGIN},
        request::Parts,
        uri::Authority,
    },
    response::Response,
};
use tamis_common::{Error, Result, rpc::Encrypted};
use tonic::transport::server::TcpConnectInfo;

const RESTRICTIONS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Keeps the console's files from being framed, and from loading or running anything else.
pub async fn restrict(mut response: Response) -> Response {
    response.headers_mut().extend(
        RESTRICTIONS
            .map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))),
    );
    response
}

/// Refuses a request that a page of another origin has made.
pub fn check_origin(head: &Parts) -> Result<()> {
    // Browsers send the first only to HTTPS and loopback. It survives a proxy that rewrites `Host`.
    let is_own = match (head.headers.get("sec-fetch-site"), head.headers.get(ORIGIN)) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => {
            let theirs = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
            theirs.zip(authority(head)).is_some_and(|((_, theirs), ours)| ours == theirs)
        }
        (None, None) => true,
    };
    if is_own {
        return Ok(());
    }
    Err(Error::Forbidden("a page on another origin may not call this broker".into()))
}

/// Refuses a browser that has come by a name whose owner could be anyone: a site can point its own
/// name at the broker (DNS rebinding), and then shares its origin. TLS proves the name.
pub fn check_host(head: &Parts) -> Result<()> {
    if !head.headers.contains_key(ORIGIN) || head.extensions.get::<Encrypted>().is_some() {
        return Ok(());
    }
    let host = authority(head).map(|it| it.host().to_ascii_lowercase()).unwrap_or_default();
    let called = head.extensions.get::<TcpConnectInfo>().and_then(TcpConnectInfo::local_addr);
    let is_on_network = called.is_some_and(|address| !address.ip().to_canonical().is_loopback());
    if needs_no_dns(&host) || (is_on_network && is_private_name(&host)) {
        return Ok(());
    }
    Err(Error::Forbidden(format!(
        "this broker asks for no token, so a browser may not call it by the name `{host}`: \
         use localhost or its IP address, or start it with --tokens"
    )))
}

fn authority(head: &Parts) -> Option<Authority> {
    let in_header = || Authority::try_from(head.headers.get(HOST)?.as_bytes()).ok();
    head.uri.authority().cloned().or_else(in_header)
}

fn needs_no_dns(host: &str) -> bool {
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || host.rsplit('.').next() == Some("localhost")
}

/// Nobody can register these, so only the network's own DNS answers for them. A laptop's loopback
/// does not trust even that.
fn is_private_name(host: &str) -> bool {
    !host.contains('.') || host.ends_with(".internal") || host.ends_with(".cluster.local")
}
