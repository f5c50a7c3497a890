//! Rows that are clustered by their key, such as a time bucket, are reduced a run at a time in
//! vector registers, before any table sees them.

use tamis_vector::{Kind, Vector, simd};

use crate::{
    Groups,
    alike::run_starts,
    fold::{Fold, narrowest},
};

/// Shorter runs fill too few registers.
const MIN_RUN_ROWS: usize = 32;
/// So many rows tell whether a batch is clustered.
const PILOT_ROWS: usize = 8 * MIN_RUN_ROWS;

/// One group for each run of `input`, if runs are long and every fold is a plain one.
pub(crate) fn reduce(input: &Groups, folds: impl Iterator<Item = Fold>) -> Option<Groups> {
    let long_runs = |rows: usize| {
        let starts = simd::select(&run_starts(&input.keys, rows)?, 0, |starts| starts);
        (starts.len() * MIN_RUN_ROWS <= rows).then_some(starts)
    };
    if input.keys.is_empty() || input.rows < PILOT_ROWS {
        return None;
    }
    let starts = long_runs(PILOT_ROWS).and_then(|_| long_runs(input.rows))?;
    let ends = || starts[1..].iter().map(|&end| end as usize).chain([input.rows]);
    let state = |(fold, values): (Fold, &Option<Vector>)| {
        let Some(values) = values else { return Some(None) };
        if values.kind() != Kind::Words || values.nulls.is_some() {
            return None;
        }
        let runs = starts.iter().zip(ends()).map(|(&at, end)| &values.words()[at as usize..end]);
        let words: Vec<i64> = match fold {
            Fold::Count if values.is_ones() => runs.map(|run| run.len() as i64).collect(),
            Fold::Sum => return Some(Some(narrowest(&runs.map(simd::sum).collect::<Vec<_>>()))),
            Fold::Min(_) => runs.map(|run| simd::min_max(run).0).collect(),
            Fold::Max(_) => runs.map(|run| simd::min_max(run).1).collect(),
            _ => return None,
        };
        Some(Some(words.into()))
    };
    let states = folds.zip(&input.states).map(state).collect::<Option<_>>()?;
    let keys = input.keys.iter().map(|key| key.take(&starts)).collect();
    Some(Groups { rows: starts.len(), keys, states })
}
