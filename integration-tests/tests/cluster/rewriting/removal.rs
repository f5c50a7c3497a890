//! Deletes and replaces take out exactly their rows, and rewrite only the files that they must.

use futures::{channel::mpsc, future::join_all};
use tamis_common::ipc;
use tamis_proto::v1::{DropRequest, LoadOptions, load_options::Replace, load_request::Step};
use tonic::Code;

use super::{TableServiceClient, Writer, at_hour, daily, plain, replacing};
use crate::harness::{Cluster, Layout, assert_refused, data_files, evaluate, eventually};

#[tokio::test]
async fn a_delete_rewrites_only_files_with_rows_of_both_kinds() {
    let cluster = Cluster::start(2);
    let writer = Writer::new(&cluster);
    let select = "SELECT value AS n, nullif(value % 2, 1) AS even FROM range(100)";
    cluster.load_sql("t", Layout::new(5, 10), select).await;
    for (condition, expected) in [
        ("n + 0 BETWEEN 15 AND 39", (25, 1, 3)),
        ("n + 0 = 20", (0, 0, 0)),
        ("FALSE", (0, 0, 0)),
        ("even = 0 AND n >= 90", (5, 1, 1)),
        ("n = 99", (1, 1, 1)),
    ] {
        let before = writer.describe().await.version;
        let done = writer.delete(condition).await.unwrap();
        assert_eq!(
            (done.rows_removed, done.files_added, done.files_removed),
            expected,
            "{condition}"
        );
        assert_eq!(done.version, before + expected.0.min(1));
    }
    assert_eq!(cluster.lines("SELECT COUNT(*), MAX(n) FROM t").await, ["69 97"]);
    assert_eq!(
        cluster.lines("SELECT n FROM t WHERE n > 88 ORDER BY n").await,
        ["89", "91", "93", "95", "97"]
    );
    for (condition, mention) in [
        ("", ""),
        ("nothing = 1", "nothing"),
        ("random() < 2", "random"),
        ("1 / (n - 50) = 7", "zero"),
    ] {
        assert_refused(writer.delete(condition).await, Code::InvalidArgument, mention);
    }
    assert_eq!(writer.delete("TRUE").await.unwrap().rows_removed, 69);
    assert!(cluster.lines("SELECT * FROM t").await.is_empty());
}

#[tokio::test]
async fn an_expected_version_outlasts_compaction_but_no_change_of_rows() {
    let cluster = Cluster::start(1);
    let writer = Writer::new(&cluster);
    let stale = writer.append("SELECT 1 AS v").await.version;
    let current = writer.append("SELECT 10 AS v").await.version;
    assert!(writer.compact().await.unwrap().version > current);
    let replace = async |expected| {
        let (replace, expected_version) = (Some(Replace::ReplaceAll(true)), Some(expected));
        writer
            .ingest(LoadOptions { replace, expected_version, ..plain() }, "SELECT 'new' AS s")
            .await
    };
    assert_refused(replace(stale).await, Code::Aborted, "expected");
    for condition in ["v = 1", "v = 2"] {
        assert_refused(
            writer.delete_as_of(condition, Some(stale)).await,
            Code::Aborted,
            "expected",
        );
    }
    let deleted = writer.delete_as_of("v = 1", Some(current)).await.unwrap();
    assert_eq!(replace(deleted.version).await.unwrap().rows_removed, 1);
    assert_eq!(writer.columns().await, ["s TEXT"]);
    assert_eq!(cluster.lines("SELECT * FROM t").await, ["new"]);
}

#[tokio::test]
async fn a_range_is_replaced_to_the_hour() {
    let cluster = Cluster::start(2);
    let writer = Writer::new(&cluster);
    let hours =
        |from, to| format!("SELECT 'new' AS age, {} FROM range({from}, {to})", at_hour("value"));
    let replace = async |select: &str| {
        writer.ingest(LoadOptions { replace: replacing(12, 60), ..plain() }, select).await
    };
    assert_refused(replace(&hours(12, 13)).await, Code::InvalidArgument, "time column");
    let old = format!("SELECT {} FROM range(97)", at_hour("nullif(value, 96)"));
    writer.ingest(daily(), &old).await.unwrap();
    assert_refused(replace(&hours(12, 61)).await, Code::InvalidArgument, "1970-01-03T12:00:00");
    assert_refused(replace("SELECT 'new' AS age").await, Code::InvalidArgument, "NULL");

    let replaced = replace(&hours(12, 15)).await.unwrap();
    assert_eq!((replaced.rows, replaced.rows_removed), (3, 48));
    let by_age = "SELECT age, COUNT(*), COUNT(at) FROM t GROUP BY age ORDER BY age";
    assert_eq!(cluster.lines(by_age).await, ["new 3 3", "NULL 49 48"]);
    assert_eq!(replace(&hours(0, 0)).await.unwrap().rows_removed, 3);
    assert_eq!(cluster.lines(by_age).await, ["NULL 49 48"]);
}

#[tokio::test]
async fn racing_replaces_of_an_empty_range_leave_the_rows_of_one() {
    let cluster = Cluster::start(1);
    let (_process, other) = cluster.another_broker();
    let writers = [&*cluster, &other].map(Writer::new);
    let replace = async |number: usize| {
        let select = format!("SELECT {number} AS job, CAST(value AS DATE) AS at FROM range(3)");
        let options = LoadOptions { replace: replacing(0, 72), ..daily() };
        (writers[number % 2].ingest(options, &select).await.unwrap().version, number)
    };
    let (_, last) = join_all((0..4).map(replace)).await.into_iter().max().unwrap();
    let broker = [&*cluster, &other][last % 2];
    assert_eq!(
        broker.lines("SELECT job, COUNT(*) FROM t GROUP BY job").await,
        [format!("{last} 3")]
    );
}

#[tokio::test]
async fn a_replace_does_not_outlive_a_drop_of_its_table() {
    let cluster = Cluster::start(1);
    let writer = Writer::new(&cluster);
    writer.append("SELECT 1 AS v").await;
    let options = LoadOptions { replace: Some(Replace::ReplaceAll(true)), file_rows: 1, ..plain() };
    let rows = ipc::encode(&evaluate("SELECT 10 AS v").await).unwrap();
    let (steps, sent) = mpsc::unbounded();
    let interfere = async {
        steps.unbounded_send(Step::Options(options)).unwrap();
        steps.unbounded_send(Step::ArrowIpc(rows)).unwrap();
        eventually("the load has begun", async || data_files(cluster.store.path()).len() > 1).await;
        let drop = DropRequest { table: "t".into(), expected_version: None };
        TableServiceClient::drop(&mut writer.0.clone(), drop).await.unwrap();
        writer.append("SELECT 100 AS v").await;
        steps.unbounded_send(Step::Commit(true)).unwrap();
        steps.close_channel();
    };
    let (outcome, ()) = tokio::join!(cluster.load_steps(sent), interfere);
    assert_refused(outcome, Code::Aborted, "dropped");
    assert_eq!(cluster.lines("SELECT v FROM t").await, ["100"]);
}
