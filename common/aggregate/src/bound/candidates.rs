//! The buckets whose rows are grouped exactly.

use hashbrown::HashSet;
use tamis_vector::simd;

/// A bitmap over this many bits of hash fits the first-level cache.
const BITMAP_BITS: u32 = 18;

pub struct Candidates {
    bits: u32,
    bitmap: Vec<u32>,
    /// Needed only where buckets are finer than the bitmap.
    exact: Option<HashSet<u64>>,
}

impl Candidates {
    /// A bucket is the top `bits` bits of a key's hash, for `bits` from 1 to 64.
    pub fn new(bits: u32, buckets: &[u64]) -> Self {
        let coarse_bits = bits.min(BITMAP_BITS);
        let mut bitmap = vec![0u32; (1usize << coarse_bits).div_ceil(32)];
        for coarse in buckets.iter().map(|bucket| (bucket >> (bits - coarse_bits)) as usize) {
            bitmap[coarse / 32] |= 1 << (coarse % 32);
        }
        Self {
            bits,
            bitmap,
            exact: (bits > coarse_bits).then(|| buckets.iter().copied().collect()),
        }
    }

    /// Appends `first` plus the position of each hash that is in a candidate bucket.
    pub fn select(&self, hashes: &[u64], first: u32, positions: &mut Vec<u32>) {
        let (bitmap, shift) = (&self.bitmap[..], 64 - self.bits.min(BITMAP_BITS));
        let last = bitmap.len() - 1;
        let mut found = simd::select(hashes, first, move |hash| {
            let coarse = (hash >> shift) as usize;
            bitmap[(coarse / 32).min(last)] >> (coarse % 32) & 1 == 1
        });
        if let Some(exact) = &self.exact {
            found.retain(|at| exact.contains(&(hashes[(at - first) as usize] >> (64 - self.bits))));
        }
        positions.extend(found);
    }
}
