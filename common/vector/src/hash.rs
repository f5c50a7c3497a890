//! Hashes of values and of group keys.
//!
//! A key's hash starts at [`SEED`] and [`absorb`]s one digest per column. A word is its own
//! digest; a string's is [`digest`], which segments store so that hashing never reads the string.

use std::ops::Range;

use crate::{Values, Vector, simd};

pub const SEED: u64 = 0x243f_6a88_85a3_08d3;
pub const NULL_DIGEST: u64 = 0x1319_8a2e_0370_7344;

/// XXH3-64 with no seed. Files store it, so it can never change.
#[inline]
pub fn digest(bytes: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytes)
}

/// Uses only shifts and 64-bit products, which vector instructions have.
#[inline(always)]
pub fn absorb(hash: u64, digest: u64) -> u64 {
    let mut mixed = (hash ^ digest).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed = (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    mixed ^ mixed >> 32
}

/// Hashes group keys. Tests narrow it to a few bits to force collisions.
#[derive(Clone, Copy, Debug, Default)]
pub struct KeyHasher {
    /// How many bits to keep; 0 keeps all.
    pub bits: u32,
}

impl KeyHasher {
    pub fn hash(self, keys: &[Vector], rows: usize) -> Vec<u64> {
        let mut hashes = vec![SEED; rows];
        for key in keys {
            key.absorb_into(0..rows, &mut hashes);
        }
        self.finish(&mut hashes);
        hashes
    }

    /// Must follow the last column.
    pub fn finish(self, hashes: &mut [u64]) {
        if (1..64).contains(&self.bits) {
            hashes.iter_mut().for_each(|hash| *hash = absorb(SEED, *hash >> (64 - self.bits)));
        }
    }
}

impl Vector {
    /// Absorbs each of `rows` into the hash at the same offset.
    pub fn absorb_into(&self, rows: Range<usize>, hashes: &mut [u64]) {
        match (&self.values, &self.nulls) {
            (Values::Words(words), None) => {
                simd::update(hashes, &words[rows], |hash, word| absorb(hash, word as u64));
            }
            _ => {
                for (hash, row) in hashes.iter_mut().zip(rows) {
                    *hash = absorb(*hash, self.digest(row));
                }
            }
        }
    }

    #[inline]
    pub fn digest(&self, row: usize) -> u64 {
        match &self.values {
            _ if self.is_null(row) => NULL_DIGEST,
            Values::Words(words) => words[row] as u64,
            Values::Texts(texts) => texts.digest(row),
        }
    }
}
