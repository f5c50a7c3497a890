//! Every metric of Tamis. `docs/observability.md` lists them under their Prometheus names.

use std::{
    sync::{Arc, LazyLock, OnceLock},
    time::Duration,
};

use opentelemetry::{
    KeyValue,
    metrics::{Histogram, Meter},
};
use tamis_aggregate::MemoryPool;
use tamis_proto::v1::QueryStats;

use super::{
    ChangeKind, Outcome, Role,
    instruments::{About, Count, Gauge},
};

const PRUNERS: [&str; 3] = ["min_max", "bloom", "limit"];

type ByOutcome = [Count; Outcome::NAMES.len()];

#[derive(Default)]
pub struct Metrics {
    pub queries_running: Gauge,
    pub queries_waiting: Gauge,
    pub slow_queries: Count,
    pub retries: Count,
    pub servers_healthy: Gauge,
    pub cache_hits: Count,
    pub cache_misses: Count,
    pub cache_evictions: Count,
    pub cache_downloaded_bytes: Count,
    pub cache_bytes: Gauge,
    pub cache_limit_bytes: Gauge,
    memory_bytes: Gauge,
    memory_limit_bytes: Gauge,
    queries: ByOutcome,
    segments_pruned: [Count; PRUNERS.len()],
    segments_scanned: Count,
    rows_scanned: Count,
    exchanged_bytes: Count,
    spilled_bytes: Count,
    changes: [ByOutcome; ChangeKind::NAMES.len()],
    changed_rows: [Count; ChangeKind::NAMES.len()],
    broker_times: OnceLock<BrokerTimes>,
    fragment_times: OnceLock<Histogram<f64>>,
}

struct BrokerTimes {
    queries: Histogram<f64>,
    phases: Histogram<f64>,
    changes: Histogram<f64>,
}

pub fn metrics() -> &'static Metrics {
    static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::default);
    &METRICS
}

impl Metrics {
    pub fn follow_memory(&self, pool: &Arc<MemoryPool>) {
        self.memory_bytes.follow(pool, |pool| pool.used_bytes() as u64);
        self.memory_limit_bytes.follow(pool, |pool| pool.limit_bytes() as u64);
    }

    /// Counts a query that has ended. `stats` is called only if metrics are exported.
    pub fn count_query(
        &self,
        outcome: Outcome,
        queued: Duration,
        stats: impl FnOnce() -> QueryStats,
    ) {
        let Some(times) = self.broker_times.get() else { return };
        let stats = stats();
        self.queries[outcome as usize].add(1);
        let [by_min_max, by_bloom, by_limit] = &self.segments_pruned;
        by_min_max.add(stats.segments_pruned_by_min_max);
        by_bloom.add(stats.segments_pruned_by_bloom);
        by_limit.add(stats.segments_pruned_by_limit);
        self.segments_scanned.add(stats.segments_scanned);
        self.rows_scanned.add(stats.rows_scanned);
        self.exchanged_bytes.add(stats.bytes_exchanged);
        self.spilled_bytes.add(stats.bytes_spilled);
        // A flood of instant refusals would make an overloaded broker look quick.
        if matches!(outcome, Outcome::Invalid | Outcome::Denied | Outcome::Overloaded) {
            return;
        }
        let seconds = |micros: u64| micros as f64 / 1e6;
        times.queries.record(seconds(stats.total_micros), &[]);
        if outcome != Outcome::Ok {
            return;
        }
        for (phase, time) in [
            ("queue", queued.as_secs_f64()),
            ("plan", seconds(stats.plan_micros)),
            ("prune", seconds(stats.prune_micros)),
            ("scan", seconds(stats.scan_micros)),
            ("merge", seconds(stats.merge_micros)),
        ] {
            times.phases.record(time, &[KeyValue::new("phase", phase)]);
        }
    }

    /// Counts a server's part of a query.
    pub fn count_fragment(&self, time: Duration) {
        if let Some(times) = self.fragment_times.get() {
            times.record(time.as_secs_f64(), &[]);
        }
    }

    pub(super) fn count_change(
        &self,
        kind: ChangeKind,
        outcome: Outcome,
        rows: u64,
        time: Duration,
    ) {
        self.changes[kind as usize][outcome as usize].add(1);
        self.changed_rows[kind as usize].add(rows);
        if let Some(times) = self.broker_times.get() {
            times.changes.record(time.as_secs_f64(), &[KeyValue::new("kind", kind.name())]);
        }
    }

