//! Retention and compaction in the background.
//!
//! Brokers cannot see each other's work, and need not, since the log lets only one merge of a file
//! land. To keep them from trying the same one, a table is left to the broker that wrote to it last.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use tamis_common::{
    Error, Result, Spread,
    catalog::{Snapshot, Version},
    telemetry::TraceParent,
};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use super::{
    compact,
    merges::{self, Mode},
    notes::Note,
    retention,
};
use crate::load::Loader;

/// Each round lists the tables of the store.
const ROUND_EVERY: Duration = Duration::from_secs(5);
/// Lets a burst of loads end before any of its files is rewritten.
const FIRST_MERGE_AFTER: Duration = Duration::from_secs(10);
/// A period that has had no new file for this long is tidied up.
const QUIET_AFTER: Duration = Duration::from_secs(30);
/// If the last writer leaves work undone, it may be gone. Each broker then waits from one to three
/// times this, so that one of them is first.
const TAKE_OVER_AFTER: Duration = Duration::from_secs(45);
/// A table with a backlog starts no further merge after this, so that the others get their turn.
const VISIT: Duration = Duration::from_secs(30);
/// The pause after a failure doubles up to this.
const LONGEST_PAUSE: Duration = Duration::from_mins(10);

/// Goes on until the result is dropped.
pub fn start_upkeep(loader: Arc<Loader>) -> JoinSet<()> {
    let mut task = JoinSet::new();
    task.spawn(async move {
        let mut watches = HashMap::new();
        loop {
            sleep(ROUND_EVERY).await;
            match loader.catalog.store().table_names().await {
                Ok(names) => {
                    for name in names {
                        let watch = watches.entry(name.clone()).or_insert_with(Watch::new);
                        watch.visit(&loader, &name).await;
                    }
                }
                Err(error) => tracing::warn!(%error, "cannot list the tables for upkeep"),
            }
        }
    });
    task
}

/// What this broker has seen of one table.
struct Watch {
    since: Instant,
    patience: Duration,
    version: u64,
    version_since: Instant,
    /// When it first saw files with numbers below each of these.
    arrivals: VecDeque<(Instant, u32)>,
    first_recent_file: u32,
    /// The version and first recent file for which there was nothing to merge.
    tidy_at: Option<(u64, u32)>,
    /// The names of files that look small, but that memory keeps a merge from making larger.
    settled: HashSet<String>,
    pause: Duration,
    not_before: Instant,
}

impl Watch {
    fn new() -> Self {
        let (now, chance) = (Instant::now(), uuid::Uuid::new_v4().as_bytes()[0]);
        Self {
            since: now,
            patience: TAKE_OVER_AFTER + 2 * TAKE_OVER_AFTER * chance.into() / u8::MAX.into(),
            version: 0,
            version_since: now,
            arrivals: VecDeque::new(),
            first_recent_file: 0,
            tidy_at: None,
            settled: HashSet::new(),
            pause: ROUND_EVERY,
            not_before: now,
        }
    }

    async fn visit(&mut self, loader: &Loader, name: &str) {
        if Instant::now() < self.not_before {
            return;
        }
        match self.tend(loader, name).await {
            // The next round looks at what the other change left.
            Ok(()) | Err(Error::Conflict(_)) => self.pause = ROUND_EVERY,
            // A dropped table keeps its log, and a first load may still be running.
            Err(Error::NotFound(_)) => {}
            Err(error) => {
                self.pause = LONGEST_PAUSE.min(2 * self.pause);
                self.not_before = Instant::now() + self.pause;
                let retry_seconds = self.pause.as_secs();
                tracing::warn!(table = name, %error, retry_seconds, "upkeep failed");
            }
        }
    }

    async fn tend(&mut self, loader: &Loader, name: &str) -> Result<()> {
        let table = loader.catalog.table(name, Version::Latest).await?;
        self.observe(&table);
        if retention::expire(loader, &table, &TraceParent::default()).await?.is_some() {
            return Ok(());
        }
        let note = loader.notes.about(name);
        let is_ours =
            note.has_written(table.version) || self.version_since.elapsed() >= self.patience;
        let is_tidy = self.tidy_at == Some((table.version, self.first_recent_file));
        if is_ours && !is_tidy && self.since.elapsed() >= FIRST_MERGE_AFTER {
            self.merge(loader, table, &note).await?;
        }
        Ok(())
    }

    fn observe(&mut self, table: &Snapshot) {
        let now = Instant::now();
        if table.version != self.version {
            (self.version, self.version_since) = (table.version, now);
            self.arrivals.push_back((now, table.live().max().map_or(0, |last| last + 1)));
        }
        while let Some((_, end)) =
            self.arrivals.pop_front_if(|(seen, _)| now - *seen >= QUIET_AFTER)
        {
            self.first_recent_file = self.first_recent_file.max(end);
        }
    }

    async fn merge(&mut self, loader: &Loader, table: Arc<Snapshot>, note: &Note) -> Result<()> {
        let allowance = loader.compute.allow(Duration::MAX);
        let _stop_work = allowance.control.cancel_on_drop();
        let (planned, first_recent_file) = (table.clone(), self.first_recent_file);
        let known = self.settled.clone();
        let plan = move || {
            let names = planned.files().map(|(_, file)| &file.name);
            let settled = names.filter(|name| known.contains(*name)).cloned().collect();
            let mode = Mode::Background { first_recent_file, settled: &settled };
            Ok((merges::plan(&planned, mode), settled))
        };
        let merges;
        (merges, self.settled) = allowance.call(Spread::Serial, plan).await?;
        self.tidy_at = merges.is_empty().then_some((table.version, first_recent_file));
        let (began, trace) = (Instant::now(), TraceParent::default());
        let mut outcome = Ok(());
        for merge in merges {
            let Ok(turn) = note.turn.try_lock() else { break };
            let started = Instant::now();
            // A damaged file holds up only its own period.
            let merged =
                compact::run(loader, &allowance, &table, merge, &trace, &mut self.settled).await;
            drop(turn);
            outcome = outcome.and(merged.map(drop));
            // Queries have the servers to themselves for at least half of the time.
            sleep(started.elapsed().min(VISIT)).await;
            if began.elapsed() >= VISIT {
                break;
            }
        }
        outcome
    }
}
