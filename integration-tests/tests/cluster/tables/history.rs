//! Drops, restores, expected versions and the history period.

use std::time::{Duration, SystemTime};

use serde_json::json;
use tamis_common::catalog::Catalog;
use tamis_proto::v1::{LoadOptions, LoadResponse, SourceOffset, load_options::Replace};
use tonic::{Code, Status};

use super::{assert_fails, each, json_of, run};
use crate::harness::{Cluster, Layout, Shape, assert_refused, data_files, evaluate, request};

/// Makes servers read the rows.
const VALUES: &str = "SELECT v FROM t GROUP BY v ORDER BY v";

async fn load(
    cluster: &Cluster,
    value: &str,
    options: LoadOptions,
) -> Result<LoadResponse, Status> {
    let rows = evaluate(&format!("SELECT {value} AS v")).await;
    cluster.try_load(LoadOptions { table: "t".into(), ..options }, &rows).await
}

fn with_id(id: &str) -> LoadOptions {
    LoadOptions { request_id: id.into(), ..LoadOptions::default() }
}

fn from_stream(from: u64) -> LoadOptions {
    let source = SourceOffset { name: "topic".into(), offset: from + 1, from_offset: Some(from) };
    LoadOptions { source: Some(source), ..LoadOptions::default() }
}

fn replacing() -> LoadOptions {
    LoadOptions { replace: Some(Replace::ReplaceAll(true)), ..LoadOptions::default() }
}

#[tokio::test]
async fn restore_undoes_a_load_a_delete_a_replace_and_a_drop() {
    let cluster = Cluster::start(2);
    let broker = &cluster.broker;
    cluster.load_sql("t", Layout::default(), "SELECT * FROM (VALUES (1), (10)) AS t(v)").await;
    load(&cluster, "100", with_id("bad")).await.unwrap();
    assert_eq!(run(broker, "delete t --where v=10").unwrap(), "deleted 1 row from t: version 3\n");
    load(&cluster, "'text'", replacing()).await.unwrap();
    assert!(run(broker, "drop t").unwrap().ends_with("tamis table restore t 4\n"));
    assert_refused(cluster.run(request(VALUES)).await, Code::NotFound, "dropped in version 5");
    assert_eq!(json_of(broker, "list"), json!([]));
    assert_fails(run(broker, "restore t 5"), "restore version 4 to undo it");
    assert_fails(run(broker, "restore t 6"), "has no version 6");

    let history = json_of(broker, "history t");
    assert_eq!(
        each(&history, "operation"),
        json!(["drop", "replace", "delete", "append", "append"])
    );
    assert_eq!(each(&history, "rows_added"), json!([0, 1, 0, 1, 2]));
    assert_eq!(each(&history, "rows_removed"), json!([1, 2, 1, 0, 0]));
    assert_eq!(each(&history, "rows"), json!([0, 1, 2, 3, 2]));
    assert_eq!(history[3]["request_id"], "bad");

    for (version, values) in [(4, "text"), (3, "1 100"), (2, "1 10 100"), (1, "1 10"), (4, "text")]
    {
        run(broker, &format!("restore t {version}")).unwrap();
        assert_eq!(cluster.lines(VALUES).await.join(" "), values);
    }
    assert!(run(broker, "history t --limit 1").unwrap().contains("restore of 4"));
}

#[tokio::test]
async fn a_name_starts_afresh_after_a_drop_and_the_old_table_can_still_come_back() {
    let cluster = Cluster::start(1);
    let broker = &cluster.broker;
    let first = || LoadOptions { request_id: "first".into(), ..from_stream(0) };
    load(&cluster, "1", LoadOptions { segment_rows: 7, ..first() }).await.unwrap();
    assert_eq!(cluster.lines(VALUES).await, ["1"]);
    run(broker, "alter t --history-period 90d").unwrap();
    run(broker, "drop t").unwrap();
    assert_fails(run(broker, "drop t"), "NOT_FOUND");

    assert!(!load(&cluster, "'text'", first()).await.unwrap().already_loaded);
    assert_eq!(cluster.lines(VALUES).await, ["text"]);
    assert_eq!(json_of(broker, "describe t")["settings"]["segment_rows"], json!(null));
    assert_eq!(json_of(broker, "describe t")["settings"]["history_seconds"], 90 * 86_400);

    run(broker, "restore t 1").unwrap();
    assert!(load(&cluster, "1", with_id("first")).await.unwrap().already_loaded);
    assert_eq!(cluster.lines(VALUES).await, ["1"]);
    assert_eq!(json_of(broker, "describe t")["settings"]["segment_rows"], 7);
}

