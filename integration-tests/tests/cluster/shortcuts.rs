//! Inputs on which a shortcut could change an answer, or fail where the long way round would not.

use tonic::Code;

use crate::harness::{Cluster, LARGE, Layout, PLAIN, Shape, assert_refused, request};

const ROWS: &str = "SELECT value AS id, value * 7919 % 200003 AS k, 1 + value * 31 % 999 AS v, \
    CASE WHEN value % 3 = 0 THEN 'a' ELSE 'b' END AS s FROM range(700000)";

async fn large_table(memory_limit: &'static str) -> Cluster {
    let cluster = Cluster::start(1);
    cluster.load_sql("t", Layout::new(0, 0), ROWS).await;
    cluster.restart(Shape { memory_limit, ..Shape::servers(1) })
}

#[tokio::test]
async fn segments_visited_out_of_order_give_each_row_once() {
    let cluster = Cluster::start(1);
    let rows = "SELECT CASE value / 4 WHEN 0 THEN 50 WHEN 1 THEN -3 ELSE 52 END + value AS x, \
        value % 2 AS odd FROM range(12)";
    cluster.load_sql("t", Layout::new(4, 1000), rows).await;
    let lines = cluster.lines("SELECT x FROM t WHERE odd = 1 ORDER BY x LIMIT 6").await;
    assert_eq!(lines, ["2", "4", "51", "53", "61", "63"]);
}

#[tokio::test]
async fn a_sum_of_narrow_unsigned_values_is_bounded_in_its_own_type() {
    let cluster = large_table("2GiB").await;
    let sum = "SUM(CAST(CASE WHEN id % 50000 = 0 THEN NULL ELSE v END AS INT UNSIGNED))";
    for order in ["NULLS FIRST", "DESC NULLS LAST"] {
        let sql = |limit| format!("SELECT {sum} s FROM t GROUP BY k ORDER BY s {order} {limit}");
        let all = cluster.lines(&sql("")).await;
        for diagnostics in [PLAIN, LARGE] {
            let top = cluster.run_with(&sql("LIMIT 6"), diagnostics).await.unwrap();
            assert_eq!(top.lines(), all[..6], "{order}");
        }
    }
}

#[tokio::test]
async fn a_shortcut_that_lacks_memory_gives_way() {
    let cluster = large_table("8MiB").await;
    let hot_key_after_unique_ones = "SELECT CASE WHEN id < 70000 THEN id END u, COUNT(*) c \
        FROM t GROUP BY u ORDER BY c DESC LIMIT 1";
    assert_eq!(cluster.lines(hot_key_after_unique_ones).await, ["NULL 630000"]);

    let cluster = cluster.restart(Shape { memory_limit: "2500KiB", ..Shape::servers(1) });
    let costly_filter =
        "SELECT s FROM t WHERE v % 7 <> 3 GROUP BY s ORDER BY COUNT(*) DESC LIMIT 1";
    assert_eq!(cluster.lines(costly_filter).await, ["b"]);
}

#[tokio::test]
async fn a_value_computed_once_is_charged_for_every_row() {
    let cluster = large_table("64MiB").await;
    for (sql, cause) in [
        ("SELECT repeat(s, 4000) FROM t", "memory limit"),
        ("SELECT string_agg(repeat(s, 50000), '') FROM t WHERE id < 8000", "memory limit"),
        ("SELECT string_agg(s, repeat('x', 50000)) FROM t WHERE id < 8000", "separators"),
    ] {
        assert_refused(cluster.run(request(sql)).await, Code::ResourceExhausted, cause);
    }
    assert_eq!(cluster.lines("SELECT COUNT(*) FROM t").await, ["700000"]);
}
