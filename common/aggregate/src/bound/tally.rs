//! Scores that are worked out a shard at a time, so that servers can share the work.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Leaders;
use crate::{Budget, Result, ShardStore};

pub trait ShardedScores: Send + Sync {
    fn tally(&self) -> &Tally;
    /// Empties one shard, and offers its buckets to the leaders.
    fn score(&self, shard: usize) -> Result<()>;
}

pub struct Tally {
    pub store: ShardStore,
    pub(super) leader_count: usize,
    pub(super) leaders: Mutex<Leaders>,
}

impl Tally {
    pub(super) fn new(leader_count: usize, floor: i64, budget: &Arc<Budget>) -> Self {
        Self { store: ShardStore::new(budget), leader_count, leaders: Leaders::new(floor).into() }
    }

    pub fn leaders(&self) -> Leaders {
        let mut leaders = self.leaders.lock().clone();
        leaders.trim(self.leader_count);
        leaders
    }
}
