//! Exact percentiles from runs of a value and its count, found by selection instead of sorting.

use arrow::datatypes::DataType;
use tamis_vector::{Strings, Vector, word};

const RUN_BYTES: usize = 16;

pub(super) fn runs(values: &Vector, counts: &Vector) -> Vector {
    let mut runs = Strings::with_capacity(values.len(), values.len() * RUN_BYTES);
    for (value, count) in values.words().iter().zip(counts.words()) {
        runs.push([value.to_le_bytes(), count.to_le_bytes()].as_flattened());
    }
    runs.into()
}

/// The value with `rank` values before it.
fn select(mut runs: &mut [(i64, i64)], mut rank: i64) -> i64 {
    loop {
        let (below, &mut (value, count), above) = runs.select_nth_unstable(runs.len() / 2);
        let before: i64 = below.iter().map(|run| run.1).sum();
        if rank < before {
            runs = below;
        } else if rank < before + count {
            return value;
        } else {
            (runs, rank) = (above, rank - before - count);
        }
    }
}

pub(super) struct Rank {
    pub fraction: f64,
    pub descending: bool,
    pub discrete: bool,
}

impl Rank {
    /// A word of the input's type if discrete or decimal, and of a float otherwise.
    pub fn find(&self, runs: &[u8], input: &DataType) -> i64 {
        let fields = runs.as_chunks::<8>().0.as_chunks::<2>().0.iter();
        let mut runs: Vec<(i64, i64)> =
            fields.map(|run| run.map(i64::from_le_bytes).into()).collect();
        let last = runs.iter().map(|run| run.1).sum::<i64>() - 1;
        if last < 0 {
            return 0;
        }
        if self.discrete {
            let rank = ((self.fraction * (last + 1) as f64).ceil() as i64 - 1).clamp(0, last);
            return select(&mut runs, if self.descending { last - rank } else { rank });
        }
        let position =
            if self.descending { 1.0 - self.fraction } else { self.fraction } * last as f64;
        let (rank, weight) = (position as i64, position.fract());
        let low = select(&mut runs, rank);
        let high = if weight > 0.0 { select(&mut runs, rank + 1) } else { low };
        let number = |word: i64| match input {
            DataType::Float32 | DataType::Float64 => word::to_float(word),
            DataType::UInt64 => word::to_unsigned(word) as f64,
            _ => word as f64,
        };
        match input {
            DataType::Decimal128(..) => {
                // In 64 fractional bits, since a float cannot hold 18 digits.
                let step = u128::from(high.abs_diff(low)) * (weight * 2f64.powi(64)) as u128;
                low + (step >> 64) as i64
            }
            _ if low == high => word::from_float(number(low)),
            _ => word::from_float(number(low) * (1.0 - weight) + number(high) * weight),
        }
    }
}
