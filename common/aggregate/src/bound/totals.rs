//! Adds up several servers' sketches bucket by bucket, each server taking some shards of them.
//!
//! Lists of leaders bound an unlisted bucket by the sum of every server's bar. When the winners'
//! lead is slim, only each bucket's own total is tight enough.

use std::sync::Arc;

use tamis_vector::{
    simd,
    wire::{self, Reader},
};

use super::{Ranking, ShardedScores, Sketch, Tally};
use crate::{Budget, Result, SHARDS};

pub struct Totals {
    tally: Tally,
    ranking: Ranking,
    shard_buckets: usize,
}

impl Totals {
    /// `sketch` has at least one bucket for each shard.
    pub fn new(sketch: &Sketch, leader_count: usize, budget: &Arc<Budget>) -> Result<Self> {
        let tally = Tally::new(leader_count, sketch.ranking.measure.floor(), budget);
        let shard_buckets = sketch.bucket_count() / SHARDS;
        for shard in 0..SHARDS {
            let mut piece = Vec::new();
            wire::put_words(
                &sketch.scores(shard * shard_buckets..(shard + 1) * shard_buckets),
                &mut piece,
            );
            tally.store.push(shard, piece)?;
        }
        Ok(Self { tally, ranking: sketch.ranking.clone(), shard_buckets })
    }
}

impl ShardedScores for Totals {
    fn tally(&self) -> &Tally {
        &self.tally
    }

    fn score(&self, shard: usize) -> Result<()> {
        let mut totals = vec![self.ranking.measure.floor(); self.shard_buckets];
        for page in self.tally.store.take(shard) {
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
        let mut leaders = self.tally.leaders.lock();
        for (bucket, total) in ((shard * self.shard_buckets) as u64..).zip(totals) {
            leaders.offer(bucket, total, self.tally.leader_count);
        }
        Ok(())
    }
}
