//! A cache-sized array with one cell per bucket.

use std::{ops::Range, sync::Arc};

use tamis_vector::{Vector, simd};

use super::{Leaders, Measure, Ranking, UNBOUNDED};
use crate::{Budget, Reservation, Result};

enum Cells {
    /// Narrow counters keep more buckets in cache. Each wrap is noted as a bucket and an amount.
    Counts {
        low: Vec<u16>,
        carried: Vec<(usize, i64)>,
    },
    Sums(Vec<f64>),
    Extremes(Vec<i64>),
}

pub struct Sketch {
    pub(super) ranking: Ranking,
    bits: u32,
    cells: Cells,
    _reservation: Reservation,
}

#[inline(always)]
fn count(low: &mut [u16], carried: &mut Vec<(usize, i64)>, bucket: usize, rows: u32) {
    let total = u64::from(low[bucket]) + u64::from(rows);
    low[bucket] = total as u16;
    if total > u16::MAX.into() {
        std::hint::cold_path();
        carried.push((bucket, (total >> u16::BITS << u16::BITS) as i64));
    }
}

impl Sketch {
    pub fn new(ranking: Ranking, bits: u32, budget: &Arc<Budget>) -> Result<Self> {
        let mut reservation = Reservation::new(budget);
        reservation.resize(ranking.measure.cell_bytes() << bits)?;
        let cells = match ranking.measure {
            Measure::Count => Cells::Counts { low: vec![0; 1 << bits], carried: Vec::new() },
            Measure::Sum => Cells::Sums(vec![0.0; 1 << bits]),
            Measure::Extreme => Cells::Extremes(vec![i64::MIN; 1 << bits]),
        };
        Ok(Self { ranking, bits, cells, _reservation: reservation })
    }

    /// The only rows that can raise a score, if hashing just those is worth it. A count must be
    /// given no others.
    pub fn scoring_rows(&self, values: &Vector) -> Option<Vec<u32>> {
        match (self.ranking.measure, &values.nulls) {
            (Measure::Count, nulls) => {
                nulls.as_ref().map(|nulls| nulls.inner().set_indices_u32().collect())
            }
            (Measure::Sum, None) if self.ranking.has_signed_words(values) => {
                let sign = if self.ranking.direction.descending { 1 } else { -1 };
                let rows = simd::select(values.words(), 0, move |word| word.signum() == sign);
                (rows.len() < values.len() / 2).then_some(rows)
            }
            _ => None,
        }
    }

    /// Adds so many rows for each of these hashes to a sketch of counts.
    pub fn add_counts(&mut self, hashes: &[u64], counts: &[u32]) {
        let Cells::Counts { low, carried } = &mut self.cells else {
            unreachable!("only counts have no values")
        };
        let (low, shift) = (&mut low[..], 64 - self.bits);
        hashes
            .iter()
            .zip(counts)
            .for_each(|(hash, &rows)| count(low, carried, (hash >> shift) as usize, rows));
    }

    /// Adds the rows with these hashes, whose values start at row `first` of `values`.
    pub fn add(&mut self, hashes: &[u64], values: Option<&Vector>, first: usize) {
        let (shift, ranking) = (64 - self.bits, &self.ranking);
        let buckets = hashes.iter().map(|hash| (hash >> shift) as usize);
        let (null_wins, descending) = (ranking.direction.nulls_first, ranking.direction.descending);
        let plain =
            values.filter(|values| values.nulls.is_none() && ranking.has_signed_words(values));
        match (&mut self.cells, values, plain.map(|values| &values.words()[first..])) {
            (Cells::Counts { low, carried }, ..) => {
                let low = &mut low[..];
                buckets.for_each(|bucket| count(low, carried, bucket, 1));
            }
            (Cells::Sums(cells), _, Some(words)) => {
                let sign = if descending { 1.0 } else { -1.0 };
                buckets
                    .zip(words)
                    .for_each(|(bucket, &word)| cells[bucket] += (word as f64 * sign).max(0.0));
            }
            (Cells::Extremes(cells), _, Some(words)) => {
                let flip = if descending { 0 } else { -1 };
                buckets
                    .zip(words)
                    .for_each(|(bucket, word)| cells[bucket] = cells[bucket].max(word ^ flip));
            }
            (Cells::Sums(cells), Some(values), _) => {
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
            (Cells::Extremes(cells), Some(values), _) => {
                let null_score = if null_wins { UNBOUNDED } else { i64::MIN };
                for (bucket, row) in buckets.zip(first..) {
                    let score = values.get(row).map_or(null_score, |v| ranking.extreme_score(v));
                    cells[bucket] = cells[bucket].max(score);
                }
            }
            (_, None, _) => unreachable!("only counts have no values"),
        }
    }

    /// `other` must have the same ranking and size.
    pub fn merge(mut self, other: Self) -> Self {
        match (&mut self.cells, other.cells) {
            (
                Cells::Counts { low, carried },
                Cells::Counts { low: more, carried: more_carried },
            ) => {
                simd::update(low, &more, u16::wrapping_add);
                let wraps = low.iter().zip(&more).enumerate().filter(|(_, (sum, part))| sum < part);
                carried
                    .extend(wraps.map(|(bucket, _)| (bucket, 1 << u16::BITS)).chain(more_carried));
            }
            (Cells::Sums(a), Cells::Sums(b)) => simd::update(a, &b, |a, b| a + b),
            (Cells::Extremes(a), Cells::Extremes(b)) => simd::update(a, &b, i64::max),
            _ => unreachable!("sketches of one query have one measure"),
        }
        self
    }

    pub(super) fn bucket_count(&self) -> usize {
        1 << self.bits
    }

    pub(super) fn scores(&self, buckets: Range<usize>) -> Vec<i64> {
        match &self.cells {
            Cells::Counts { low, carried } => {
                let mut scores = simd::map(&low[buckets.clone()], i64::from);
                for (bucket, amount) in
                    carried.iter().filter(|(bucket, _)| buckets.contains(bucket))
                {
                    scores[bucket - buckets.start] += amount;
                }
                scores
            }
            Cells::Sums(cells) => simd::map(&cells[buckets], Ranking::sum_score),
            Cells::Extremes(cells) => cells[buckets].to_vec(),
        }
    }

    pub fn leaders(&self, count: usize) -> Leaders {
        /// The bar rises between runs of this many buckets.
        const RUN: usize = 4096;
        /// The median of this many buckets is close enough to that of all.
        const TYPICAL_OF: usize = 255;
        let mut leaders = Leaders::new(self.ranking.measure.floor());
        for first in (0..self.bucket_count()).step_by(RUN) {
            let (scores, bar) =
                (self.scores(first..self.bucket_count().min(first + RUN)), leaders.rest);
            for at in simd::select(&scores, 0, move |score| score > bar) {
                leaders.offer(first as u64 + u64::from(at), scores[at as usize], count);
            }
        }
        leaders.trim(count);
        let mut some = self.scores(0..self.bucket_count().min(TYPICAL_OF));
        some.sort_unstable();
        Leaders { typical: some[some.len() / 2], ..leaders }
    }
}
