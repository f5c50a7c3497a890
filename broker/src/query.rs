//! What all parts of one running query share.

use std::time::SystemTime;

use parking_lot::Mutex;
use tamis_common::{
    Allowance,
    telemetry::{Span, metrics},
};
use tamis_proto::v1::{Diagnostics, QueryStats};

pub struct Query {
    pub allowance: Allowance,
    pub diagnostics: Diagnostics,
    /// What `now()` is in the conditions of a rewrite, however many scans it takes.
    pub started_at: SystemTime,
    /// The parent of the query's other spans.
    pub span: Span,
    /// One for each fragment that has started.
    pub scans: Mutex<Vec<ScanReport>>,
}

/// How one fragment ran.
#[derive(Clone, Debug, Default)]
pub struct ScanReport {
    pub table: String,
    /// What the broker itself pruned, sent, received and merged.
    pub broker: QueryStats,
    /// Each server's address and figures.
    pub servers: Vec<(String, QueryStats)>,
    /// The rounds that it took, in words.
    pub rounds: Vec<String>,
}

impl Query {
    pub fn new(allowance: Allowance, diagnostics: Diagnostics) -> Self {
        let (started_at, span) = (SystemTime::now(), Span::default());
        Self { allowance, diagnostics, started_at, span, scans: Mutex::default() }
    }

    /// Says that a fragment starts again.
    pub fn note_retry(&self, table: &str, cause: &str) {
        metrics().retries.add(1);
        self.span.add_event("retry", cause);
        let trace_id = self.span.trace_id();
        tracing::info!(target: "tamis::query", trace_id, table, cause, "retrying");
    }

    /// All figures but the planning and total times.
    pub fn stats(&self) -> QueryStats {
        let scans = self.scans.lock();
        let budget = &self.allowance.budget;
        let parts = || {
            scans
                .iter()
                .flat_map(|scan| scan.servers.iter().map(|(_, stats)| stats).chain([&scan.broker]))
        };
        let sum = |figure: fn(&QueryStats) -> u64| parts().map(figure).sum::<u64>();
        let waited = |figure: fn(&QueryStats) -> u64| -> u64 {
            let slowest =
                |scan: &ScanReport| scan.servers.iter().map(|(_, stats)| figure(stats)).max();
            scans.iter().map(|scan| figure(&scan.broker) + slowest(scan).unwrap_or(0)).sum()
        };
        let mut addresses: Vec<_> =
            scans.iter().flat_map(|scan| &scan.servers).map(|(address, _)| address).collect();
        addresses.sort_unstable();
        addresses.dedup();
        QueryStats {
            servers_queried: addresses.len() as u32,
            segments_total: sum(|stats| stats.segments_total),
            segments_pruned_by_min_max: sum(|stats| stats.segments_pruned_by_min_max),
            segments_pruned_by_bloom: sum(|stats| stats.segments_pruned_by_bloom),
            segments_pruned_by_limit: sum(|stats| stats.segments_pruned_by_limit),
            segments_scanned: sum(|stats| stats.segments_scanned),
            rows_scanned: sum(|stats| stats.rows_scanned),
            bytes_exchanged: sum(|stats| stats.bytes_exchanged),
            peak_memory_bytes: sum(|stats| stats.peak_memory_bytes) + budget.peak_bytes() as u64,
            bytes_spilled: sum(|stats| stats.bytes_spilled) + budget.spill.bytes_written(),
            prune_micros: waited(|stats| stats.prune_micros),
            scan_micros: waited(|stats| stats.scan_micros),
            merge_micros: waited(|stats| stats.merge_micros),
            ..QueryStats::default()
        }
    }
}
