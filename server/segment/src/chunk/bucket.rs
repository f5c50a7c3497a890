//! A chunk as a group key whose rows are only being sorted into buckets. No string is read.

use std::ops::Range;

use tamis_vector::{
    hash::NULL_DIGEST,
    lanes::{Lane, Lanes},
    simd, vectorised, with_lanes,
};

use super::{Chunk, Codes, Meaning};
use crate::Rows;

impl Chunk<'_> {
    /// Adds each row to the bucket hash at the same position.
    pub fn add_weighted(&self, rows: &Rows, weight: u64, hashes: &mut [u64]) {
        let Some(nulls) = self.nulls(rows) else { return self.add_values(rows, weight, hashes) };
        let before = hashes.to_vec();
        self.add_values(rows, weight, hashes);
        for position in (!nulls.inner()).set_indices() {
            hashes[position] = before[position].wrapping_add(NULL_DIGEST.wrapping_mul(weight));
        }
    }

    fn add_values(&self, rows: &Rows, weight: u64, hashes: &mut [u64]) {
        if let (Codes::Sparse(sparse), Rows::Range(range)) = (&self.codes, rows) {
            let weighted = |code: u64| match self.dictionary_digests() {
                [] => (self.word(code) as u64).wrapping_mul(weight),
                digests => digests[code as usize].get().wrapping_mul(weight),
            };
            let common = weighted(sparse.common);
            let all = &mut *hashes;
            vectorised!(all.iter_mut().for_each(|hash| *hash = hash.wrapping_add(common)));
            return sparse.for_each_exception(range, |row, code| {
                let hash = &mut hashes[row - range.start];
                *hash = hash.wrapping_sub(common).wrapping_add(weighted(code));
            });
        }
        if let Meaning::Linear { base, step } = self.meaning {
            let (base, step) = ((base as u64).wrapping_mul(weight), step.wrapping_mul(weight));
            return with_lanes!(self.lanes(), |codes| rows.update(
                hashes,
                codes,
                move |hash, code| {
                    hash.wrapping_add(base).wrapping_add(code.get().wrapping_mul(step))
                }
            ));
        }
        let digests = self.dictionary_digests();
        let add =
            move |hash: u64, digest: [u8; 8]| hash.wrapping_add(digest.get().wrapping_mul(weight));
        with_lanes!(self.lanes(), |codes| match rows {
            Rows::Range(range) => {
                simd::update_by_lookup(
                    hashes,
                    &codes[range.clone()],
                    digests,
                    |code| code.get() as usize,
                    add,
                );
            }
            Rows::List(list) => {
                simd::update_by_lookup(
                    hashes,
                    list,
                    digests,
                    |row| codes[row as usize].get() as usize,
                    add,
                );
            }
        });
    }

    /// How many codes there are, if working once per code beats working once for each of `rows`.
    pub fn codes_to_visit(&self, rows: usize) -> Option<usize> {
        (self.validity.is_none() && self.max_code < rows as u64).then(|| self.max_code as usize + 1)
    }

    /// Sets the bucket hash of each of `codes`, for a key of this one column.
    pub fn hash_codes(&self, codes: Range<usize>, weight: u64, hashes: &mut [u64]) {
        if let Meaning::Linear { .. } = self.meaning {
            let digests = codes.map(|code| self.word(code as u64) as u64);
            hashes
                .iter_mut()
                .zip(digests)
                .for_each(|(hash, digest)| *hash = digest.wrapping_mul(weight));
        } else {
            let digests = &self.dictionary_digests()[codes];
            simd::update(hashes, digests, move |_, digest| digest.get().wrapping_mul(weight));
        }
    }

    /// How many of `rows` hold each code, given that [`Self::codes_to_visit`] is some.
    pub fn count_codes(&self, rows: &Rows) -> Vec<u32> {
        let mut counts = vec![0u32; self.max_code as usize + 1];
        with_lanes!(self.lanes(), |codes| match rows {
            Rows::Range(range) => {
                // Neighbours often share a code, and an increment would wait for the one before.
                let codes = &codes[range.clone()];
                let quarter = codes.len() / 4;
                let [a, b, c, d] = [0, 1, 2, 3].map(|part| &codes[part * quarter..][..quarter]);
                for row in 0..quarter {
                    [a[row], b[row], c[row], d[row]]
                        .iter()
                        .for_each(|code| counts[code.get() as usize] += 1);
                }
                codes[4 * quarter..].iter().for_each(|code| counts[code.get() as usize] += 1);
            }
            Rows::List(list) =>
                list.iter().for_each(|&row| counts[codes[row as usize].get() as usize] += 1),
        });
        counts
    }

    /// The rows that hold one of `wanted`, given that there are no more codes than a block has rows.
    pub fn rows_with_codes(&self, wanted: &[u32], rows: &Rows) -> Rows {
        // So few codes are compared with each row in vector registers.
        match wanted.len() {
            0 => Rows::NONE,
            1..=6 => self.rows_with_few::<6>(wanted, rows),
            7..=24 => self.rows_with_few::<24>(wanted, rows),
            _ => self.codes.marked(&self.marks(wanted, true), rows),
        }
    }

    fn rows_with_few<const MOST: usize>(&self, wanted: &[u32], rows: &Rows) -> Rows {
        let wanted: [u64; MOST] = std::array::from_fn(|at| wanted[at % wanted.len()].into());
        let select = |lanes: Lanes<'_>, rows: &Rows| {
            with_lanes!(lanes, |lanes| rows.select(lanes, move |code| {
                let is_equal = |&wanted: &u64| code.narrow() == code.sibling(wanted);
                wanted.iter().fold(false, |found, wanted| found | is_equal(wanted))
            }))
        };
        self.codes.select(rows, |code| wanted.contains(&code), select)
    }
}
