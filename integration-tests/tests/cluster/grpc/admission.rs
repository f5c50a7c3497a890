//! A broker takes only so many queries, keeps room for cheap ones, and says when it is ready.

use std::time::Duration;

use sysinfo::Signal;
use tamis_common::Error;
use tokio::task::JoinSet;
use tonic::{Code, Request};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::harness::{Client, Cluster, Layout, assert_refused, eventually, request};

async fn start() -> Cluster {
    let cluster = Cluster::start(1);
    cluster.load_sql("t", Layout::default(), "SELECT value AS v FROM range(100000)").await;
    cluster
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_is_refused_in_part_and_leaves_room_for_cheap_queries() {
    const CALLERS: usize = 600;
    let cluster = start().await;
    // Makes each query slow at no cost. The last server is never given up for its silence.
    cluster.servers[0].signal(Signal::Stop);
    let mut calls = JoinSet::new();
    for below in 0..CALLERS {
        let (client, sql) =
            (Client::clone(&cluster), format!("SELECT v FROM t WHERE v <= {below}"));
        calls.spawn(async move { (below, client.run(request(&sql)).await) });
    }
    let (_, first) = calls.join_next().await.unwrap().unwrap();
    assert!(matches!(first.unwrap_err().into(), Error::Overloaded(_)));
    let is_answered = async || cluster.run(request("SELECT 1")).await.is_ok();
    eventually("a cheap query gets past the flood", is_answered).await;
    assert!(cluster.lines("SHOW QUERIES").await.len() < CALLERS);

    cluster.servers[0].signal(Signal::Continue);
    let mut answered = 0;
    for (below, outcome) in calls.join_all().await {
        answered += usize::from(outcome.is_ok());
        match outcome {
            Ok(answer) => assert_eq!(answer.rows.len(), below + 1),
            Err(status) => assert!(matches!(status.into(), Error::Overloaded(_))),
        }
    }
    assert!(answered >= 200, "only {answered} queries were answered");
    cluster.wait_until_idle("the flood").await;
}

#[tokio::test]
async fn a_stream_that_is_not_read_ends_at_its_deadline() {
    let cluster = start().await;
    let mut endless = Request::new(request("SELECT a.v, b.v AS other FROM t a, t b"));
    endless.set_timeout(Duration::from_secs(8));
    let mut stream = cluster.query_service().stream_query(endless).await.unwrap().into_inner();
    let is_gone = async || cluster.lines("SHOW QUERIES").await.is_empty();
    eventually("the query gives up its slot", is_gone).await;
    let rest = async {
        while stream.message().await?.is_some() {}
        Ok(())
    };
    assert_refused(rest.await, Code::DeadlineExceeded, "deadline");
}

#[tokio::test]
async fn a_broker_without_servers_is_not_ready() {
    let mut cluster = start().await;
    cluster.servers.clear();
    let is_not_serving = async || {
        let reply = HealthClient::new(cluster.channel()).check(HealthCheckRequest::default()).await;
        reply.unwrap().into_inner().status() == ServingStatus::NotServing
    };
    eventually("health says so", is_not_serving).await;
    let outcome = cluster.run(request("SELECT SUM(v) FROM t")).await;
    assert_refused(outcome, Code::Unavailable, "no server is available");
}
