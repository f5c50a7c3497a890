//! The functions and rules in a plain DataFusion session, as the broker's own plans use them.

use std::sync::Arc;

use arrow::util::display::array_value_to_string;
use datafusion::{
    execution::SessionStateBuilder,
    optimizer::analyzer::type_coercion::TypeCoercion,
    prelude::{SessionConfig, SessionContext},
};

use super::*;
use crate::{Error, Result};

const MAX: i64 = i64::MAX;

/// Cells are separated by spaces, and rows by semicolons.
async fn run(sql: &str) -> Result<String> {
    let state = SessionStateBuilder::new()
        .with_default_features()
        .with_config(SessionConfig::from((**config()).clone()).with_target_partitions(2))
        .with_scalar_functions(scalar().values().cloned().collect())
        .with_aggregate_functions(aggregate().values().cloned().collect())
        .with_analyzer_rules(vec![
            exact_coercion(),
            Arc::new(TypeCoercion::new()),
            exact_arithmetic(),
        ]);
    let mut rows = Vec::new();
    for batch in SessionContext::new_with_state(state.build()).sql(sql).await?.collect().await? {
        rows.extend((0..batch.num_rows()).map(|row| {
            let cells =
                batch.columns().iter().map(|column| array_value_to_string(column, row).unwrap());
            cells.collect::<Vec<_>>().join(" ")
        }));
    }
    Ok(rows.join("; "))
}

async fn assert_answer(sql: &str, expected: &str) {
    assert_eq!(run(sql).await.unwrap(), expected, "{sql}");
}

#[tokio::test]
async fn integer_overflow_is_an_error() {
    let from = format!("FROM (VALUES (1, {MAX}), (1, 1), (1, NULL)) t (k, v)");
    let selects =
        ["v + 1", "-2 - v", "v * v", "-(-v - 1)", "SUM(v)", "SUM(DISTINCT v)", "SUM(v) OVER ()"];
    let queries = selects.map(|select| format!("SELECT {select} {from}"));
    for sql in queries.into_iter().chain([format!("SELECT k, SUM(v) {from} GROUP BY k")]) {
        let error = run(&sql).await.unwrap_err().to_string();
        assert!(error.to_lowercase().contains("overflow"), "{sql}: {error}");
    }
}

#[tokio::test]
async fn extremes_in_different_rows_do_not_overflow() {
    let sql = format!("SELECT a + b FROM (VALUES ({MAX}, 0), (0, {MAX})) t (a, b)");
    assert_answer(&sql, &format!("{MAX}; {MAX}")).await;
}

#[tokio::test]
async fn only_the_total_has_to_fit() {
    let from =
        format!("FROM (VALUES (1, {MAX}), (2, {MAX}), (3, -{MAX}), (4, -{MAX}), (5, 1)) t (k, v)");
    assert_answer(&format!("SELECT SUM(v), AVG(v), SUM(DISTINCT v) {from}"), "1 0.2 1").await;
    assert_answer(&format!("SELECT SUM(v), AVG(v) {from} GROUP BY k > 0"), "1 0.2").await;
    let sliding = "SELECT SUM(v) OVER (ORDER BY k ROWS 1 PRECEDING), SUM(DISTINCT v) OVER \
        (ORDER BY k ROWS 1 PRECEDING) FROM (VALUES (1, 4), (2, 4), (3, 1), (4, NULL)) t (k, v) ORDER BY k";
    assert_answer(sliding, "4 4; 8 4; 5 5; 1 1").await;
}

#[tokio::test]
async fn computed_floats_follow_the_servers_order() {
    let from =
        "FROM (SELECT CAST(s AS DOUBLE) x FROM (VALUES ('inf'), ('-NaN'), ('-0.0'), ('0')) t (s))";
    assert_answer(&format!("SELECT COUNT(*) {from} WHERE x - x > 1"), "2").await;
    assert_answer(&format!("SELECT rank() OVER (ORDER BY x) r {from} ORDER BY r"), "1; 1; 3; 4")
        .await;
    assert_answer("SELECT 16777217 = CAST(16777216 AS REAL)", "false").await;
}

#[tokio::test]
async fn ordered_aggregates_follow_their_order() {
    let sql = "SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY n), \
        percentile_disc(0.5) WITHIN GROUP (ORDER BY n DESC), group_concat(n ORDER BY n DESC) \
        FROM (VALUES (2), (9), (NULL), (1), (3)) t (n)";
    assert_answer(sql, "2 3 9,3,2,1").await;
}

#[tokio::test]
async fn huge_results_are_refused() {
    let calls = [
        "repeat('x', 2000000000)",
        "lpad('x', 2000000000)",
        "rpad('x', 2000000000, 'y')",
        "replace(repeat('x', 100000), 'x', repeat('y', 100000))",
        "regexp_replace(repeat('x', 100000), 'x', repeat('y', 100000), 'g')",
        "array_repeat(1, 2000000000)",
        "array_resize([1], 2000000000)",
        "array_to_string(range(100000), repeat('y', 100000))",
        "range(2000000000)",
        "generate_series(0, -2000000000, -1)",
        "range(TIMESTAMP '2000-01-01', TIMESTAMP '2100-01-01', INTERVAL '1 second')",
        "repeat('x', 1000000 + value) FROM range(1000)",
    ];
    for call in calls {
        let answer = run(&format!("SELECT {call}")).await;
        assert!(matches!(answer, Err(Error::TooLarge(_))), "{call}: {answer:?}");
    }
}

#[tokio::test]
async fn a_loose_bound_does_not_refuse_a_small_result() {
    let sql = "SELECT SUM(length(replace(repeat('x', 1000) || value, '7', repeat('y', 1000)))) FROM range(1000)";
    assert_answer(sql, &(1000 * 1000 + 2890 + 300 * 999).to_string()).await;
}
