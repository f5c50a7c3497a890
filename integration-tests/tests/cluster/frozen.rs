//! A store that was written in format 1 must open whole in every later version. Nothing here can
//! write it again: a new format adds a store of its own beside it.

use std::process::Command;

use tempfile::TempDir;

use crate::harness::{Cluster, Oracle, Ranked, Shape, evaluate, request};

const STORE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/stores/format-1/.");

/// What the table holds, in every encoding. Rows below 400 were loaded before `late` was added.
const ROWS: &str = "SELECT value AS id, value % 2 = 0 AS flag, 7 AS same, \
    CAST(CASE WHEN value % 13 = 0 THEN value ELSE -1 END AS SMALLINT) AS rare, \
    CAST(value % 5 AS BIGINT UNSIGNED) * CAST(4000000000000000001 AS BIGINT UNSIGNED) AS huge, \
    CASE WHEN value % 7 > 0 THEN (value - 300) / 8.0 END AS measure, \
    CAST(value * 1001 AS DECIMAL(12, 2)) AS price, CAST(-value AS DECIMAL(30, 4)) AS wide, \
    CAST(CAST(19000 + value / 50 AS INT) AS DATE) AS day, to_timestamp_seconds(value * 60) AS moment, \
    CASE WHEN value % 9 > 0 THEN '/straße/' || md5(CAST(value AS TEXT)) END AS path, \
    CAST(CAST(value % 3 AS TEXT) AS BYTEA) AS raw, \
    [CAST(value % 4 AS TEXT), nullif(CAST(value AS TEXT), '5')] AS tags, \
    CASE WHEN value >= 400 THEN value % 3 END AS late FROM range(600)";

#[tokio::test]
async fn a_store_of_format_1_gives_its_rows() {
    let store = TempDir::new().unwrap();
    assert!(Command::new("cp").args(["-R", STORE]).arg(store.path()).status().unwrap().success());
    let cluster = Cluster::on_store(store, Shape::servers(2));
    let oracle = Oracle::new("t", &evaluate(ROWS).await);
    for body in [
        "SELECT * FROM t",
        "SELECT sum(id), sum(price), count(measure), min(day), max(late) FROM t",
        "SELECT id FROM t WHERE path = '/straße/c4ca4238a0b923820dcc509a6f75849b' OR rare = 403",
        "SELECT id FROM t WHERE array_has(tags, '77') OR path LIKE '%ab1%'",
        "SELECT path, count(*), sum(octet_length(path)) FROM t GROUP BY path",
    ] {
        let expected = oracle.expect(&Ranked { body: body.into(), ..Ranked::default() }).await;
        let answer = cluster.run(request(body)).await.unwrap();
        assert_eq!(expected.check(&answer), Ok(()), "{body}");
    }
}
