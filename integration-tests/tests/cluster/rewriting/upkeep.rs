//! Compaction and retention, on request and in the background.

use tamis_proto::v1::{LoadOptions, TableSettings};

use super::{Writer, daily, plain};
use crate::harness::{Cluster, eventually};

const DAY_SECONDS: u64 = 24 * 3600;

fn keeping_days(days: u64) -> TableSettings {
    TableSettings { retention_seconds: Some(days * DAY_SECONDS), ..TableSettings::default() }
}

/// One row for each age in days, and one without a time. The ages are far from any cutoff.
const AGED_ROWS: &str = "SELECT column1 AS age, \
    to_timestamp_seconds(to_unixtime(now()) - column1 * 86400) AS at \
    FROM (VALUES (0), (5), (40), (400), (NULL))";

#[tokio::test]
async fn compaction_keeps_the_order_of_rows_and_the_chosen_sizes() {
    let cluster = Cluster::start(2);
    let writer = Writer::new(&cluster);
    let options = LoadOptions { segment_rows: 10, file_rows: 40, ..plain() };
    writer.ingest(options, "SELECT value AS n FROM range(80)").await.unwrap();
    for first in (80..150).step_by(7) {
        writer.append(&format!("SELECT value AS n FROM range({first}, {first} + 7)")).await;
    }
    let done = writer.compact().await.unwrap();
    assert_eq!((done.files_removed, done.files_added, done.rows_removed), (10, 2, 0));
    assert_eq!(writer.describe().await.segments, 15);
    let answer = cluster.answer("SELECT n FROM t WHERE n BETWEEN 110 AND 119").await;
    assert_eq!((answer.rows.len(), answer.stats.segments_pruned_by_min_max), (10, 14));
    assert_eq!(writer.compact().await.unwrap().version, done.version);
}

#[tokio::test]
async fn retention_drops_whole_periods_even_of_files_older_than_the_time_column() {
    let cluster = Cluster::start(1);
    let writer = Writer::new(&cluster);
    writer.append(AGED_ROWS).await;
    writer.alter(TableSettings { time_column: Some("at".into()), ..keeping_days(100) }).await;
    assert_eq!(writer.compact().await.unwrap().rows_removed, 1);
    writer.alter(keeping_days(30)).await;
    let done = writer.compact().await.unwrap();
    assert_eq!((done.rows_removed, done.files_removed, done.files_added), (1, 1, 0));
    assert_eq!(cluster.lines("SELECT age FROM t ORDER BY age").await, ["0", "5", "NULL"]);
}

#[tokio::test]
async fn brokers_merge_and_expire_without_being_asked() {
    let cluster = Cluster::start(1);
    let (_process, other) = cluster.another_broker();
    let writers = [&*cluster, &other].map(Writer::new);
    writers[0].ingest(daily(), AGED_ROWS).await.unwrap();
    writers[0].alter(keeping_days(30)).await;
    for number in 0..20 {
        writers[number % 2].append("SELECT 1000 AS age").await;
    }
    let is_tidy = async || {
        let table = writers[0].describe().await;
        table.rows == 23 && table.files <= 8
    };
    eventually("old rows are gone and a handful of files is left", is_tidy).await;
    let ages = cluster.lines("SELECT age, COUNT(*) FROM t GROUP BY age ORDER BY age").await;
    assert_eq!(ages, ["0 1", "5 1", "1000 20", "NULL 1"]);
}
