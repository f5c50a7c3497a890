//! What a reply holds: typed values, the order of a stream's messages, stats and error codes.

use tamis_proto::v1::value::Kind;
use tonic::Code;
use tonic_types::StatusExt;

use crate::harness::{Cluster, Layout, Relayed, UNPRUNED, assert_refused, request};

#[tokio::test]
async fn a_unary_reply_has_typed_columns_and_values() {
    let text = |value: &str| Kind::Text(value.to_owned());
    let columns = [
        ("true", "BOOLEAN", Kind::Bool(true)),
        ("-9007199254740993", "BIGINT", Kind::Int(-9_007_199_254_740_993)),
        ("18446744073709551615", "BIGINT UNSIGNED", Kind::Uint(u64::MAX)),
        ("CAST(0.1 AS DOUBLE)", "DOUBLE", Kind::Float(0.1)),
        ("CAST('12.50' AS DECIMAL(12, 2))", "DECIMAL(12,2)", text("12.50")),
        ("'é'", "TEXT", text("é")),
        ("X'00ff'", "BYTEA", Kind::Binary(vec![0, 255].into())),
        ("DATE '2025-06-30'", "DATE", text("2025-06-30")),
        ("CAST(NULL AS BIGINT)", "BIGINT", Kind::Null(true)),
    ];
    let list = columns.iter().enumerate().map(|(place, (sql, ..))| format!("{sql} AS c{place}"));
    let cluster = Cluster::start(1);
    let select = format!("SELECT {}", Vec::from_iter(list).join(", "));
    cluster.load_sql("t", Layout::default(), &select).await;

    let reply = cluster.unary(request("SELECT * FROM t")).await.unwrap();
    assert_eq!((reply.columns.len(), reply.rows.len()), (columns.len(), 1));
    for (place, (_, type_name, value)) in columns.into_iter().enumerate() {
        assert_eq!(reply.columns[place].name, format!("c{place}"));
        assert_eq!(reply.columns[place].r#type, type_name);
        assert_eq!(reply.rows[0].values[place].kind, Some(value));
    }
    assert_eq!(reply.stats.unwrap().rows_scanned, 1);

    let empty = cluster.unary(request("SELECT c1 FROM t WHERE c1 > 0")).await.unwrap();
    assert_eq!((empty.columns.len(), empty.rows.len()), (1, 0));
}

#[tokio::test]
async fn a_stream_has_columns_first_stats_last_and_every_row_in_order() {
    const ROWS: i64 = 100_000;
    let cluster = Cluster::start(2);
    let select = format!("SELECT value AS id, repeat('x', 60) AS pad FROM range({ROWS})");
    cluster.load_sql("t", Layout::new(5000, 10_000), &select).await;

    // This client refuses a message over 4 MiB, and the result is larger.
    let call = cluster.query_service().stream_query(request("SELECT * FROM t ORDER BY id")).await;
    let mut stream = call.unwrap().into_inner();
    let mut messages = Vec::new();
    while let Some(message) = stream.message().await.unwrap() {
        messages.push(message);
    }
    assert_eq!(messages[0].columns.len(), 2);
    let (last, earlier) = messages.split_last().unwrap();
    assert_eq!(last.stats.unwrap().rows_scanned, ROWS as u64);
    assert!(earlier.iter().all(|message| message.stats.is_none()));
    let ids = messages.iter().flat_map(|message| &message.rows).map(|row| &row.values[0].kind);
    assert!(ids.cloned().eq((0..ROWS).map(|id| Some(Kind::Int(id)))));
}

#[tokio::test]
async fn stats_say_which_pruner_did_the_work() {
    let cluster = Cluster::start(2);
    // Every segment's `scattered` spans nearly the whole range.
    let select = "SELECT value AS id, value * 7919 % 20000 AS scattered FROM range(20000)";
    cluster.load_sql("t", Layout::new(100, 1000), select).await;

    let by_range =
        cluster.answer("SELECT SUM(scattered) FROM t WHERE id BETWEEN 150 AND 160").await;
    assert_eq!(by_range.stats.segments_total, 200);
    assert_eq!(by_range.stats.segments_pruned_by_min_max, 199);
    assert_eq!(by_range.stats.servers_queried, 1);

    let lookup = "SELECT id FROM t WHERE scattered = 7919";
    let by_filter = cluster.answer(lookup).await;
    assert_eq!(by_filter.lines(), ["1"]);
    assert!(by_filter.stats.segments_pruned_by_bloom >= 195, "{:?}", by_filter.stats);

    let by_limit = cluster.answer("SELECT id, scattered FROM t ORDER BY id DESC LIMIT 1").await;
    assert_eq!(by_limit.lines(), ["19999 12081"]);
    assert!(by_limit.stats.segments_pruned_by_limit >= 100, "{:?}", by_limit.stats);

    let stats = cluster.run_with(lookup, UNPRUNED).await.unwrap().stats;
    assert_eq!((stats.segments_scanned, stats.rows_scanned), (200, 20_000));
    assert_eq!(stats.servers_queried, 2);
    assert!(stats.bytes_exchanged > 0 && stats.total_micros > 0, "{stats:?}");
}

/// The limit pruner visits a file's segments in groups that are not neighbours.
#[tokio::test]
async fn the_limit_pruner_reads_each_row_once() {
    let cluster = Cluster::start(1);
    let select = "SELECT value / 4 * 7 % 30 * 4 + value % 4 AS n FROM range(120)";
    cluster.load_sql("t", Layout::new(4, 120), select).await;
    let odd = Vec::from_iter((1..120).step_by(2).map(|n| n.to_string()));
    assert_eq!(cluster.lines("SELECT n FROM t WHERE n % 2 = 1 ORDER BY n LIMIT 100").await, odd);
}

#[tokio::test(flavor = "multi_thread")]
async fn failures_are_status_codes_that_say_whether_to_retry() {
    let mut cluster = Relayed::start(1, 1).await;
    cluster.load_sql("orders", Layout::default(), "SELECT value AS total FROM range(3)").await;
    for (sql, code, mention) in [
        ("", Code::InvalidArgument, "statement"),
        ("SELECT totl FROM orders", Code::InvalidArgument, "total"),
        ("SELECT * FROM order_s", Code::NotFound, "orders"),
        ("SELECT 1 / total FROM orders", Code::InvalidArgument, "zero"),
    ] {
        let unary = cluster.unary(request(sql)).await;
        assert!(unary.as_ref().is_err_and(|status| status.get_details_retry_info().is_none()));
        assert_refused(unary, code, mention);
        assert_refused(cluster.stream(request(sql)).await, code, mention);
    }

    cluster.remove_server(0);
    let status = cluster.unary(request("SELECT SUM(total) FROM orders")).await.unwrap_err();
    assert_eq!(status.code(), Code::Unavailable, "{status}");
    assert!(status.get_details_retry_info().is_some());
}
