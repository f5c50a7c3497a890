//! The column representation that every kernel works on.
//!
//! Each SQL value is either a *word*, an `i64`, or a byte string, and in both cases the
//! representation sorts as the value does. Storage, statistics, filters, grouping and sorting
//! therefore need two cases instead of one per type, and cannot disagree about a type's order.

mod builder;
mod convert;
pub mod hash;
pub mod lanes;
mod predicate;
pub mod simd;
mod strings;
mod vector;
pub mod wire;
pub mod word;
mod zones;

#[cfg(test)]
mod tests;

pub use builder::VectorBuilder;
pub use convert::Kind;
pub use predicate::{Predicate, Test, ValueSet};
pub use strings::Strings;
pub use vector::{Scalar, Texts, Values, Vector};
pub use zones::{Verdict, Zone, Zones, first_bits, set_bits};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("values of type {0} are not supported here")]
    UnsupportedType(arrow::datatypes::DataType),
    #[error("a value is out of range for type {0}")]
    OutOfRange(arrow::datatypes::DataType),
    #[error("encoded data is cut short or malformed")]
    Malformed,
    #[error(transparent)]
    Arrow(#[from] arrow::error::ArrowError),
}

pub type Result<T> = std::result::Result<T, Error>;

/// The first index in `0..len` for which `before` is false, given that it is true only for a prefix.
#[inline]
pub fn partition_point(len: usize, mut before: impl FnMut(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low.midpoint(high);
        if before(middle) { low = middle + 1 } else { high = middle }
    }
    low
}
