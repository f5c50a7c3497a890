//! One GROUP BY: a table per worker, overflowing into shared shards.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use crate::{
    Budget, Groups, Result, SHARDS, ShardStore, Tuning,
    shard_store::{PAGE_BYTES, shard_of},
    table::{Layout, Table},
};

/// After a table that did not halve its input, this many times that input skips the table.
const BYPASS_FACTOR: usize = 16;
/// A shard is first considered for merging in place at this size, which is 64 MiB over all.
const COMPACT_FROM_BYTES: usize = 256 << 10;
/// Merging in place is worth its time if it leaves no more than this share.
const COMPACT_TO_PERCENT: usize = 60;
/// Hashes spread evenly, so one shard tells whether compacting the others would pay.
const PILOT_SHARD: usize = 0;

/// What the workers share.
pub(crate) struct Stage {
    layout: Layout,
    tuning: Tuning,
    budget: Arc<Budget>,
    /// Made on first use, so that a small query pays nothing for shards.
    sharded: OnceLock<(ShardStore, Vec<AtomicUsize>)>,
    compaction_pays: AtomicBool,
}

/// What one worker owns.
pub(crate) struct Collector {
    pub table: Table,
    pub rows_in_table: usize,
    rows_to_bypass: usize,
}

impl Collector {
    pub fn is_bypassed(&self) -> bool {
        self.rows_to_bypass > 0
    }
}

impl Stage {
    pub fn new(layout: Layout, tuning: Tuning, budget: &Arc<Budget>) -> Self {
        let (budget, sharded) = (budget.clone(), OnceLock::new());
        Self { layout, tuning, budget, sharded, compaction_pays: false.into() }
    }

    fn table(&self) -> Table {
        Table::new(&self.layout, self.tuning.hasher, &self.budget)
    }

    pub fn collector(&self) -> Collector {
        Collector { table: self.table(), rows_in_table: 0, rows_to_bypass: 0 }
    }

    pub fn is_sharded(&self) -> bool {
        self.sharded.get().is_some()
    }

    /// The store, and the size at which each shard is next compacted.
    pub fn shards(&self) -> &(ShardStore, Vec<AtomicUsize>) {
        self.sharded.get_or_init(|| {
            (
                ShardStore::new(&self.budget),
                (0..SHARDS).map(|_| COMPACT_FROM_BYTES.into()).collect(),
            )
        })
    }

    pub fn add(&self, collector: &mut Collector, groups: &Groups) -> Result<()> {
        if collector.rows_to_bypass > 0 {
            collector.rows_to_bypass = collector.rows_to_bypass.saturating_sub(groups.rows);
            return self.scatter(groups);
        }
        collector.table.add(groups)?;
        collector.rows_in_table += groups.rows;
        let table = &collector.table;
        if table.len() > self.tuning.table_groups || table.heap_bytes() > self.tuning.table_bytes {
            if 2 * table.len() > collector.rows_in_table {
                collector.rows_to_bypass = BYPASS_FACTOR * collector.rows_in_table;
            }
            self.flush(collector)?;
        }
        Ok(())
    }

    pub fn flush(&self, collector: &mut Collector) -> Result<()> {
        collector.rows_in_table = 0;
        let groups = collector.table.drain();
        // Emptied slots are worth keeping unless they leave no room for groups.
        if collector.table.heap_bytes() > self.tuning.table_bytes / 2 {
            collector.table = self.table();
        }
        self.scatter(&groups)
    }

    pub fn scatter(&self, groups: &Groups) -> Result<()> {
        let (store, compact_at) = self.shards();
        let hashes = self.tuning.hasher.hash(&groups.keys, groups.rows);
        let mut ends = [0usize; SHARDS];
        hashes.iter().for_each(|&hash| ends[shard_of(hash)] += 1);
        ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
        let mut order = vec![0; groups.rows];
        for (&hash, row) in hashes.iter().zip(0..) {
            order[ends[shard_of(hash)]] = row;
            ends[shard_of(hash)] += 1;
        }

        let (sorted, mut piece, mut start) = (groups.take(&order), Vec::new(), 0);
        for (shard, end) in ends.into_iter().enumerate().filter(|&(_, end)| end > 0) {
            let rows = std::mem::replace(&mut start, end)..end;
            if rows.is_empty() {
                continue;
            }
            piece.clear();
            sorted.encode(rows, &mut piece);
            let bytes = store.append(shard, &piece)?;
            let is_due = bytes > compact_at[shard].load(Relaxed);
            if is_due && (shard == PILOT_SHARD || self.compaction_pays.load(Relaxed)) {
                self.compact(shard, bytes)?;
            }
        }
        Ok(())
    }

    /// Keeps memory in proportion to the groups, not to the rows.
    fn compact(&self, shard: usize, bytes_before: usize) -> Result<()> {
        let (store, compact_at) = self.shards();
        let groups = self.merge(shard, &mut self.table())?;
        // Pages like those just freed take their place in the allocator.
        let (page_rows, mut piece, mut bytes) =
            ((groups.rows * PAGE_BYTES / bytes_before).max(1), Vec::new(), 0);
        for first in (0..groups.rows).step_by(page_rows) {
            piece.clear();
            groups.encode(first..groups.rows.min(first + page_rows), &mut piece);
            bytes = store.append(shard, &piece)?;
        }
        compact_at[shard].store(COMPACT_FROM_BYTES.max(2 * bytes), Relaxed);
        if shard == PILOT_SHARD {
            self.compaction_pays.store(bytes * 100 <= bytes_before * COMPACT_TO_PERCENT, Relaxed);
        }
        Ok(())
    }

    /// Empties a shard through `table`, which must be empty.
    pub fn merge(&self, shard: usize, table: &mut Table) -> Result<Groups> {
        table.add_encoded(self.shards().0.take(shard))?;
        Ok(table.drain())
    }
}
