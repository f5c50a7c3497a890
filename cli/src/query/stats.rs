//! Puts a query's statistics into words.

use indicatif::{HumanBytes, HumanCount};
use tamis_proto::v1::QueryStats;

use crate::terminal::count;

pub fn in_full(stats: &QueryStats) -> String {
    format!(
        "time: {} (plan {}, prune {}, scan {}, merge {})\n{}\n\
         {} scanned on {}; {} exchanged, {} peak memory, {} spilled",
        millis(stats.total_micros),
        millis(stats.plan_micros),
        millis(stats.prune_micros),
        millis(stats.scan_micros),
        millis(stats.merge_micros),
        pruning(stats),
        count(stats.rows_scanned, "row"),
        count(stats.servers_queried.into(), "server"),
        HumanBytes(stats.bytes_exchanged),
        HumanBytes(stats.peak_memory_bytes),
        HumanBytes(stats.bytes_spilled),
    )
}

pub fn pruning(stats: &QueryStats) -> String {
    format!(
        "{}: {} pruned by min/max, {} by bloom, {} by limit, {} scanned",
        count(stats.segments_total, "segment"),
        HumanCount(stats.segments_pruned_by_min_max),
        HumanCount(stats.segments_pruned_by_bloom),
        HumanCount(stats.segments_pruned_by_limit),
        HumanCount(stats.segments_scanned),
    )
}

pub fn millis(micros: u64) -> String {
    format!("{:.2} ms", micros as f64 / 1000.0)
}
