//! Drops rows whose codes an earlier row also has, for work that needs each value only once.

use std::mem::replace;

use tamis_vector::{hash, lanes::Lane, simd, with_lanes};

use super::Chunk;
use crate::Rows;

/// This many combinations are remembered, in a core's own cache.
const REMEMBERED_BITS: u32 = 14;

/// Keeps at least one of `rows` for each combination of values that they have in `chunks`.
pub fn without_repeats(chunks: &[Chunk<'_>], rows: Rows) -> Rows {
    let combinations = (chunks.iter())
        .try_fold(1u64, |count, chunk| count.checked_mul(chunk.max_code.checked_add(2)?));
    let rows = run_starts(chunks, &rows).unwrap_or(rows);
    let Some(combinations) = combinations.filter(|_| rows.len() > 1) else { return rows };
    let mut keys = vec![0u64; rows.len()];
    for chunk in chunks {
        let radix = chunk.max_code + 2;
        with_lanes!(chunk.lanes(), |lanes| rows
            .update(&mut keys, lanes, move |key, code| key * radix + code.get()));
        if let Some(nulls) = chunk.nulls(&rows) {
            (!nulls.inner()).set_indices().for_each(|at| keys[at] += radix - 1 - keys[at] % radix);
        }
    }
    let firsts = changes(&keys);
    let kept = if combinations <= 16 * firsts.len() as u64 {
        let mut is_seen = vec![false; combinations as usize];
        Rows::List(firsts).filter(|at| !replace(&mut is_seen[keys[at] as usize], true))
    } else {
        let bits = REMEMBERED_BITS.min(firsts.len().ilog2() + 1);
        let mut latest = vec![u64::MAX; 1 << bits];
        Rows::List(firsts).filter(|at| {
            let slot = keys[at].wrapping_mul(hash::weight(0)) >> (u64::BITS - bits);
            replace(&mut latest[slot as usize], keys[at]) != keys[at]
        })
    };
    rows.take(&kept.into_list())
}

fn changes(keys: &[u64]) -> Vec<u32> {
    let mut starts = vec![false; keys.len()];
    starts[0] = true;
    simd::mark_changes(&mut starts, keys, |key| key);
    simd::select(&starts, 0, |starts| starts)
}

/// The rows that differ from the one before, if that can be told where the codes lie.
fn run_starts(chunks: &[Chunk<'_>], rows: &Rows) -> Option<Rows> {
    let Rows::Range(range) = rows else { return None };
    if chunks.iter().any(Chunk::has_nulls) {
        return None;
    }
    let mut starts = vec![false; range.len()];
    *starts.first_mut()? = true;
    for chunk in chunks {
        with_lanes!(chunk.lanes(), |lanes| simd::mark_changes(
            &mut starts,
            &lanes[range.clone()],
            Lane::narrow
        ));
    }
    Some(Rows::List(simd::select(&starts, range.start as u32, |starts| starts)))
}
