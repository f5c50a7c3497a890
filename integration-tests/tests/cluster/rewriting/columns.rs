//! Loads match columns by name, add and widen them, and never change a value.

use futures::{future::join_all, stream};
use tamis_common::ipc;
use tamis_proto::v1::{LoadOptions, TableSettings, load_options::Replace, load_request::Step};
use tonic::Code;

use super::{Writer, plain};
use crate::harness::{Cluster, assert_refused, evaluate};

#[tokio::test]
async fn appends_add_leave_out_and_widen_columns() {
    let cluster = Cluster::start(2);
    let writer = Writer::new(&cluster);
    writer.append("SELECT CAST(1 AS TINYINT) AS a, 'x' AS s").await;
    writer.append("SELECT 5 AS b, 2 AS \"A\"").await;
    assert_eq!(writer.columns().await, ["a TINYINT", "s TEXT", "b BIGINT"]);
    writer.append("SELECT 'z' AS s, 5000000000 AS a").await;
    assert_eq!(writer.columns().await, ["a BIGINT", "s TEXT", "b BIGINT"]);
    for (select, mention) in [
        ("SELECT 1.5 AS a", "column a has type BIGINT"),
        ("SELECT '1' AS b", "column b has type BIGINT, and cannot take TEXT"),
        ("SELECT 7 AS s", "column s"),
        ("SELECT INTERVAL '1' MONTH AS span", "column span"),
    ] {
        assert_refused(writer.ingest(plain(), select).await, Code::InvalidArgument, mention);
    }
    let expected = ["1 x NULL", "2 NULL 5", "5000000000 z NULL"];
    assert_eq!(cluster.lines("SELECT * FROM t ORDER BY a").await, expected);
    writer.compact().await.unwrap();
    assert_eq!(cluster.lines("SELECT * FROM t").await, expected);
}

#[tokio::test]
async fn a_fixed_schema_takes_only_what_fits_it() {
    let cluster = Cluster::start(1);
    let writer = Writer::new(&cluster);
    writer.append("SELECT CAST(1 AS INT) AS a, 'x' AS s").await;
    writer.alter(TableSettings { fixed_columns: Some(true), ..TableSettings::default() }).await;
    for replace in [None, Some(Replace::ReplaceAll(true))] {
        let load = async |select| {
            writer.ingest(LoadOptions { replace: replace.clone(), ..plain() }, select).await
        };
        assert_refused(load("SELECT 1 AS extra").await, Code::InvalidArgument, "extra");
        assert_refused(load("SELECT 5000000000 AS a").await, Code::InvalidArgument, "fixed");
        load("SELECT 2 AS a").await.unwrap();
    }
    assert_eq!(writer.columns().await, ["a INTEGER", "s TEXT"]);
    assert_eq!(cluster.lines("SELECT * FROM t").await, ["2 NULL"]);
}

#[tokio::test]
async fn a_later_message_of_a_load_adds_and_widens() {
    let cluster = Cluster::start(1);
    for (table, sort_by) in [("unsorted", vec![]), ("sorted", vec!["a".to_owned()])] {
        let mut steps =
            vec![Step::Options(LoadOptions { table: table.into(), sort_by, ..plain() })];
        for select in
            ["SELECT CAST(3 AS TINYINT) AS a", "SELECT 'x' AS s, 2 AS a", "SELECT 1000 AS a"]
        {
            steps.push(Step::ArrowIpc(ipc::encode(&evaluate(select).await).unwrap()));
        }
        steps.push(Step::Commit(true));
        cluster.load_steps(stream::iter(steps)).await.unwrap();
        let rows = cluster.lines(&format!("SELECT * FROM {table} ORDER BY a")).await;
        assert_eq!(rows, ["2 x", "3 NULL", "1000 NULL"]);
    }
}

#[tokio::test]
async fn racing_appends_each_add_their_own_column() {
    let cluster = Cluster::start(1);
    let writer = Writer::new(&cluster);
    join_all((0..6).map(async |n| writer.append(&format!("SELECT {n} AS c{n}, {n} AS n")).await))
        .await;
    let rows = cluster.lines("SELECT n, c0, c3, c5 FROM t WHERE n IN (0, 3, 5) ORDER BY n").await;
    assert_eq!(rows, ["0 0 NULL NULL", "3 NULL 3 NULL", "5 NULL NULL 5"]);
}

#[tokio::test]
async fn lists_times_and_nested_values_survive_a_load_and_a_rewrite() {
    let cluster = Cluster::start(1);
    let writer = Writer::new(&cluster);
    let select = "SELECT value AS n, [value, NULL] AS tags, {'a': [value], 'b': NULL} AS record, \
        [[value], []] AS grid, TIME '01:02:03.5' AS clock, arrow_cast(value, 'Duration(Second)') AS took \
        FROM range(3)";
    writer.append(select).await;
    writer.append("SELECT 3 AS n").await;
    writer.delete("n < 2").await.unwrap();
    writer.compact().await.unwrap();
    assert_eq!(
        cluster.lines("SELECT * FROM t ORDER BY n").await,
        [r#"2 [2, ] {"a":[2],"b":null} [[2],[]] 01:02:03.500 PT2S"#, "3 NULL NULL NULL NULL NULL"]
    );
    let filter = "clock > TIME '01:00:00' AND took >= INTERVAL '2' SECOND AND array_has(tags, 2)";
    assert_eq!(cluster.lines(&format!("SELECT n FROM t WHERE {filter}")).await, ["2"]);
}
