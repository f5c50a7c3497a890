//! SQL that is far too large, deep or greedy ends in an answer or a refusal, and harms nothing.

use std::time::Duration;

use tokio::time::timeout;
use tonic::Code;

use crate::harness::{
    Cluster, Layout, Method, PATIENCE, Shape, assert_refused, call_with_deadline, request,
};

async fn start() -> Cluster {
    let cluster = Cluster::with_shape(Shape { memory_limit: "64MiB", ..Shape::servers(1) });
    let select = "SELECT value AS n, 'x' AS word FROM range(20000)";
    cluster.load_sql("t", Layout::new(1000, 0), select).await;
    cluster
}

/// Each case is a statement and its one row, which may be refused but must not be wrong.
async fn check(cases: &[(String, &str)]) {
    let cluster = start().await;
    for (sql, expected) in cases {
        let outcome = timeout(PATIENCE, cluster.run(request(sql))).await;
        match outcome.unwrap_or_else(|_| panic!("no end to {sql:.100}")) {
            Ok(answer) => assert_eq!(answer.lines(), [*expected], "{sql:.100}"),
            Err(status) => {
                let is_refusal =
                    matches!(status.code(), Code::InvalidArgument | Code::ResourceExhausted);
                assert!(is_refusal, "{sql:.100}: {status}");
                assert!(status.message().len() < 2000, "{sql:.100}: the message is unreadable");
            }
        }
        assert_eq!(cluster.lines("SELECT SUM(n) FROM t").await, ["199990000"], "after {sql:.100}");
    }
    assert_unharmed(&cluster).await;
}

async fn assert_unharmed(cluster: &Cluster) {
    cluster.wait_until_idle("hostile queries").await;
    // Well over the limit plus the program's own pages, and well under what the queries ask for.
    #[cfg(target_os = "linux")]
    for process in [&cluster.broker, &cluster.servers[0]] {
        let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        let peak_kib: u64 = peak.trim_end_matches("kB").trim().parse().unwrap();
        assert!(peak_kib < 1 << 20, "a process grew to {peak_kib} KiB");
    }
}

fn chain(terms: usize, separator: &str, term: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..terms).map(term)).join(separator)
}

fn nest(depth: usize, before: &str, core: &str, after: &str) -> String {
    format!("{}{core}{}", before.repeat(depth), after.repeat(depth))
}

fn count_where(condition: String) -> String {
    format!("SELECT COUNT(*) FROM t WHERE {condition}")
}

#[tokio::test]
async fn long_chains() {
    check(&[
        (count_where(chain(100_000, " OR ", |n| format!("n = {}", n * 2))), "10000"),
        (count_where(chain(100_000, " AND ", |n| format!("n <> {}", n * 2))), "10000"),
        (format!("SELECT {}", chain(100_000, " + ", |_| "1".into())), "100000"),
        (format!("SELECT 1{}", "::BIGINT".repeat(100_000)), "1"),
        (chain(20_000, " UNION ", |_| "SELECT 1".into()), "1"),
        (format!("SELECT 1 -- {}", "x".repeat(3 << 20)), "1"),
    ])
    .await;
}

#[tokio::test]
async fn deep_nesting() {
    check(&[
        (format!("SELECT {}", nest(10_000, "(", "1", ")")), "1"),
        (format!("SELECT {}", nest(10_000, "abs(", "1", ")")), "1"),
        (format!("SELECT {}", nest(10_000, "CASE WHEN true THEN ", "1", " END")), "1"),
        (count_where(nest(10_000, "NOT ", "n = 1", "")), "1"),
        (nest(10_000, "SELECT * FROM (", "SELECT 1", ")"), "1"),
        (format!("SELECT 1 FROM {} LIMIT 1", nest(10_000, "(", "t", ")")), "1"),
    ])
    .await;
}

#[tokio::test]
async fn values_that_grow_without_bound() {
    let length = |value: &str| format!("SELECT MAX(length({value})) FROM t");
    check(&[
        ("SELECT length(repeat('x', 2000000000))".into(), "2000000000"),
        (length("repeat(word, 2000000000)"), "2000000000"),
        (length("repeat(word || n, 1000000)"), "6000000"),
        (length("lpad(word, 2000000000, word)"), "2000000000"),
        (length("replace(repeat(word, 45000), word, repeat(word, 45000))"), "2025000000"),
        ("SELECT cardinality(range(1000000000))".into(), "1000000000"),
        ("SELECT cardinality(array_repeat(1, 1000000000))".into(), "1000000000"),
    ])
    .await;
}

#[tokio::test]
async fn a_huge_cross_join() {
    let cluster = start().await;
    let product = "FROM t a, t b, t c";
    let unary = cluster.unary(request(&format!("SELECT a.n, b.n AS m {product}"))).await;
    assert_refused(unary, Code::ResourceExhausted, "");
    let held = cluster.run(request(&format!("SELECT array_agg(a.n + b.n) {product}"))).await;
    assert_refused(held, Code::ResourceExhausted, "memory");

    // This one needs no memory, only years.
    let endless = request(&format!("SELECT MAX(a.n + b.n - c.n) {product}"));
    let deadline = Duration::from_millis(500);
    let outcome = call_with_deadline(&cluster.broker.address, Method::Query, &endless, deadline);
    let code = outcome.await.unwrap_err().code();
    assert!(matches!(code, Code::DeadlineExceeded | Code::ResourceExhausted), "{code}");

    assert_unharmed(&cluster).await;
    assert_eq!(cluster.lines("SELECT SUM(n) FROM t").await, ["199990000"]);
}

/// The limits are there for accidents, and must leave room for what programs really generate.
#[tokio::test]
async fn large_but_reasonable_statements_are_answered() {
    let cluster = start().await;
    for (sql, expected) in [
        (count_where(chain(200, " OR ", |n| format!("n = {}", n * 2))), "200"),
        (count_where(format!("n IN ({})", chain(20_000, ", ", |n| (n * 2).to_string()))), "10000"),
        (count_where(nest(20, "(", "n = 1", ")")), "1"),
        (format!("SELECT MAX({}) FROM t", chain(100, " + ", |_| "n".into())), "1999900"),
        ("SELECT length(repeat('x', 1000000))".into(), "1000000"),
    ] {
        let answer = cluster.run(request(&sql)).await;
        assert_eq!(
            answer.unwrap_or_else(|status| panic!("{sql:.100}: {status}")).lines(),
            [expected]
        );
    }
}
