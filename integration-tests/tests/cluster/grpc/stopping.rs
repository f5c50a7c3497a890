//! However a query is stopped, its work stops in every process and its memory is given back.

use std::time::Duration;

use sysinfo::Signal;
use tokio::{join, select};
use tonic::Code;

use crate::harness::{
    Client, Cluster, Layout, Method, assert_refused, call_with_deadline, eventually, request,
};

/// Hashes 10 GB in all, a little for each file.
const HEAVY_ON_SERVERS: &str = "SELECT md5(repeat(word, 1000)) AS digest, COUNT(DISTINCT id) AS n
                                FROM t GROUP BY digest ORDER BY n DESC LIMIT 1";
const HEAVY_ON_BROKER: &str = "SELECT SUM((a.id + b.id) % 7) FROM t a, t b";
/// More than planning takes, so that the query is well under way.
const SOME_WORK: Duration = Duration::from_millis(400);

async fn start() -> Cluster {
    let cluster = Cluster::start(2);
    let select = "SELECT value AS id, repeat('x', 95) || value AS word FROM range(100000)";
    cluster.load_sql("t", Layout::new(0, 200), select).await;
    cluster
}

async fn assert_recovers(cluster: &Cluster, after: &str) {
    cluster.wait_until_idle(after).await;
    assert_eq!(cluster.lines("SELECT SUM(id) FROM t").await, ["4999950000"]);
}

#[tokio::test]
async fn a_deadline_stops_the_work() {
    let cluster = start().await;
    for sql in [HEAVY_ON_SERVERS, HEAVY_ON_BROKER] {
        // The short deadline may pass before the servers hear of the query.
        for (method, millis) in [(Method::Query, 100), (Method::StreamQuery, 700)] {
            let (address, deadline) = (&cluster.broker.address, Duration::from_millis(millis));
            let outcome = call_with_deadline(address, method, &request(sql), deadline).await;
            assert_refused(outcome, Code::DeadlineExceeded, "deadline");
        }
        assert_recovers(&cluster, sql).await;
    }
}

#[tokio::test]
async fn a_caller_who_leaves_stops_the_work() {
    let cluster = start().await;
    for sql in [HEAVY_ON_SERVERS, HEAVY_ON_BROKER] {
        // One call is cancelled on a connection that stays, and the other's connection closes.
        let own_connection = Client::new(&cluster.broker.address);
        select! {
            outcome = cluster.unary(request(sql)) => panic!("{sql} ended: {outcome:?}"),
            outcome = own_connection.stream(request(sql)) => panic!("{sql} ended: {outcome:?}"),
            () = cluster.wait_for_work(SOME_WORK) => drop(own_connection),
        }
        assert_recovers(&cluster, sql).await;
    }
}

#[tokio::test]
async fn an_unread_stream_waits_and_holds_nothing_once_dropped() {
    let cluster = start().await;
    // The result has ten billion rows.
    let endless = request("SELECT a.word, b.word AS other FROM t a, t b");
    let mut stream = cluster.query_service().stream_query(endless).await.unwrap().into_inner();
    stream.message().await.unwrap().unwrap();
    let is_waiting = async || {
        let before = cluster.cpu_time();
        tokio::time::sleep(SOME_WORK).await;
        cluster.cpu_time() - before < SOME_WORK / 10
    };
    eventually("flow control holds the query back", is_waiting).await;
    drop(stream);
    assert_recovers(&cluster, "the stream was dropped").await;
}

#[tokio::test]
async fn a_running_query_can_be_listed_and_killed() {
    let cluster = start().await;
    let kill = async {
        let mut id = None;
        let is_listed = async || {
            let queries = cluster.answer("SHOW QUERIES").await.rows;
            let heavy = queries.iter().find(|row| row[3].to_string().contains("md5"));
            id = heavy.map(|row| row[0].to_string());
            id.is_some()
        };
        eventually("the query is listed", is_listed).await;
        cluster.wait_for_work(SOME_WORK).await;
        let statement = format!("KILL {}", id.unwrap());
        cluster.answer(&statement).await;
        statement
    };
    let (outcome, statement) = join!(cluster.run(request(HEAVY_ON_SERVERS)), kill);
    assert_refused(outcome, Code::Cancelled, "cancelled");
    assert_recovers(&cluster, "KILL").await;
    assert_refused(cluster.run(request(&statement)).await, Code::NotFound, "");
}

#[tokio::test]
async fn servers_drop_the_work_of_a_lost_broker() {
    let cluster = start().await;
    let (broker, client) = cluster.another_broker();
    let kill = async {
        cluster.wait_for_work(SOME_WORK).await;
        broker.signal(Signal::Kill);
    };
    let (outcome, ()) = join!(client.run(request(HEAVY_ON_SERVERS)), kill);
    outcome.unwrap_err();
    assert_recovers(&cluster, "the broker was killed").await;
}
