//! A load appears whole or not at all.

use futures::{StreamExt, future::join_all, stream};
use tamis_common::ipc;
use tamis_proto::v1::{QueryRequest, load_request::Step, query_request::Version};
use tokio::select;
use tonic::Code;

use crate::harness::{Cluster, Layout, assert_refused, data_files, evaluate, eventually, request};

async fn rows(select: &str) -> Step {
    Step::ArrowIpc(ipc::encode(&evaluate(select).await).unwrap())
}

#[tokio::test]
async fn a_load_reports_its_layout_and_is_spread_over_all_servers() {
    let cluster = Cluster::start(3);
    let loaded = cluster.load_sql("t", Layout::new(10, 20), "SELECT * FROM range(1005)").await;
    assert_eq!((loaded.rows, loaded.segments, loaded.already_loaded), (1005, 101, false));
    let answer = cluster.answer("SELECT SUM(value % 2) FROM t").await;
    assert_eq!((answer.lines(), answer.stats.servers_queried), (vec!["502".to_owned()], 3));
}

#[tokio::test]
async fn a_load_that_goes_wrong_loads_nothing() {
    let cluster = Cluster::start(2);
    cluster.load_sql("t", Layout::default(), "SELECT CAST(1 AS INT) AS v").await;
    let options = Step::Options(Layout::new(1, 1).options("t"));
    let good = rows("SELECT CAST(value AS INT) AS v FROM range(5)").await;
    for (ending, mention) in [
        (vec![], "commit"),
        (vec![options.clone()], ""),
        (vec![Step::Commit(false)], ""),
        (vec![Step::ArrowIpc(vec![7; 100].into()), Step::Commit(true)], ""),
        (vec![rows("SELECT 1 AS extra, 'one' AS v").await, Step::Commit(true)], "column v"),
        (vec![rows("SELECT 1.5 AS v").await, Step::Commit(true)], "column v"),
    ] {
        let steps = [options.clone(), good.clone()].into_iter().chain(ending.clone());
        let status =
            cluster.load_steps(stream::iter(steps)).await.expect_err(&format!("{ending:?}"));
        assert!(matches!(status.code(), Code::InvalidArgument | Code::Cancelled), "{status}");
        assert!(status.message().contains(mention), "`{mention}` is missing from: {status}");
        assert_eq!(cluster.lines("SELECT * FROM t").await, ["1"], "{ending:?}");
    }
    let headless = cluster.load_steps(stream::iter([good, Step::Commit(true)])).await;
    assert_refused(headless, Code::InvalidArgument, "options");
}

#[tokio::test]
async fn a_load_whose_caller_leaves_creates_no_table() {
    let cluster = Cluster::start(2);
    cluster.load_sql("other", Layout::default(), "SELECT 1 AS v").await;
    let steps =
        [Step::Options(Layout::new(1, 1).options("t")), rows("SELECT * FROM range(50)").await];
    select! {
        outcome = cluster.load_steps(stream::iter(steps).chain(stream::pending())) => {
            panic!("the load ended by itself: {outcome:?}")
        }
        () = eventually("a file is built", async || data_files(cluster.store.path()).len() > 1) => {}
    }
    cluster.wait_until_idle("the caller left").await;
    assert_refused(cluster.run(request("SELECT * FROM t")).await, Code::NotFound, "t");
}

#[tokio::test]
async fn unfit_names_and_types_are_refused() {
    let cluster = Cluster::start(1);
    let load = async |table: &str, select| {
        cluster.try_load(Layout::default().options(table), &evaluate(select).await).await
    };
    for table in ["", "..", "../outside", "a/b", "a b", "a\0", &"a".repeat(5000)] {
        assert_refused(load(table, "SELECT 1 AS v").await, Code::InvalidArgument, "name");
    }
    assert_refused(
        load("t", "SELECT 1 AS v, INTERVAL '1' MONTH AS span").await,
        Code::InvalidArgument,
        "span",
    );
    assert!(cluster.lines("SHOW TABLES").await.is_empty());
}

#[tokio::test]
async fn racing_loads_through_two_brokers_all_land() {
    let cluster = Cluster::start(2);
    let (_process, other) = cluster.another_broker();
    let brokers = [&*cluster, &other];
    let load = async |digit: u32| {
        let select = format!("SELECT {} AS v", 10_i64.pow(digit));
        brokers[digit as usize % 2].load_sql("t", Layout::default(), &select).await.version
    };
    let versions = join_all((0..12).map(load)).await;
    let version = versions.into_iter().max().map(Version::AtLeastVersion);
    for broker in brokers {
        let answer = broker.run(QueryRequest { version, ..request("SELECT SUM(v) FROM t") }).await;
        assert_eq!(answer.unwrap().lines(), ["111111111111"]);
    }
}
