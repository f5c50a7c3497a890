//! Hashes of values and of group keys.
//!
//! Both kinds of key hash take one *digest* per column. A word is its own digest; a string's is
//! [`digest`], which segments store so that hashing never reads the string.
//!
//! Tables and shards use a hash that is well mixed in every bit. The buckets of a top-K need only
//! good top bits, so their hash is the sum of each digest times its column's [`weight`]: one
//! product per column (Dietzfelbinger's multiply-shift).

use std::ops::Range;

use crate::{Scalar, Texts, Values, Vector, simd};

const SEED: u64 = 0x243f_6a88_85a3_08d3;
pub const NULL_DIGEST: u64 = 0x1319_8a2e_0370_7344;

/// XXH3-64 with no seed. Files store it, so it can never change.
#[inline]
pub fn digest(bytes: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytes)
}

pub fn of_scalar(value: Scalar<'_>) -> u64 {
    match value {
        Scalar::Word(word) => word as u64,
        Scalar::Text(text) => digest(text),
    }
}

/// Uses only shifts and 64-bit products, which vector instructions have.
#[inline(always)]
fn absorb(hash: u64, digest: u64) -> u64 {
    let mut mixed = (hash ^ digest).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed = (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    mixed ^ mixed >> 32
}

/// The multiplier of the key at a position.
#[inline(always)]
pub fn weight(position: usize) -> u64 {
    absorb(SEED, position as u64) | 1
}

/// Hashes group keys. Tests narrow it to a few bits to force collisions.
#[derive(Clone, Copy, Debug, Default)]
pub struct KeyHasher {
    /// How many bits to keep; 0 keeps all.
    pub bits: u32,
}

impl KeyHasher {
    pub fn hash(self, keys: &[Vector], rows: usize) -> Vec<u64> {
        let (mut hashes, keys) = match keys {
            [Vector { values: Values::Words(words), nulls: None }, rest @ ..] => {
                (simd::map(words, |word| absorb(SEED, word as u64)), rest)
            }
            _ => (vec![SEED; rows], keys),
        };
        keys.iter().for_each(|key| key.update_from_digests(0..rows, &mut hashes, absorb));
        self.finish(&mut hashes);
        hashes
    }

    pub fn bucket_hash(self, keys: &[Vector], rows: usize) -> Vec<u64> {
        let mut hashes = vec![0; rows];
        for (position, key) in keys.iter().enumerate() {
            key.add_weighted(0..rows, weight(position), &mut hashes);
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
    /// Adds each of `rows` to the bucket hash at the same offset.
    pub fn add_weighted(&self, rows: Range<usize>, weight: u64, hashes: &mut [u64]) {
        self.update_from_digests(rows, hashes, move |hash, digest| {
            hash.wrapping_add(digest.wrapping_mul(weight))
        });
    }

    fn update_from_digests(
        &self,
        rows: Range<usize>,
        hashes: &mut [u64],
        f: impl Fn(u64, u64) -> u64,
    ) {
        match (&self.values, &self.nulls) {
            (Values::Words(words), None) => {
                simd::update(hashes, &words[rows], move |hash, word| f(hash, word as u64));
            }
            (Values::Texts(Texts { codes: Some(codes), digests: Some(digests), .. }), None) => {
                simd::update_by_lookup(hashes, &codes[rows], digests, |code| code as usize, f);
            }
            _ => hashes
                .iter_mut()
                .zip(rows)
                .for_each(|(hash, row)| *hash = f(*hash, self.digest(row))),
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
