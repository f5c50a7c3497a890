//! Very many segments, files and bytes.

use std::time::Duration;

use tonic::Code;

use crate::harness::{
    Cluster, Layout, Method, Shape, assert_refused, call_with_deadline, data_files, request, sized,
};

async fn load_numbers(cluster: &Cluster, layout: Layout, count: u64) -> [String; 1] {
    cluster.load_sql("t", layout, &format!("SELECT value AS v FROM range({count})")).await;
    [(count * (count - 1) / 2).to_string()]
}

#[tokio::test]
async fn the_deadline_holds_while_planning_and_pruning() {
    let cluster = Cluster::start(2);
    // Every segment spans the whole list, so that min/max settles none of them.
    let select = "SELECT value % 2 * 1000000 + value AS v FROM range(40000)";
    cluster.load_sql("t", Layout::new(2, 2000), select).await;
    let list = Vec::from_iter((0..50_000).map(|n| (n * 7).to_string())).join(",");
    let query = request(&format!("SELECT SUM(v) FROM t WHERE v IN ({list})"));
    let deadline = Duration::from_millis(20);
    let outcome = call_with_deadline(&cluster.broker.address, Method::Query, &query, deadline);
    assert_refused(outcome.await, Code::DeadlineExceeded, "deadline");
    cluster.wait_until_idle("the deadline").await;

    let sum: u64 = (0..40_000).step_by(14).sum();
    assert_eq!(cluster.run(query).await.unwrap().lines(), [sum.to_string()]);
}

#[tokio::test]
async fn the_first_answer_after_a_restart_is_complete() {
    let cluster = Cluster::start(2);
    let sum = load_numbers(&cluster, Layout::new(1, 1000), 50_000).await;
    let answer = cluster.restart(Shape::servers(2)).answer("SELECT SUM(v) FROM t").await;
    assert_eq!(answer.lines(), sum);
    assert_eq!(answer.stats.segments_total, 50_000);
}

/// The full size also passes the 65,530 mappings that Linux allows a process.
#[tokio::test]
async fn there_may_be_far_more_files_than_descriptors() {
    let (files, open_files) = (sized(2000, 70_000), Some(sized(256, 1024) as u32));
    let shape = Shape { open_files, ..Shape::servers(1) };
    let cluster = Cluster::with_shape(shape);
    let sum = load_numbers(&cluster, Layout::new(1, 1), files).await;
    assert_eq!(data_files(cluster.store.path()).len() as u64, files);
    assert_eq!(cluster.lines("SELECT SUM(v) FROM t").await, sum);
    assert_eq!(cluster.restart(shape).lines("SELECT SUM(v) FROM t").await, sum);
}

#[tokio::test]
async fn a_result_too_large_for_one_message_comes_by_stream() {
    let cluster = Cluster::start(2);
    let keys = "SELECT repeat('k', 194) || (100000 + value) AS k FROM range(100000)";
    cluster.load_sql("keys", Layout::new(10_000, 20_000), keys).await;
    cluster.load_sql("blob", Layout::default(), "SELECT repeat('x', 5242880) AS v").await;

    let (groups, value) = ("SELECT k, COUNT(*) FROM keys GROUP BY k", "SELECT v FROM blob");
    for sql in [groups, value] {
        assert_refused(cluster.unary(request(sql)).await, Code::ResourceExhausted, "StreamQuery");
    }
    let mut lines = cluster.lines(groups).await;
    lines.sort_unstable();
    let stem = "k".repeat(194);
    assert!(lines.into_iter().eq((100_000..200_000).map(|n| format!("{stem}{n} 1"))));
    assert!(cluster.lines(value).await == ["x".repeat(5 << 20)]);
}
