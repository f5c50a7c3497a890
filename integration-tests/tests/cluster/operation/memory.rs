//! A query fits its memory limit and stays exact, or fails alone.

use futures::future::join_all;
use tonic::Code;

use crate::harness::{Cluster, Layout, Shape, UNBOUNDED, assert_refused, request, sized};

/// Every key has one row, but for key 777, which has two. Any table of them all passes 32 MiB.
async fn start(servers: usize, keys: u64) -> Cluster {
    let cluster = Cluster::start(servers);
    let layout = Layout::new(0, 131_072);
    let select = format!("SELECT value * 1000003 AS k, value % 1000 AS v FROM range({keys})");
    cluster.load_sql("t", layout, &select).await;
    cluster.load_sql("t", layout, "SELECT 777 * 1000003 AS k, 5001 AS v").await;
    cluster.restart(Shape { memory_limit: "32MiB", ..Shape::servers(servers) })
}

const BY_COUNT: &str = "SELECT k, COUNT(*) n FROM t GROUP BY k ORDER BY n DESC LIMIT 1";

async fn assert_stays_exact(servers: usize) {
    let keys = sized(1_000_000, 5_000_000);
    let cluster = start(servers, keys).await;
    assert_eq!(cluster.lines(BY_COUNT).await, ["777002331 2"]);
    let mut spilled = 0;
    for (measures, best) in
        [("AVG(v) m, MAX(v)", "2889 5001"), ("MEDIAN(v) m, COUNT(DISTINCT v)", "2889 2")]
    {
        let sql = format!("SELECT k, {measures} FROM t GROUP BY k ORDER BY m DESC, k LIMIT 1");
        let answer = cluster.run_with(&sql, UNBOUNDED).await;
        let answer = answer.unwrap_or_else(|status| panic!("{sql}: {status}"));
        assert_eq!(answer.lines(), [format!("777002331 {best}")], "{sql}");
        spilled += answer.stats.bytes_spilled;
    }
    assert!(spilled > 0, "the limit was never reached");
    assert_eq!(cluster.lines("SELECT COUNT(DISTINCT k) FROM t").await, [keys.to_string()]);
    cluster.wait_until_idle("the queries").await;
}

#[tokio::test]
async fn a_group_by_that_outgrows_one_server_stays_exact() {
    assert_stays_exact(1).await;
}

#[tokio::test]
async fn a_group_by_that_outgrows_two_servers_stays_exact() {
    assert_stays_exact(2).await;
}

#[tokio::test]
async fn queries_that_compete_for_memory_are_right_or_refused() {
    let cluster = start(1, 600_000).await;
    let outcomes = join_all((0..6).map(|_| cluster.run_with(BY_COUNT, UNBOUNDED))).await;
    assert!(outcomes.iter().any(Result::is_ok), "all were refused: {outcomes:?}");
    for outcome in outcomes {
        match outcome {
            Ok(answer) => assert_eq!(answer.lines(), ["777002331 2"]),
            refusal => assert_refused(refusal, Code::ResourceExhausted, "memory"),
        }
    }
    // Its one value would take 120 MB.
    let greedy = request("SELECT length(STRING_AGG(repeat('x', 200) || v, '')) FROM t");
    assert_refused(cluster.run(greedy).await, Code::ResourceExhausted, "memory");
    cluster.wait_until_idle("the queries").await;
    assert_eq!(cluster.lines("SELECT SUM(v) FROM t").await, ["299705001"]);
}