    pub(super) fn register(&'static self, meter: &Meter, role: Role) {
        About("tamis.memory.used", "By", "Memory that queries and loads have reserved")
            .gauge(meter, &self.memory_bytes);
        About("tamis.memory.limit", "By", "The most memory that they may reserve")
            .gauge(meter, &self.memory_limit_bytes);
        match role {
            Role::Broker => {
                self.register_queries(meter);
                self.register_changes(meter);
                self.broker_times.get_or_init(|| BrokerTimes::new(meter));
            }
            Role::Server => self.register_server(meter),
        }
    }

    fn register_queries(&'static self, meter: &Meter) {
        let queries = About("tamis.queries", "{query}", "Queries that have ended");
        queries.counts(meter, &self.queries, "outcome", Outcome::NAMES);
        About("tamis.queries.running", "{query}", "Queries that hold a slot")
            .gauge(meter, &self.queries_running);
        About("tamis.queries.waiting", "{query}", "Queries that wait for a slot")
            .gauge(meter, &self.queries_waiting);
        About("tamis.queries.slow", "{query}", "Queries that reached the slow-query time")
            .count(meter, &self.slow_queries);
        About("tamis.query.retries", "{retry}", "Fragments started again after a failure")
            .count(meter, &self.retries);
        About("tamis.servers.healthy", "{server}", "Servers that this broker sends work to")
            .gauge(meter, &self.servers_healthy);
        let pruned = About("tamis.segments.pruned", "{segment}", "Segments that were not read");
        pruned.counts(meter, &self.segments_pruned, "pruner", PRUNERS);
        About("tamis.segments.scanned", "{segment}", "Segments that were read")
            .count(meter, &self.segments_scanned);
        About("tamis.rows.scanned", "{row}", "The rows of the segments that were read")
            .count(meter, &self.rows_scanned);
        About("tamis.query.exchanged", "By", "Messages between processes")
            .count(meter, &self.exchanged_bytes);
        About("tamis.query.spilled", "By", "Query state written to temporary files")
            .count(meter, &self.spilled_bytes);
    }

    fn register_changes(&'static self, meter: &Meter) {
        let series = self.changes.iter().zip(ChangeKind::NAMES).flat_map(|(counts, kind)| {
            let attributes =
                |outcome| vec![KeyValue::new("kind", kind), KeyValue::new("outcome", outcome)];
            counts.iter().zip(Outcome::NAMES.map(attributes))
        });
        About("tamis.changes", "{change}", "Loads, deletes, compactions and expiries that ended")
            .series(meter, series.collect());
        let rows = About("tamis.changed.rows", "{row}", "Rows added, removed or rewritten");
        rows.counts(meter, &self.changed_rows, "kind", ChangeKind::NAMES);
    }

    fn register_server(&'static self, meter: &Meter) {
        About("tamis.cache.hits", "{file}", "Files that a query found on this server")
            .count(meter, &self.cache_hits);
        About("tamis.cache.misses", "{file}", "Files that had to be fetched from the store")
            .count(meter, &self.cache_misses);
        About("tamis.cache.evictions", "{file}", "Files dropped to make room")
            .count(meter, &self.cache_evictions);
        About("tamis.cache.downloaded", "By", "Data fetched from the store")
            .count(meter, &self.cache_downloaded_bytes);
        About("tamis.cache.used", "By", "The size of the disk cache")
            .gauge(meter, &self.cache_bytes);
        About("tamis.cache.limit", "By", "The size that the disk cache keeps to")
            .gauge(meter, &self.cache_limit_bytes);
        let fragments = About("tamis.fragment.duration", "s", "This server's part of a query");
        self.fragment_times.get_or_init(|| fragments.durations(meter));
    }
}

impl BrokerTimes {
    fn new(meter: &Meter) -> Self {
        let times = |name, description| About(name, "s", description).durations(meter);
        Self {
            queries: times("tamis.query.duration", "From a query's arrival to its end"),
            phases: times("tamis.query.phase.duration", "Each phase of a query that succeeded"),
            changes: times("tamis.change.duration", "A load, delete, compaction or expiry"),
        }
    }
}
