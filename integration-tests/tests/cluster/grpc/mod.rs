//! The public gRPC API.

mod admission;
mod discovery;
mod loads;
mod params;
mod replies;
mod stopping;
mod versions;
