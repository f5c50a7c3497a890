//! Scalar expressions in the form that brokers send to servers.
//!
//! The form is Tamis's own, so that processes built against different versions of DataFusion
//! understand each other. DataFusion evaluates it.

mod compiled;
mod describe;
mod from_wire;
mod operators;
mod to_wire;
mod tree;
mod values;

#[cfg(test)]
mod tests;

pub use compiled::Compiled;
pub use describe::describe;
pub use from_wire::substitute;
pub use to_wire::to_wire;
pub(crate) use tree::{any_part, literal, operation, operator_of};
pub use tree::{columns_of, map_columns};
pub(crate) use values::operand_at;
pub use values::{decode_values, encode_values, parse_type};

pub(crate) fn malformed() -> crate::Error {
    crate::Error::Internal("the plan holds a malformed expression".into())
}
