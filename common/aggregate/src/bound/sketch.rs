//! A cache-sized array with one cell per bucket.

use std::sync::Arc;

use tamis_vector::{Vector, simd};

use super::{Leaders, Measure, Ranking, UNBOUNDED};
use crate::{Budget, Reservation, Result};

enum Cells {
    /// Saturating, and then unbounded.
    Counts(Vec<u32>),
    Sums(Vec<f64>),
    Extremes(Vec<i64>),
}

pub struct Sketch {
    ranking: Ranking,
    bits: u32,
    cells: Cells,
    _reservation: Reservation,
}

impl Sketch {
    pub fn new(ranking: Ranking, bits: u32, budget: &Arc<Budget>) -> Result<Self> {
        let mut reservation = Reservation::new(budget);
        reservation.resize(if ranking.measure == Measure::Count { 4 } else { 8 } << bits)?;
        let cells = match ranking.measure {
            Measure::Count => Cells::Counts(vec![0; 1 << bits]),
            Measure::Sum => Cells::Sums(vec![0.0; 1 << bits]),
            Measure::Extreme => Cells::Extremes(vec![i64::MIN; 1 << bits]),
        };
        Ok(Self { ranking, bits, cells, _reservation: reservation })
    }

    /// Adds the rows with these key hashes, whose values start at row `first` of `values`. A count
    /// without values counts every row.
    pub fn add(&mut self, hashes: &[u64], values: Option<&Vector>, first: usize) {
        let (shift, ranking) = (64 - self.bits, &self.ranking);
        let buckets = hashes.iter().map(|hash| (hash >> shift) as usize);
        let null_wins = ranking.direction.nulls_first;
        match (&mut self.cells, values) {
            (Cells::Counts(cells), Some(values)) if values.nulls.is_some() => {
                for (bucket, row) in buckets.zip(first..) {
                    cells[bucket] = cells[bucket].saturating_add(u32::from(!values.is_null(row)));
                }
            }
            (Cells::Counts(cells), _) => {
                buckets.for_each(|bucket| cells[bucket] = cells[bucket].saturating_add(1));
            }
            (Cells::Sums(cells), Some(values)) => {
                for (bucket, row) in buckets.zip(first..) {
                    cells[bucket] += match values.get(row).map(|value| ranking.amount(value)) {
                        // A NaN carries through to the bucket's score.
                        Some(amount) if amount < 0.0 => 0.0,
                        Some(amount) => amount,
                        None if null_wins => f64::INFINITY,
                        None => 0.0,
                    };
                }
            }
            (Cells::Extremes(cells), Some(values)) => {
                let null_score = if null_wins { UNBOUNDED } else { i64::MIN };
                for (bucket, row) in buckets.zip(first..) {
                    let score = values.get(row).map_or(null_score, |v| ranking.extreme_score(v));
                    cells[bucket] = cells[bucket].max(score);
                }
            }
            (Cells::Sums(cells), None) => buckets.for_each(|bucket| cells[bucket] = f64::INFINITY),
            (Cells::Extremes(cells), None) => buckets.for_each(|bucket| cells[bucket] = UNBOUNDED),
        }
    }

    /// `other` must have the same ranking and size.
    pub fn merge(mut self, other: Self) -> Self {
        match (&mut self.cells, &other.cells) {
            (Cells::Counts(a), Cells::Counts(b)) => simd::update(a, b, u32::saturating_add),
            (Cells::Sums(a), Cells::Sums(b)) => simd::update(a, b, |a, b| a + b),
            (Cells::Extremes(a), Cells::Extremes(b)) => simd::update(a, b, i64::max),
            _ => unreachable!("sketches of one query have one measure"),
        }
        self
    }

    pub fn leaders(&self, count: usize) -> Leaders {
        /// The median of this many buckets is close enough to that of all.
        const TYPICAL_OF: usize = 255;
        let scores = match &self.cells {
            Cells::Counts(cells) => {
                &simd::map(cells, |count| if count == u32::MAX { UNBOUNDED } else { count.into() })
            }
            Cells::Sums(cells) => &simd::map(cells, Ranking::sum_score),
            Cells::Extremes(cells) => cells,
        };
        let mut leaders =
            Leaders::new(if self.ranking.measure == Measure::Extreme { i64::MIN } else { 0 });
        scores.iter().zip(0..).for_each(|(&score, bucket)| leaders.offer(bucket, score, count));
        leaders.trim(count);
        let mut some = scores[..scores.len().min(TYPICAL_OF)].to_vec();
        some.sort_unstable();
        Leaders { typical: some[some.len() / 2], ..leaders }
    }
}
