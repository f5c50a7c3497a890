//! What searches of lists prune, and what unnesting them sends to the broker.

use tamis_proto::v1::{QueryRequest, Value, ValueList, value::Kind};

use crate::harness::{Cluster, Layout, UNPRUNED, request};

/// Twenty segments. All rows of segment `s` have the tag `s{s}` and the number `s * 7`.
async fn start() -> Cluster {
    let cluster = Cluster::start(2);
    let select = "SELECT value AS id, ['all', 's' || (value / 1000), 'k' || (value % 3)] AS tags, \
                  CAST([-1, value / 1000 * 7, 1000] AS INT[]) AS ns FROM range(20000)";
    cluster.load_sql("t", Layout::new(1000, 5000), select).await;
    cluster
}

fn text(value: &str) -> Value {
    Value { kind: Some(Kind::Text(value.to_owned())) }
}

fn texts(values: &[&str]) -> Value {
    let values = values.iter().copied().map(text).collect();
    Value { kind: Some(Kind::List(ValueList { values })) }
}

#[tokio::test]
async fn searches_read_only_the_segments_that_hold_the_value() {
    let cluster = start().await;
    for (condition, params, segments) in [
        ("'s3' = ANY(tags)", vec![], 1),
        ("'none' = ANY(tags)", vec![], 0),
        ("$1 = ANY(tags)", vec![text("s4")], 1),
        ("array_contains(tags, $1)", vec![text("s19")], 1),
        ("14 = ANY(ns)", vec![], 1),
        ("ns && ARRAY[7, 8, 21]", vec![], 2),
        ("tags && ARRAY['s1', 's12', NULL]", vec![], 2),
        ("ARRAY['s1', 's12'] && tags", vec![], 2),
        ("tags && $1", vec![texts(&["s1", "s2", "s3"])], 3),
        ("tags && $1", vec![texts(&[])], 0),
        ("array_has_any(tags, $1)", vec![texts(&["s7"])], 1),
        ("tags @> ARRAY['all', 's5']", vec![], 1),
        ("tags @> $1", vec![texts(&["all", "s6"])], 1),
    ] {
        let sql = format!("SELECT COUNT(*) FROM t WHERE {condition}");
        let pruned = QueryRequest { params, ..request(&sql) };
        let unpruned = QueryRequest { diagnostics: Some(UNPRUNED), ..pruned.clone() };
        let rows = [(segments * 1000).to_string()];
        assert_eq!(cluster.run(unpruned).await.unwrap().lines(), rows, "{sql}");
        let answer = cluster.run(pruned).await.unwrap();
        assert_eq!(answer.lines(), rows, "{sql}");
        assert_eq!(answer.stats.segments_scanned, segments, "{sql}");
    }
}

#[tokio::test]
async fn searched_values_are_operands() {
    let cluster = start().await;
    for (condition, filter) in [
        ("'s3' = ANY(tags)", "array_has(tags, ?1)"),
        ("tags && ARRAY['s1', 's2']", "array_has_any(tags, ?1)"),
        ("tags @> ARRAY['s1', 's2']", "array_has(tags, ?1) AND array_has(tags, ?2)"),
    ] {
        let plan = cluster.lines(&format!("EXPLAIN SELECT id FROM t WHERE {condition}")).await;
        assert!(plan[0].starts_with("Pushed down"), "{plan:#?}");
        assert_eq!(plan[1], format!("  filter: {filter}"));
    }
}

#[tokio::test]
async fn counting_items_sends_each_distinct_list_once() {
    let cluster = start().await;
    let every_row = cluster.answer("SELECT tags FROM t").await.stats.bytes_exchanged;
    for sql in [
        "SELECT tag, COUNT(*) c FROM t, unnest(tags) AS tag GROUP BY tag ORDER BY c DESC LIMIT 1",
        "SELECT unnest(tags) AS tag, COUNT(*) c FROM t GROUP BY tag ORDER BY c DESC LIMIT 1",
    ] {
        let answer = cluster.answer(sql).await;
        assert_eq!(answer.lines(), ["all 20000"]);
        assert!(answer.stats.bytes_exchanged < every_row / 10, "{sql}: {:?}", answer.stats);
    }
}
