//! Counts rows per 40 bits of hash, for keys too nearly unique for a sketch to tell apart.
//!
//! Each row costs four bytes in a shard, whatever its key and aggregates.

use std::sync::Arc;

use parking_lot::Mutex;
use tamis_vector::simd;

use super::Leaders;
use crate::{Budget, Reservation, Result, SHARDS, ShardStore, shard_store::shard_of};

/// Hashes per page. A worker's open pages then take 2 MiB.
const PAGE_HASHES: usize = 2048;
/// Enough one-byte counters that most hashes have one to themselves.
const COUNTERS_PER_HASH: usize = 4;

pub struct Repeats {
    pub store: ShardStore,
    budget: Arc<Budget>,
    leader_count: usize,
    leaders: Mutex<Leaders>,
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
        let (store, leaders) = (ShardStore::new(budget), Mutex::new(Leaders::new(0)));
        Self { store, budget: budget.clone(), leader_count, leaders }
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
                self.store.push(shard, pages[shard][..PAGE_HASHES].as_flattened().to_vec())?;
            }
        }
        Ok(())
    }

    pub fn flush(&self, writer: RepeatWriter) -> Result<()> {
        (0..SHARDS).try_for_each(|shard| {
            let open = &writer.pages[shard][..writer.lengths[shard] % PAGE_HASHES];
            self.store.push(shard, open.as_flattened().to_vec())
        })
    }

    /// Counts and empties one shard.
    pub fn count(&self, shard: usize) -> Result<()> {
        let pages = self.store.take(shard).collect::<Result<Vec<_>>>()?;
        let pages = || pages.iter().map(|page| page.as_chunks::<4>().0);
        let total: usize = pages().map(<[_]>::len).sum();
        let mask = (total * COUNTERS_PER_HASH).next_power_of_two() - 1;
        let mut reservation = Reservation::new(&self.budget);
        reservation.resize(mask + 8 * total)?;

        // Only a hash whose counter passes the bound so far is counted exactly.
        let mut counters = vec![0u8; mask + 1];
        for hash in pages().flatten() {
            let counter = &mut counters[u32::from_le_bytes(*hash) as usize & mask];
            *counter = counter.saturating_add(1);
        }
        let floor = self.leaders.lock().rest.min(i64::from(u8::MAX) - 1) as u8;
        let mut suspects = Vec::new();
        for page in pages() {
            let is_suspect = |hash| counters[u32::from_le_bytes(hash) as usize & mask] > floor;
            let positions = simd::select(page, 0, is_suspect);
            suspects.extend(positions.iter().map(|&at| u32::from_le_bytes(page[at as usize])));
        }
        suspects.sort_unstable();

        let mut leaders = self.leaders.lock();
        for run in suspects.chunk_by(|a, b| a == b) {
            let bucket = (shard as u64) << 32 | u64::from(run[0]);
            leaders.offer(bucket, run.len() as i64, self.leader_count);
        }
        Ok(())
    }

    pub fn leaders(&self) -> Leaders {
        let mut leaders = self.leaders.lock().clone();
        leaders.trim(self.leader_count);
        leaders
    }
}
