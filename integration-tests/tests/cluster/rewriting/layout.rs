//! Sorting and periods decide where rows lie, which shows in what a query has to scan.

use futures::stream;
use tamis_common::ipc;
use tamis_proto::v1::{LoadOptions, load_request::Step};
use tonic::Code;

use super::{Writer, at_hour, daily, plain};
use crate::harness::{Client, Cluster, Shape, assert_refused, evaluate};

/// The rows that match, and the segments that min and max leave for them.
async fn found(client: &Client, condition: &str) -> (usize, u64) {
    let answer = client.answer(&format!("SELECT * FROM t WHERE {condition}")).await;
    (answer.rows.len(), answer.stats.segments_total - answer.stats.segments_pruned_by_min_max)
}

#[tokio::test]
async fn a_load_larger_than_memory_is_sorted() {
    const ROWS: usize = 120_000;
    let cluster = Cluster::with_shape(Shape { memory_limit: "32MiB", ..Shape::servers(1) });
    let select = format!(
        "SELECT value * 7919 % {ROWS} AS k, value AS v, repeat('x', 500) AS padding FROM range({ROWS})"
    );
    let rows = evaluate(&select).await;
    let options = LoadOptions { sort_by: vec!["K".into()], segment_rows: 1000, ..plain() };
    let message = |first| Step::ArrowIpc(ipc::encode(&rows.slice(first, 10_000)).unwrap());
    let messages: Vec<_> = (0..ROWS).step_by(10_000).map(message).collect();
    let steps = [Step::Options(options)].into_iter().chain(messages).chain([Step::Commit(true)]);
    assert_eq!(cluster.load_steps(stream::iter(steps)).await.unwrap().rows, ROWS as u64);
    let intact = format!("SELECT COUNT(DISTINCT v) FROM t WHERE k = v * 7919 % {ROWS}");
    assert_eq!(cluster.lines(&intact).await, [ROWS.to_string()]);
    for low in [0, 61_234, ROWS - 100] {
        let (rows, segments) = found(&cluster, &format!("k BETWEEN {low} AND {low} + 99")).await;
        assert!(rows == 100 && segments <= 2, "{rows} rows in {segments} segments");
    }
}

#[tokio::test]
async fn the_table_remembers_its_order_and_compaction_restores_it() {
    let cluster = Cluster::start(2);
    let writer = Writer::new(&cluster);
    let select = |part| format!("SELECT (value * 37 % 100) * 3 + {part} AS k FROM range(100)");
    let sorted_by = |name: &str| LoadOptions {
        sort_by: vec![name.into()],
        segment_rows: 10,
        file_rows: 50,
        ..plain()
    };
    assert_refused(
        writer.ingest(sorted_by("nothing"), &select(0)).await,
        Code::InvalidArgument,
        "nothing",
    );
    writer.ingest(sorted_by("k"), &select(0)).await.unwrap();
    writer.append(&select(1)).await;
    writer.append(&select(2)).await;
    assert_eq!(found(&cluster, "k BETWEEN 100 AND 109").await, (10, 3));
    let compacted = writer.compact().await.unwrap();
    assert_eq!(found(&cluster, "k BETWEEN 100 AND 109").await, (10, 1));
    let table = writer.describe().await;
    assert_eq!((table.rows, table.segments, table.files), (300, 30, 6));
    assert_eq!(writer.compact().await.unwrap().version, compacted.version);
}

#[tokio::test]
async fn files_keep_to_one_period_whatever_order_the_rows_come_in() {
    let cluster = Cluster::start(2);
    let writer = Writer::new(&cluster);
    let second_day = "at >= '1970-01-02' AND at < '1970-01-03'";
    writer
        .ingest(daily(), &format!("SELECT value AS n, {} FROM range(72)", at_hour("value")))
        .await
        .unwrap();
    assert_eq!((writer.describe().await.files, found(&cluster, second_day).await), (3, (24, 1)));

    let shuffled = at_hour("CASE WHEN value % 10 > 0 THEN value * 29 % 72 END");
    writer.append(&format!("SELECT 100 + value AS n, {shuffled} FROM range(720)")).await;
    assert_eq!((writer.describe().await.files, found(&cluster, "at IS NULL").await), (7, (72, 1)));
    let before = found(&cluster, second_day).await;
    assert_eq!(before.1, 2);

    writer.compact().await.unwrap();
    assert_eq!(
        (writer.describe().await.files, found(&cluster, second_day).await),
        (4, (before.0, 1))
    );
    let numbers = cluster.lines(&format!("SELECT n FROM t WHERE {second_day}")).await;
    assert!(numbers.iter().map(|n| n.parse::<u32>().unwrap()).is_sorted(), "{numbers:?}");
}

#[tokio::test]
async fn a_period_that_is_far_too_short_is_refused() {
    let cluster = Cluster::start(1);
    let options = LoadOptions { period_seconds: 1, ..daily() };
    let select = format!("SELECT {} FROM range(110000)", at_hour("value"));
    assert_refused(
        Writer::new(&cluster).ingest(options, &select).await,
        Code::ResourceExhausted,
        "periods",
    );
}