#[tokio::test]
async fn a_consumer_neither_doubles_nor_loses_rows_across_a_restore_or_a_replace() {
    let cluster = Cluster::start(1);
    let offsets = || json_of(&cluster.broker, "describe t --quick")["source_offsets"].clone();
    load(&cluster, "1", from_stream(0)).await.unwrap();
    load(&cluster, "10", from_stream(1)).await.unwrap();
    load(&cluster, "1000", with_id("job")).await.unwrap();
    run(&cluster.broker, "restore t 1").unwrap();

    assert_refused(
        load(&cluster, "100", from_stream(2)).await,
        Code::Aborted,
        "resumes at offset 1",
    );
    assert_eq!(offsets(), json!({ "topic": 1 }));
    let again = [("1", from_stream(0)), ("10", from_stream(1)), ("100", from_stream(2))];
    for (value, options) in again.into_iter().chain([("1000", with_id("job"))]) {
        load(&cluster, value, options).await.unwrap();
    }
    assert_eq!(cluster.lines("SELECT SUM(v) FROM t").await, ["1111"]);

    load(&cluster, "1111", replacing()).await.unwrap();
    assert!(load(&cluster, "100", from_stream(2)).await.unwrap().already_loaded);
    assert!(load(&cluster, "1000", with_id("job")).await.unwrap().already_loaded);
    assert_eq!(offsets(), json!({ "topic": 3 }));
}

#[tokio::test]
async fn an_expected_version_notices_changes_but_not_compaction_or_settings() {
    let cluster = Cluster::start(1);
    let broker = &cluster.broker;
    for value in ["1", "10", "100"] {
        load(&cluster, value, LoadOptions::default()).await.unwrap();
    }
    run(broker, "compact t").unwrap();
    run(broker, "alter t --history-period 1d").unwrap();
    assert_eq!(json_of(broker, "describe t --quick")["files"], 1);
    for change in ["drop t", "restore t 1", "delete t --where v=1"] {
        let stale = run(broker, &format!("{change} --expected-version 2"));
        assert_fails(stale, "ABORTED: table t changed in version 3");
    }
    run(broker, "restore t 2 --expected-version 3").unwrap();
    assert_eq!(cluster.lines(VALUES).await, ["1", "10"]);
}

#[tokio::test]
async fn replaced_files_go_after_the_history_period_and_the_table_lives_on() {
    let cluster = Cluster::start(1);
    for value in 1..=40 {
        load(&cluster, &value.to_string(), replacing()).await.unwrap();
    }
    let catalog = Catalog::open(cluster.store.path().to_str().unwrap()).await.unwrap();
    let in_days = |days: u64| SystemTime::now() + Duration::from_hours(24 * days);
    assert_eq!(catalog.collect_as_of(in_days(7)).await.unwrap(), 0);
    run(&cluster.broker, "restore t 2").unwrap();
    assert_eq!(catalog.collect_as_of(in_days(8)).await.unwrap(), 39);
    assert_eq!(data_files(cluster.store.path()).len(), 1);

    assert_fails(run(&cluster.broker, "restore t 40"), "past its history period");
    let cluster = cluster.restart(Shape::servers(1));
    assert_eq!(each(&json_of(&cluster.broker, "history t"), "version"), json!([41]));
    assert_eq!(cluster.lines(VALUES).await, ["2"]);
}
