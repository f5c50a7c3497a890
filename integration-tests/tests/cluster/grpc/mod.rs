//! The public gRPC API.

mod discovery;
mod loads;
mod params;
mod replies;
mod stopping;
mod versions;
