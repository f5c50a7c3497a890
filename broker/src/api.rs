//! The public query API. [`Gateway`] is the one way in; `grpc` is a front end to it.

mod admission;
mod caller;
mod encode;
mod gateway;
mod grpc;
mod operator;
mod replies;
mod running;
mod tokens;

pub use self::{caller::Caller, gateway::Gateway, grpc::routes, tokens::Access};
