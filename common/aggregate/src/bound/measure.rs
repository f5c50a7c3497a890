//! How the first sort key of a grouped query turns into scores.

use arrow::{array::ArrayRef, datatypes::DataType};
use tamis_vector::{Kind, Scalar, Vector, word};

use crate::{Direction, Order, Result};

/// The score of a bucket that may hold anything, such as a NULL that sorts first.
pub const UNBOUNDED: i64 = i64::MAX;
/// Covers the rounding of billions of additions, in the bound and in the sum that it bounds.
const ROUNDING_MARGIN: f64 = 1e-5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// No group has more values than its bucket. Descending only.
    Count,
    /// No group's sum passes that of its bucket's values of the winning sign.
    Sum,
    /// No group's key, minimum or maximum passes its bucket's best value.
    Extreme,
}

impl Measure {
    /// The score of a bucket without rows.
    pub(super) fn floor(self) -> i64 {
        if self == Self::Extreme { i64::MIN } else { 0 }
    }

    /// What a sketch takes for each bucket.
    pub fn cell_bytes(self) -> usize {
        if self == Self::Count { size_of::<u16>() } else { size_of::<u64>() }
    }
}

#[derive(Clone, Debug)]
pub struct Ranking {
    pub measure: Measure,
    pub direction: Direction,
    /// The type of the values measured.
    pub value_type: DataType,
    /// Whether groups that tie on this key are told apart by further sort keys.
    pub has_tiebreak: bool,
}

impl Ranking {
    /// Whether each value's word is the number itself.
    pub(super) fn has_signed_words(&self, values: &Vector) -> bool {
        values.kind() == Kind::Words
            && !self.value_type.is_floating()
            && self.value_type != DataType::UInt64
    }

    /// A value's contribution to a sum, signed so that more is better.
    #[inline]
    pub(super) fn amount(&self, value: Scalar<'_>) -> f64 {
        let number = match (value, &self.value_type) {
            (Scalar::Word(word), DataType::Float32 | DataType::Float64) => word::to_float(word),
            (Scalar::Word(word), DataType::UInt64) => word::to_unsigned(word) as f64,
            (Scalar::Word(word), _) => word as f64,
            (Scalar::Text(text), _) => word::to_wide(text) as f64,
        };
        if self.direction.descending { number } else { -number }
    }

    #[inline]
    pub(super) fn extreme_score(&self, value: Scalar<'_>) -> i64 {
        let word = match value {
            Scalar::Word(word::NEGATIVE_ZERO) if self.value_type.is_floating() => 0,
            Scalar::Word(word) => word,
            Scalar::Text(text) => word::from_prefix(text),
        };
        if self.direction.descending { word } else { !word }
    }

    pub(super) fn sum_score(bound: f64) -> i64 {
        let bound = bound * (1.0 + ROUNDING_MARGIN);
        if bound.is_finite() { word::from_float(bound) } else { UNBOUNDED }
    }

    /// The score of a bucket whose parts on two servers have these scores.
    pub fn combine(&self, a: i64, b: i64) -> i64 {
        match self.measure {
            Measure::Count => a.saturating_add(b),
            Measure::Sum => Self::sum_score(word::to_float(a) + word::to_float(b)),
            Measure::Extreme => a.max(b),
        }
    }

    /// A guess at the best group of a bucket, given the score of a typical bucket.
    pub fn without_noise(&self, score: i64, typical: i64) -> i64 {
        match self.measure {
            _ if score == UNBOUNDED => score,
            Measure::Count => score - typical,
            Measure::Sum => word::from_float(word::to_float(score) - word::to_float(typical)),
            Measure::Extreme => score,
        }
    }

    /// Tells whether a bucket with some score can be left out, given the result's sort key and its
    /// K-th row.
    pub fn settled_by(&self, key: &ArrayRef, row: usize) -> Result<impl Fn(i64) -> bool + use<>> {
        // A sum has a wider type than its values, and so may have another kind of word.
        let result = Self { value_type: key.data_type().clone(), ..self.clone() };
        let key = Order::key_of(key)?;
        let value = key.get(row);
        let is_text = matches!(value, Some(Scalar::Text(_)));
        let score = value.and_then(|value| match (self.measure, value) {
            (Measure::Count, Scalar::Word(count)) => Some(count),
            (Measure::Sum, _) if result.amount(value).is_nan() && !self.direction.descending => {
                None
            }
            (Measure::Sum, _) => Some(word::from_float(result.amount(value))),
            _ => Some(self.extreme_score(value)),
        });
        let is_leading_null = value.is_none() && self.direction.nulls_first;
        let has_tiebreak = self.has_tiebreak;
        // Equal scores mean equal values, except for a sum's rounding and a text's prefix.
        let tie_settles = !has_tiebreak && !is_text && self.measure != Measure::Sum;
        Ok(move |bucket| match score {
            None => is_leading_null && (!has_tiebreak || bucket != UNBOUNDED),
            Some(score) => {
                bucket != UNBOUNDED && (score > bucket || (score == bucket && tie_settles))
            }
        })
    }
}
