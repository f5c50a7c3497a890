//! The buckets whose rows are grouped exactly.

use hashbrown::HashSet;

/// A flag for each value of this many bits of hash stays in a core's own cache.
const MARK_BITS: u32 = 17;

pub struct Candidates {
    bits: u32,
    marks: Box<[bool; 1 << MARK_BITS]>,
    /// Needed only where buckets are finer than the marks.
    exact: Option<HashSet<u64>>,
}

impl Candidates {
    /// A bucket is the top `bits` bits of a key's hash, for `bits` from 1 to 64.
    pub fn new(bits: u32, buckets: &[u64]) -> Self {
        let mut marks = Box::new([false; 1 << MARK_BITS]);
        for bucket in buckets {
            let first = (bucket << (64 - bits) >> (64 - MARK_BITS)) as usize;
            marks[first..][..1 << MARK_BITS.saturating_sub(bits)].fill(true);
        }
        Self { bits, marks, exact: (bits > MARK_BITS).then(|| buckets.iter().copied().collect()) }
    }

    /// Appends `first` plus the position of each hash that is in a candidate bucket.
    pub fn select(&self, hashes: &[u64], first: u32, positions: &mut Vec<u32>) {
        let is_marked = |hash: u64| self.marks[(hash >> (64 - MARK_BITS)) as usize];
        let is_candidate = |hash: u64| {
            is_marked(hash)
                && self
                    .exact
                    .as_ref()
                    .is_none_or(|exact| exact.contains(&(hash >> (64 - self.bits))))
        };
        let (eights, rest) = hashes.as_chunks::<8>();
        // Most rows lose, so eight share a branch.
        for (eight, first) in eights.iter().zip((first..).step_by(8)) {
            if eight.iter().fold(false, |any, &hash| any | is_marked(hash)) {
                positions.extend(
                    (first..).zip(eight).filter(|(_, hash)| is_candidate(**hash)).map(|(at, _)| at),
                );
            }
        }
        let rest = (first + 8 * eights.len() as u32..).zip(rest);
        positions.extend(rest.filter(|(_, hash)| is_candidate(**hash)).map(|(at, _)| at));
    }
}
