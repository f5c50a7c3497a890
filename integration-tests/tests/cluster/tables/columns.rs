//! Declaring tables, and altering their columns and settings.

use serde_json::json;
use tonic::Code;

use super::{assert_fails, each, json_of, run, run_at};
use crate::harness::{Cluster, Layout, Shape, assert_refused, evaluate};

#[tokio::test]
async fn a_declared_table_keeps_its_columns_until_it_is_altered() {
    let cluster = Cluster::start(1);
    let broker = &cluster.broker;
    run(broker, "create t id=SMALLINT ratio=REAL tags=TEXT[] --sort-by ID").unwrap();
    assert_eq!(cluster.lines("SELECT COUNT(*), MAX(id) FROM t").await, ["0 NULL"]);
    cluster.load_sql("t", Layout::default(), "SELECT -300 AS id, 0.5 AS ratio").await;
    let (large, extra) = ("SELECT 70000 AS id", "SELECT 1 AS id, 'x' AS note");
    for (select, column) in [(large, "id"), (extra, "note")] {
        let refused =
            cluster.try_load(Layout::default().options("t"), &evaluate(select).await).await;
        assert_refused(refused, Code::InvalidArgument, column);
    }

    // Fills the plan caches, which have to notice the new types.
    let grouped = "SELECT id, SUM(ratio) FROM t WHERE id <> 0 GROUP BY id ORDER BY id";
    assert_eq!(cluster.lines(grouped).await, ["-300 0.5"]);
    let alter = "alter t --widen id=BIGINT --widen ratio=DOUBLE --add note=TEXT";
    for _ in 0..2 {
        assert_eq!(run(broker, alter).unwrap(), "altered t: version 3\n");
    }
    for select in [large, extra] {
        cluster.load_sql("t", Layout::default(), select).await;
    }
    assert_eq!(cluster.lines(grouped).await, ["-300 0.5", "1 NULL", "70000 NULL"]);
    assert_eq!(cluster.lines("SELECT id FROM t WHERE note IS NULL AND id = -300").await, ["-300"]);
}

#[tokio::test]
async fn the_elements_of_a_list_widen_too() {
    let cluster = Cluster::start(1);
    run(&cluster.broker, "create t codes=SMALLINT[]").unwrap();
    cluster.load_sql("t", Layout::default(), "SELECT [-300, 2] AS codes").await;
    run(&cluster.broker, "alter t --widen codes=BIGINT[]").unwrap();
    cluster.load_sql("t", Layout::default(), "SELECT [70000] AS codes").await;
    let having = |code| format!("SELECT codes FROM t WHERE array_has(codes, {code})");
    assert_eq!(cluster.lines(&having(-300)).await, ["[-300, 2]"]);
    assert_eq!(cluster.lines(&having(70000)).await, ["[70000]"]);
}

#[tokio::test]
async fn a_bad_declaration_or_change_names_its_cause_and_makes_no_version() {
    let cluster = Cluster::start(1);
    run(&cluster.broker, "create t amount=BIGINT day=DATE").unwrap();
    for (line, cause) in [
        ("create t v=INT", "already a table named t"),
        ("create u v", "expected NAME=TYPE"),
        ("create u v=NUMBER", "for column v, there is no column type \"NUMBER\""),
        ("create u v=INT V=INT", "column V is given twice"),
        ("create u =INT", "a column needs a name"),
        ("create u v=INT --retention 1d", "retention needs a time column"),
        ("alter t", "say what to change"),
        ("alter t --widen amuont=BIGINT", "no column named amuont; did you mean amount?"),
        ("alter t --widen amount=INT", "cannot be widened from BIGINT to INTEGER"),
        ("alter t --add Amount=TEXT", "already has column amount, as BIGINT"),
        ("alter t --sort-by day,amont", "did you mean amount?"),
        ("alter t --time-column amount", "no date or timestamp"),
        ("alter t --time-column day --retention 30", "unit"),
        ("alter t --segment-rows 2000000", "at most 1048576"),
        ("history t --limit 10001", "at most 10000"),
    ] {
        assert_fails(run(&cluster.broker, line), cause);
    }
    assert_eq!(each(&json_of(&cluster.broker, "list"), "version"), json!([1]));
}

#[tokio::test]
async fn settings_outlast_a_restart_and_can_be_cleared() {
    let cluster = Cluster::start(1);
    let flags = "--sort-by v,at --time-column at --period 1h --retention 90d --history-period 2d \
                 --segment-rows 10 --file-rows 100 --fixed-columns false";
    run(&cluster.broker, &format!("create t v=INT at=TIMESTAMPTZ {flags}")).unwrap();
    let cluster = cluster.restart(Shape::servers(1));
    let described = run(&cluster.broker, "describe t").unwrap();
    let settings = "sort by: v, at\ntime column: at\nperiod: 1h\nretention: 90d\nhistory period: 2d\n\
                    segment rows: 10\nfile rows: 100\nfixed columns: false\n";
    assert!(described.contains(settings), "{described}");

    let clear = ["alter", "t", "--sort-by", "", "--time-column", "", "--retention", "0"];
    run_at(&cluster.broker, &clear).unwrap();
    let described = run(&cluster.broker, "describe t").unwrap();
    assert!(described.contains("0 B\nhistory period: 2d\nsegment rows: 10\n"), "{described}");
}
