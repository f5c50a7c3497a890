//! Drops rows whose codes an earlier row also has, for work that needs each value only once.

use tamis_vector::{hash, lanes::Lane, simd, vectorised, with_lanes};

use super::Chunk;
use crate::Rows;

/// This many combinations are remembered, in a core's own cache.
const REMEMBERED_BITS: u32 = 14;

/// Keeps at least one of `rows` for each combination of values that they have in `chunks`.
pub fn without_repeats(chunks: &[Chunk<'_>], rows: Rows) -> Rows {
    let combinations = (chunks.iter())
        .try_fold(1u64, |count, chunk| count.checked_mul(chunk.max_code.checked_add(2)?));
    let rows = run_starts(chunks, rows);
    let Some(combinations) = combinations.filter(|_| rows.len() > 1) else { return rows };
    let mut keys = vec![0u64; rows.len()];
    for chunk in chunks {
        let radix = chunk.max_code + 2;
        with_lanes!(chunk.lanes(), |lanes| rows
            .update(&mut keys, lanes, move |key, code| key * radix + code.get()));
        for at in chunk.nulls(&rows).iter().flat_map(|nulls| nulls.iter().zip(0..)) {
            if let (false, at) = at {
                keys[at] += radix - 1 - keys[at] % radix;
            }
        }
    }
    let mut keys = keys.into_iter();
    let mut next_key = move || keys.next().unwrap_or_default();
    if combinations <= 16 * rows.len() as u64 {
        let mut is_seen = vec![false; combinations as usize];
        return rows.filter(|_| !std::mem::replace(&mut is_seen[next_key() as usize], true));
    }
    let bits = REMEMBERED_BITS.min(rows.len().ilog2() + 1);
    let mut latest = vec![u64::MAX; 1 << bits];
    rows.filter(|_| {
        let key = next_key();
        let slot = key.wrapping_mul(hash::weight(0)) >> (u64::BITS - bits);
        std::mem::replace(&mut latest[slot as usize], key) != key
    })
}

/// The rows that differ from the one before, where that can be told in vector registers.
fn run_starts(chunks: &[Chunk<'_>], rows: Rows) -> Rows {
    let range = match &rows {
        Rows::Range(range) if range.len() > 1 && !chunks.iter().any(Chunk::has_nulls) => range,
        _ => return rows,
    };
    let mut starts = vec![false; range.len()];
    starts[0] = true;
    for chunk in chunks {
        let starts = &mut starts[1..];
        with_lanes!(chunk.lanes(), |lanes| {
            let lanes = &lanes[range.clone()];
            vectorised! {
                for ((starts, code), before) in starts.iter_mut().zip(&lanes[1..]).zip(lanes) {
                    *starts |= code.narrow() != before.narrow();
                }
            }
        });
    }
    Rows::List(simd::select(&starts, range.start as u32, |starts| starts))
}
