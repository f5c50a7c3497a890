//! The slow-query log says where the time went, and keeps values to itself unless told otherwise.

use std::fs;

use serde_json::Value;
use tamis_proto::v1::{self, QueryRequest, value::Kind};

use super::{Observed, SECRET, TRACE_ID};
use crate::harness::request;

const FAILING: &str = "SELECT CAST('s3cr3t' || name AS INT) FROM t";

fn lookup() -> QueryRequest {
    let params = vec![v1::Value { kind: Some(Kind::Text(SECRET.into())) }];
    let sql = "SELECT v /* s3cr3t */ FROM t\nWHERE name = $1 OR name IN ('s3cr3t', 'n37')";
    QueryRequest { params, ..request(sql) }
}

fn is_traced(line: &Value) -> bool {
    line["trace_id"] == TRACE_ID
}

#[tokio::test]
async fn slow_queries_are_logged_without_their_values() {
    let cluster =
        Observed::start(&[("TAMIS_SLOW_QUERY", "0s"), ("TAMIS_LOG_LEVEL", "debug")]).await;
    for sql in [FAILING, "SELECT v FROM t WHERE name = 'O'Brien s3cr3t'"] {
        cluster.unary(request(sql)).await.unwrap_err();
    }
    let stats = cluster.traced(lookup(), true).await.unwrap().stats.unwrap();

    let line = cluster.broker.line(is_traced).await;
    assert_eq!((&line["message"], &line["outcome"]), (&"slow query".into(), &"ok".into()));
    assert_eq!(line["sql"], "SELECT v FROM t WHERE name = $1 OR name IN (?, ...)");
    assert_eq!(line["segments_scanned"], stats.segments_scanned);
    assert_eq!(line["scan_micros"], stats.scan_micros);
    let lines = cluster.broker.lines();
    assert_eq!(lines.iter().filter(|line| line["outcome"] == "invalid").count(), 2);
    assert!(lines.iter().any(|line| line["kind"] == "load" && line["rows"] == 3200));
    for logged in cluster.processes() {
        assert!(!fs::read_to_string(&logged.log).unwrap().contains(SECRET));
    }
}

#[tokio::test]
async fn values_are_logged_on_request() {
    let cluster =
        Observed::start(&[("TAMIS_SLOW_QUERY", "0s"), ("TAMIS_LOG_VALUES", "true")]).await;
    cluster.traced(lookup(), true).await.unwrap();
    let line = cluster.broker.line(is_traced).await;
    assert_eq!((&line["sql"], &line["params"]), (&lookup().sql.into(), &"'s3cr3t'".into()));
    let refusal = cluster.unary(request(FAILING)).await.unwrap_err();
    assert_eq!(
        cluster.broker.line(|line| line["sql"] == FAILING).await["error"],
        refusal.message()
    );
}
