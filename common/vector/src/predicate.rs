//! A filter over stored columns, with its literals already in the columns' own representation.
//!
//! The pruners and the row filter all read this one form. It has no NOT: negation is pushed into
//! the tests, so a predicate only ever says which rows make it TRUE, and NULL needs no third value.

use std::sync::Arc;

use hashbrown::HashSet;

use crate::{Needle, Scalar, Strings, Vector, hash, simd};

#[derive(Clone, Debug)]
pub enum Predicate {
    /// TRUE for every row if empty.
    All(Vec<Predicate>),
    /// TRUE for no row if empty.
    Any(Vec<Predicate>),
    Column {
        column: usize,
        test: Test,
    },
    /// An expression that statistics say nothing about, by its number in a list kept elsewhere.
    Opaque(usize),
}

/// Only `Null` passes a NULL.
#[derive(Clone, Debug)]
pub enum Test {
    Null,
    NotNull,
    /// Both ends are included.
    Words {
        low: i64,
        high: i64,
    },
    /// `low` is included and `high` is not.
    Texts {
        low: Vec<u8>,
        high: Option<Vec<u8>>,
    },
    In(ValueSet),
    NotIn(ValueSet),
    /// The text has the needle in it, or else has not.
    Contains {
        needle: Arc<Needle>,
        truth: bool,
    },
    /// The list has one of these items.
    HasAny(ValueSet),
}

impl Test {
    /// What a column's filters must hold some of, for any row to pass.
    pub fn looked_up(&self) -> Option<&ValueSet> {
        if let Self::In(set) | Self::HasAny(set) = self { Some(set) } else { None }
    }
}

impl Predicate {
    pub const ALWAYS: Self = Self::All(Vec::new());
    pub const NEVER: Self = Self::Any(Vec::new());

    /// How many values a bloom pruner would look up in each filter.
    pub fn probes(&self) -> usize {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().map(Self::probes).sum(),
            Self::Column { test, .. } => test.looked_up().map_or(0, ValueSet::len),
            _ => 0,
        }
    }

    /// Whether it does more than compare codes, and so could take any time for a row.
    pub fn is_costly(&self) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().any(Self::is_costly),
            Self::Column { test, .. } => matches!(test, Test::Contains { .. } | Test::HasAny(_)),
            Self::Opaque(_) => true,
        }
    }
}

/// Distinct values in order, with their digests.
#[derive(Clone, Debug)]
pub struct ValueSet {
    values: Vector,
    digests: Vec<u64>,
    lookup: HashSet<u64>,
    /// Rules out most other digests with one load.
    marks: Vec<bool>,
}

/// One digest in this many that is not in a set passes its marks.
const MARKS_PER_VALUE: usize = 16;

#[inline(always)]
fn mark_of(digest: u64, marks: usize) -> usize {
    (((digest.wrapping_mul(hash::weight(0)) >> 32) * marks as u64) >> 32) as usize
}

impl ValueSet {
    pub fn of_words(mut words: Vec<i64>) -> Self {
        words.sort_unstable();
        words.dedup();
        Self::new(words.into())
    }

    pub fn of_texts<T: AsRef<[u8]> + Ord>(mut texts: Vec<T>) -> Self {
        texts.sort_unstable();
        texts.dedup();
        Self::new(texts.iter().collect::<Strings>().into())
    }

    fn new(values: Vector) -> Self {
        let digests: Vec<u64> = (0..values.len()).map(|row| values.digest(row)).collect();
        let count = MARKS_PER_VALUE * digests.len() + 1;
        let mut marks = vec![false; count];
        digests.iter().for_each(|&digest| marks[mark_of(digest, count)] = true);
        Self { lookup: digests.iter().copied().collect(), marks, values, digests }
    }

    pub fn len(&self) -> usize {
        self.digests.len()
    }

    pub fn is_empty(&self) -> bool {
        self.digests.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Scalar<'_>> {
        (0..self.len()).filter_map(|row| self.values.get(row))
    }

    /// Exact for words. For texts, a match has to be confirmed by [`Self::contains`].
    pub fn positions_of(&self, digests: &[u64]) -> Vec<u32> {
        let marks = &self.marks[..];
        let mut positions = simd::select(digests, 0, |digest| marks[mark_of(digest, marks.len())]);
        positions.retain(|&at| self.lookup.contains(&digests[at as usize]));
        positions
    }

    pub fn contains(&self, value: Scalar<'_>) -> bool {
        self.overlaps(value, value)
    }

    /// Whether any value lies in `low..=high`.
    pub fn overlaps(&self, low: Scalar<'_>, high: Scalar<'_>) -> bool {
        // A zone of scattered values spans most of a set, and the search would be wasted.
        let middle = (!self.is_empty()).then(|| self.values.get(self.len() / 2)).flatten();
        if middle.is_some_and(|middle| low <= middle && middle <= high) {
            return true;
        }
        let first = self.count_while(|value| value < Some(low));
        first < self.len() && self.values.get(first) <= Some(high)
    }

    /// The digests of the values in `low..=high`.
    pub fn digests_between(&self, low: Scalar<'_>, high: Scalar<'_>) -> &[u64] {
        let first = self.count_while(|value| value < Some(low));
        &self.digests[first..self.count_while(|value| value <= Some(high)).max(first)]
    }

    pub fn digests(&self) -> &[u64] {
        &self.digests
    }

    fn count_while(&self, holds: impl Fn(Option<Scalar<'_>>) -> bool) -> usize {
        crate::partition_point(self.len(), |row| holds(self.values.get(row)))
    }
}
