//! Bytes waiting to be merged, kept apart by the top bits of their keys' hashes. They stay in
//! memory while the budget allows, and are spilled after that.

use std::{ops::Range, sync::Arc};

use parking_lot::Mutex;

use crate::{Budget, Reservation, Result};

/// With this many, a shard of 20 million groups merges within the cache, and a batch still gives
/// each shard enough rows to be worth a piece.
pub const SHARDS: usize = 256;
/// Pages double up to this size, which bounds the space unused at the end of a shard.
pub(crate) const PAGE_BYTES: usize = 32 << 10;

#[inline(always)]
pub(crate) fn shard_of(hash: u64) -> usize {
    (hash >> 56) as usize
}

struct Shard {
    pages: Vec<Vec<u8>>,
    spilled: Vec<Range<u64>>,
    bytes: usize,
    reservation: Reservation,
}

pub struct ShardStore {
    shards: Vec<Mutex<Shard>>,
    budget: Arc<Budget>,
}

impl Shard {
    fn new(budget: &Arc<Budget>) -> Self {
        Self { pages: vec![], spilled: vec![], bytes: 0, reservation: Reservation::new(budget) }
    }

    fn push(&mut self, page: Vec<u8>, budget: &Budget) -> Result<()> {
        let fits = self.reservation.grow_spillable(page.capacity());
        self.pages.push(page);
        if !fits {
            self.spilled.push(budget.spill.write(&std::mem::take(&mut self.pages).concat())?);
            self.reservation.resize(0)?;
        }
        Ok(())
    }
}

impl ShardStore {
    pub(crate) fn new(budget: &Arc<Budget>) -> Self {
        let shards = (0..SHARDS).map(|_| Mutex::new(Shard::new(budget))).collect();
        Self { shards, budget: budget.clone() }
    }

    /// `bytes` come back within one page. Returns the shard's size in bytes.
    pub fn append(&self, shard: usize, bytes: &[u8]) -> Result<usize> {
        let mut shard = self.shards[shard].lock();
        shard.bytes += bytes.len();
        match shard.pages.last_mut() {
            Some(page) if page.capacity() - page.len() >= bytes.len() => {
                page.extend_from_slice(bytes)
            }
            _ => {
                // A page holds a whole number of such pieces, give or take their variation.
                let pieces = (shard.bytes.min(PAGE_BYTES) / bytes.len().max(1)).max(1);
                let mut page = Vec::with_capacity(pieces * bytes.len());
                page.extend_from_slice(bytes);
                shard.push(page, &self.budget)?;
            }
        }
        Ok(shard.bytes)
    }

    /// Like [`Self::append`], without copying.
    pub(crate) fn push(&self, shard: usize, page: Vec<u8>) -> Result<()> {
        let mut shard = self.shards[shard].lock();
        shard.bytes += page.len();
        shard.push(page, &self.budget)
    }

    pub(crate) fn size_bytes(&self, shard: usize) -> usize {
        self.shards[shard].lock().bytes
    }

    /// Empties a shard, a page at a time.
    pub fn take(&self, shard: usize) -> impl Iterator<Item = Result<Vec<u8>>> + Send + use<> {
        let empty = Shard::new(&self.budget);
        let Shard { pages, spilled, reservation, .. } =
            std::mem::replace(&mut *self.shards[shard].lock(), empty);
        let budget = self.budget.clone();
        let held = pages.into_iter().map(move |page| {
            let _released_with_the_iterator = &reservation;
            Ok(page)
        });
        held.chain(spilled.into_iter().map(move |range| Ok(budget.spill.read(range)?)))
    }
}
