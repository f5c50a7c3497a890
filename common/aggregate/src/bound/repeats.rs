//! Counts rows per 40 bits of hash, for keys too nearly unique for a sketch to tell apart.
//!
//! Each row costs four bytes in a shard, whatever its key and aggregates.

use std::sync::Arc;

use super::{ShardedScores, Tally, UNBOUNDED};
use crate::{Budget, Reservation, Result, SHARDS, shard_store::shard_of};

/// Hashes per page. A worker's open pages then take 2 MiB.
const PAGE_HASHES: usize = 2048;
/// A shard's hashes as pages, as a list and as repeats, and a table of up to twice their number.
const WORKING_BYTES_PER_HASH: usize = 16;
/// More would make too long a step. Even shards reach this at a billion rows.
const MOST_SHARD_HASHES: usize = 4 << 20;
/// Each sieve leaves about a quarter, so that few hashes have to be sorted. Any odd numbers would do.
const SIEVE_MULTIPLIERS: [u32; 3] = [0x9e37_79b1, 0x85eb_ca6b, 0xc2b2_ae35];

pub struct Repeats {
    tally: Tally,
    budget: Arc<Budget>,
}

/// One worker's open page of each shard.
pub struct RepeatWriter {
    pages: Box<[[[u8; 4]; PAGE_HASHES + PAGE_SKEW]]>,
    lengths: [usize; SHARDS],
    _reservation: Reservation,
}

/// Keeps the pages' write positions out of each other's cache sets.
const PAGE_SKEW: usize = 16;

impl Repeats {
    /// A bucket is the shard's 8 bits and the next 32.
    pub const BITS: u32 = 40;

    pub fn new(leader_count: usize, budget: &Arc<Budget>) -> Self {
        Self { tally: Tally::new(leader_count, 0, budget), budget: budget.clone() }
    }

    pub fn writer(&self) -> Result<RepeatWriter> {
        let pages: Box<[_]> = vec![[[0; 4]; PAGE_HASHES + PAGE_SKEW]; SHARDS].into();
        let mut reservation = Reservation::new(&self.budget);
        reservation.resize(size_of_val(&*pages))?;
        Ok(RepeatWriter { pages, lengths: [0; SHARDS], _reservation: reservation })
    }

    pub fn add(&self, writer: &mut RepeatWriter, hashes: &[u64]) -> Result<()> {
        let pages = &mut writer.pages[..SHARDS];
        for &hash in hashes {
            let shard = shard_of(hash);
            let length = writer.lengths[shard] % PAGE_HASHES;
            pages[shard][length] = ((hash >> (64 - Self::BITS)) as u32).to_le_bytes();
            writer.lengths[shard] = length + 1;
            if length + 1 == PAGE_HASHES {
                self.tally
                    .store
                    .push(shard, pages[shard][..PAGE_HASHES].as_flattened().to_vec())?;
            }
        }
        Ok(())
    }

    pub fn flush(&self, writer: RepeatWriter) -> Result<()> {
        (0..SHARDS).try_for_each(|shard| {
            let open = &writer.pages[shard][..writer.lengths[shard] % PAGE_HASHES];
            self.tally.store.push(shard, open.as_flattened().to_vec())
        })
    }
}

impl ShardedScores for Repeats {
    fn tally(&self) -> &Tally {
        &self.tally
    }

    fn score(&self, shard: usize) -> Result<()> {
        let total = self.tally.store.size_bytes(shard) / size_of::<u32>();
        let mut reservation = Reservation::new(&self.budget);
        if total > MOST_SHARD_HASHES || reservation.resize(WORKING_BYTES_PER_HASH * total).is_err()
        {
            // A hot key has filled it, and grouping copes with that better.
            self.tally.leaders.lock().rest = UNBOUNDED;
            return Ok(());
        }
        let mut hashes = Vec::with_capacity(total);
        for page in self.tally.store.take(shard) {
            hashes.extend(page?.as_chunks().0.iter().map(|hash| u32::from_le_bytes(*hash)));
        }

        // Once the leaders are full, a hash that occurs once cannot enter them.
        let mut repeated = Vec::new();
        if self.tally.leaders.lock().rest > 0 {
            for multiplier in SIEVE_MULTIPLIERS {
                sieve(&mut hashes, multiplier, &mut repeated);
            }
        }
        hashes.sort_unstable();
        repeated.sort_unstable();
        let mut leaders = self.tally.leaders.lock();
        for (hashes, unlisted) in [(hashes, 0), (repeated, 1)] {
            for run in hashes.chunk_by(|a, b| a == b) {
                let bucket = (shard as u64) << 32 | u64::from(run[0]);
                leaders.offer(bucket, run.len() as i64 + unlisted, self.tally.leader_count);
            }
        }
        Ok(())
    }
}

/// Gives each slot of a table to the first hash that asks for it. That hash's later copies move to
/// `repeated`, and only the hashes that found another in their slot stay.
fn sieve(hashes: &mut Vec<u32>, multiplier: u32, repeated: &mut Vec<u32>) {
    let bits = hashes.len().next_power_of_two().ilog2().clamp(1, u32::BITS);
    let slot_of = |hash: u32| (hash.wrapping_mul(multiplier) >> (u32::BITS - bits)) as usize;
    let (mut table, mut kept) = (vec![0u32; 1 << bits], 0);
    for at in 0..hashes.len() {
        let hash = hashes[at];
        let slot = &mut table[slot_of(hash)];
        // 0 marks a free slot, so it never takes one. It is then counted once too often at worst.
        let takes_slot = (*slot == 0) & (hash != 0);
        *slot = std::hint::select_unpredictable(takes_slot, hash, *slot);
        hashes[kept] = hash;
        kept += usize::from(!takes_slot);
    }
    hashes.truncate(kept);
    repeated.extend(hashes.extract_if(.., |hash| table[slot_of(*hash)] == *hash));
}
