//! Adds up several servers' sketches bucket by bucket, each server taking some shards of them.
//!
//! Lists of leaders bound an unlisted bucket by the sum of every server's bar. When the winners'
//! lead is slim, only each bucket's own total is tight enough.

use std::sync::Arc;

use parking_lot::Mutex;
use tamis_vector::{
    simd,
    wire::{self, Reader},
};

use super::{Leaders, Ranking, Sketch};
use crate::{Budget, Result, SHARDS, ShardStore};

pub struct Totals {
    pub store: ShardStore,
    ranking: Ranking,
    shard_buckets: usize,
    leader_count: usize,
    leaders: Mutex<Leaders>,
}

impl Totals {
    /// `sketch` has at least one bucket for each shard.
    pub fn new(sketch: &Sketch, leader_count: usize, budget: &Arc<Budget>) -> Result<Self> {
        let (store, shard_buckets) = (ShardStore::new(budget), sketch.bucket_count() / SHARDS);
        for shard in 0..SHARDS {
            let mut piece = Vec::new();
            wire::put_words(
                &sketch.scores(shard * shard_buckets..(shard + 1) * shard_buckets),
                &mut piece,
            );
            store.push(shard, piece)?;
        }
        let leaders = Mutex::new(Leaders::new(sketch.ranking.measure.floor()));
        Ok(Self { store, ranking: sketch.ranking.clone(), shard_buckets, leader_count, leaders })
    }

    /// Adds up and empties one shard.
    pub fn add_up(&self, shard: usize) -> Result<()> {
        let mut totals = vec![self.ranking.measure.floor(); self.shard_buckets];
        for page in self.store.take(shard) {
            let page = page?;
            let mut reader = Reader(&page);
            while !reader.0.is_empty() {
                let mut scores = Vec::new();
                reader.words(self.shard_buckets, &mut scores)?;
                simd::update(&mut totals, &scores, |total, score| {
                    self.ranking.combine(total, score)
                });
            }
        }
        let mut leaders = self.leaders.lock();
        for (bucket, total) in ((shard * self.shard_buckets) as u64..).zip(totals) {
            leaders.offer(bucket, total, self.leader_count);
        }
        Ok(())
    }

    pub fn leaders(&self) -> Leaders {
        let mut leaders = self.leaders.lock().clone();
        leaders.trim(self.leader_count);
        leaders
    }
}
