//! Servers die, hang, join and leave, and every file is still counted exactly once.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use sysinfo::Signal;
use tamis_proto::v1::Diagnostics;

use super::{EACH_ONCE, SUM, load_digits};
use crate::harness::{
    Client, LARGE, LARGE_UNBOUNDED, Layout, Oracle, PLAIN, Ranked, Relayed, evaluate, eventually,
};

#[tokio::test(flavor = "multi_thread")]
async fn servers_come_and_go_under_load() {
    let mut cluster = Relayed::start(2, 4).await;
    load_digits(&cluster).await;
    let (answered, is_over) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let asking = tokio::spawn({
        let (client, answered, is_over) =
            (Client::clone(&cluster), answered.clone(), is_over.clone());
        async move {
            while !is_over.load(Relaxed) {
                assert_eq!(client.lines(SUM).await, EACH_ONCE);
                answered.fetch_add(1, Relaxed);
            }
        }
    });
    let a_few_answers = async || {
        let target = answered.load(Relaxed) + 5;
        let is_done = async || answered.load(Relaxed) >= target || asking.is_finished();
        eventually("queries are answered", is_done).await;
    };
    for (leaving, signal, joining) in
        [(0, Signal::Term, 2), (1, Signal::Kill, 3), (2, Signal::Term, 0)]
    {
        cluster.start_server(joining);
        cluster.wait_for_server(joining).await;
        a_few_answers().await;
        let mut server = cluster.remove_server(leaving);
        server.signal(signal);
        assert_eq!(server.exit_status().await.success(), signal == Signal::Term);
        a_few_answers().await;
    }
    is_over.store(true, Relaxed);
    asking.await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hung_server_is_left_out_until_it_wakes() {
    let mut cluster = Relayed::start(2, 2).await;
    load_digits(&cluster).await;
    assert_eq!(cluster.lines(SUM).await, EACH_ONCE);

    cluster.servers[0].as_ref().unwrap().signal(Signal::Stop);
    assert_eq!(cluster.lines(SUM).await, EACH_ONCE);
    cluster.load_sql("digits", Layout::new(1, 1), "SELECT 0 AS v FROM range(8)").await;
    let is_noticed = async || cluster.healthy_servers().await == [&*cluster.relays[1].address];
    eventually("the hung server is shown as such", is_noticed).await;

    cluster.servers[0].as_ref().unwrap().signal(Signal::Continue);
    cluster.wait_for_server(0).await;
    cluster.remove_server(1);
    assert_eq!(cluster.lines(SUM).await, EACH_ONCE);
}

/// The broker's connections to it stay up, but its peers cannot open theirs.
#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_only_the_broker_can_reach_is_left_out() {
    let mut cluster = Relayed::start(3, 3).await;
    cluster.load_sql("t", Layout::new(10, 10), "SELECT value % 500 AS v FROM range(1000)").await;
    assert_eq!(cluster.answer("SELECT SUM(v % 2) FROM t").await.stats.servers_queried, 3);
    let _still_running = cluster.remove_server(0);
    let answer = cluster.run_with("SELECT COUNT(DISTINCT v) FROM t", LARGE).await.unwrap();
    assert_eq!(answer.lines(), ["500"]);
}

/// Cuts one server off at several points of its replies, and so in each round of each method.
#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_answers_in_part_is_not_counted_twice() {
    const CUTS: usize = 4;
    let cluster = Relayed::start(3, 3).await;
    let rows = evaluate("SELECT value * value % 997 AS k, value AS v FROM range(6000)").await;
    cluster.load("t", Layout::new(100, 100), &rows).await;
    let (oracle, relay) = (Oracle::new("t", &rows), &cluster.relays[0]);
    let top = |measure| Ranked {
        body: format!("SELECT {measure}, k FROM t GROUP BY k"),
        order: vec![(0, "DESC")],
        limit: Some(20),
        offset: 0,
    };
    let whole = |body: &str| Ranked { body: body.to_owned(), ..Default::default() };
    let cases: [(Ranked, Diagnostics); 5] = [
        (whole("SELECT SUM(v) FROM t"), PLAIN),
        (whole("SELECT COUNT(DISTINCT v) FROM t"), LARGE),
        (top("SUM(v)"), LARGE),
        (top("AVG(v)"), LARGE_UNBOUNDED),
        (Ranked { body: "SELECT v, k FROM t".to_owned(), ..top("") }, PLAIN),
    ];
    for (query, diagnostics) in cases {
        let (expected, sql) = (oracle.expect(&query).await, query.sql());
        let check = async || {
            let answer = cluster.run_with(&sql, diagnostics).await;
            expected.check(&answer.unwrap_or_else(|status| panic!("{sql}: {status}"))).unwrap();
        };
        cluster.wait_for_server(0).await;
        let before = relay.reply_bytes();
        check().await;
        let reply_bytes = relay.reply_bytes() - before;
        let mut cuts_made = 0;
        for part in 0..CUTS {
            cluster.wait_for_server(0).await;
            relay.cut_after(reply_bytes * part / CUTS);
            check().await;
            cuts_made += usize::from(relay.was_cut());
        }
        assert!(cuts_made > 0, "{sql} never used the server that was to be cut off");
    }
}
