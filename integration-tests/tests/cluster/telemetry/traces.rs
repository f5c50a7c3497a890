//! One query is one trace, whichever processes work on it.

use std::collections::BTreeSet;

use sysinfo::Signal;
use tamis_proto::v1::QueryRequest;
use tokio::{net::TcpListener, task::JoinSet};

use super::{
    CALLER_SPAN_ID, Observed, SECRET, TOP_K, TRACE_ID,
    collector::{Collector, Span},
};
use crate::harness::{Client, LARGE, Shape, eventually, request};

async fn exporting_to(collector: &Collector, more: &[(&str, &str)]) -> Observed {
    let usual = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.endpoint.as_str()),
        ("OTEL_BSP_SCHEDULE_DELAY", "50"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "500"),
    ];
    Observed::start(&[&usual, more].concat()).await
}

fn named<'a>(spans: &'a [Span], name: &str) -> Vec<&'a Span> {
    spans.iter().filter(|span| span.trace_id == TRACE_ID && span.name == name).collect()
}

fn children<'a>(spans: &'a [Span], parent: &Span) -> Vec<&'a str> {
    let mut children: Vec<_> = spans.iter().filter(|span| span.parent_id == parent.id).collect();
    children.sort_by_key(|span| span.start_nanos);
    children.iter().map(|span| span.name.as_str()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn one_trace_runs_from_the_caller_through_the_broker_and_two_servers() {
    let collector = Collector::grpc().await;
    let cluster = exporting_to(&collector, &[("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]).await;
    let query = QueryRequest { diagnostics: Some(LARGE), ..request(TOP_K) };
    let stats = cluster.traced(query, true).await.unwrap().stats.unwrap();
    collector.spans_with(2, "run fragment").await;
    let has_root = async || !named(&collector.received().spans, "query").is_empty();
    eventually("the broker's spans arrive", has_root).await;
    let mut spans = collector.received().spans.clone();
    assert!(spans.iter().any(|span| span.name == "load" && span.trace_id != TRACE_ID));
    spans.retain(|span| span.trace_id == TRACE_ID);

    let root = named(&spans, "query")[0];
    assert_eq!(root.parent_id, CALLER_SPAN_ID);
    for span in spans.iter().filter(|span| span.id != root.id) {
        let parent = spans.iter().find(|it| it.id == span.parent_id).expect("a span is adrift");
        let times = [parent.start_nanos, span.start_nanos, span.end_nanos, parent.end_nanos];
        assert!(times.is_sorted(), "{span:?} is not within {parent:?}");
    }
    assert_eq!(children(&spans, root), ["plan", "prune files", "route", "fragment"]);
    let in_fragment = children(&spans, named(&spans, "fragment")[0]);
    assert_eq!(in_fragment[..3], ["call server", "call server", "merge"]);

    let parts = named(&spans, "run fragment");
    for part in &parts {
        let steps = children(&spans, part);
        assert_eq!(steps[..4], ["open", "prune", "scan", "top-k bounds"]);
        assert_eq!(part.attributes["service.name"], "tamis-server");
    }
    let segments = |part: &&Span| part.attributes["tamis.segments.total"].parse::<u64>().unwrap();
    assert_eq!(parts.iter().map(segments).sum::<u64>(), stats.segments_total);
    assert!((spans.len() as u64) < stats.segments_total / 4, "{} spans", spans.len());
    let processes = spans.iter().map(|span| &span.attributes["service.instance.id"]);
    assert_eq!(BTreeSet::from_iter(processes).len(), 3);

    let shape = "SELECT k, count(*) FROM t WHERE name <> ? GROUP BY k ORDER BY ? DESC, k LIMIT ?";
    assert_eq!(root.attributes["db.query.text"], shape);
    let failing = request("SELECT CAST('s3cr3t' || name AS INT) FROM t");
    assert!(cluster.traced(failing, true).await.unwrap_err().message().contains(SECRET));
    let has_failure = |service: &str| {
        let spans = &collector.received().spans;
        let mut failed = spans.iter().filter(|span| span.attributes.contains_key("error.type"));
        failed.any(|span| span.attributes["service.name"] == service)
    };
    let has_all = async || {
        has_failure("tamis-server") && named(&collector.received().spans, "query").len() == 2
    };
    eventually("the failure arrives", has_all).await;
    assert!(!collector.received().everything.contains(SECRET));

    for name in ["tamis.query.duration", "tamis.fragment.duration"] {
        eventually(name, async || collector.received().metric_names.contains(name)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_standard_variables_hold_over_http_and_a_stop_flushes() {
    let collector = Collector::http().await;
    let variables = [
        ("OTEL_BSP_SCHEDULE_DELAY", "3600000"),
        ("OTEL_METRICS_EXPORTER", "none"),
        ("OTEL_TRACES_SAMPLER", "parentbased_always_off"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=search"),
        ("OTEL_SERVICE_NAME", "sieve"),
        ("OTEL_RESOURCE_ATTRIBUTES", "region=north"),
    ];
    let mut cluster = exporting_to(&collector, &variables).await;
    cluster.traced(request(TOP_K), false).await.unwrap();
    cluster.traced(request("SELECT v FROM t ORDER BY name LIMIT 3"), true).await.unwrap();
    for logged in [&mut cluster.broker].into_iter().chain(&mut cluster.servers) {
        logged.process.signal(Signal::Term);
        assert!(logged.process.exit_status().await.success());
    }

    let spans = collector.spans_with(2, "top-k scan").await;
    assert_eq!((named(&spans, "query").len(), named(&spans, "run fragment").len()), (1, 2));
    for span in &spans {
        assert_eq!(span.trace_id, TRACE_ID);
        assert_eq!(
            [&span.attributes["service.name"], &span.attributes["region"]],
            ["sieve", "north"]
        );
    }
    assert!(collector.received().everything.contains("x-team: search"));
    assert!(collector.received().metric_names.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wait_in_the_queue_and_a_retry_show() {
    const CALLERS: usize = 40;
    let collector = Collector::http().await;
    let cluster = exporting_to(&collector, &[("TAMIS_METRICS_LISTEN", "127.0.0.1:0")]).await;
    let expected = cluster.lines(TOP_K).await;
    cluster.servers[0].process.signal(Signal::Stop);
    let mut calls = JoinSet::new();
    for _ in 0..CALLERS {
        let client = Client::clone(&cluster);
        calls.spawn(async move { client.lines(TOP_K).await });
    }
    assert_eq!(calls.join_all().await, vec![expected; CALLERS]);

    let has_retry = |span: &Span| span.events.contains(&"retry".to_owned());
    collector.spans_with(1, "queue").await;
    eventually("a retry arrives", async || collector.received().spans.iter().any(has_retry)).await;
    let spans = collector.received().spans.clone();
    let root = spans.iter().find(|span| has_retry(span)).unwrap();
    assert!(children(&spans, root).ends_with(&["route", "fragment", "route", "fragment"]));
    let is_failed_call =
        |span: &&Span| span.name == "call server" && span.attributes.contains_key("error.type");
    let call = spans.iter().find(is_failed_call).unwrap();
    assert_eq!(call.attributes["server.address"], cluster.servers[0].process.address);
    assert!(cluster.broker.metric("tamis_query_retries_total").await >= 1.0);
    let waited = r#"tamis_query_phase_duration_seconds_sum{phase="queue"}"#;
    assert!(cluster.broker.metric(waited).await > 0.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_collector_that_never_answers_holds_up_no_query_and_no_stop() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", silent.local_addr().unwrap());
    let mut cluster = Observed::start(&[
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000"),
        ("OTEL_BSP_SCHEDULE_DELAY", "10"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "16"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "10"),
    ])
    .await;
    for _ in 0..20 {
        assert_eq!(cluster.lines(TOP_K).await, ["0 458", "1 457", "2 457"]);
    }
    cluster.broker.process.signal(Signal::Term);
    assert!(cluster.broker.process.exit_status().await.success());
}

#[test]
fn a_bad_variable_is_named() {
    let store = tempfile::tempdir().unwrap();
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "127.0.0.1:4317"),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json"),
    ] {
        let collector = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", collector.local_addr().unwrap());
        let mut server = Shape::servers(1).server(store.path());
        server.args(["--listen", "127.0.0.1:0", "--exit-with-stdin"]);
        server.env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint).env(name, value);
        let output = server.output().unwrap();
        assert!(!output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains(name), "{output:?}");
    }
}
