//! Each row of an application lands once, and can be read as soon as the call returns.

use futures::future::join_all;
use tamis_proto::v1::{LoadOptions, SourceOffset};
use tonic::Code;

use super::{Writer, plain};
use crate::harness::{Cluster, Shape, assert_refused, data_files, eventually};

#[tokio::test(flavor = "multi_thread")]
async fn sixteen_writers_all_succeed_and_see_their_rows() {
    let cluster = Cluster::start(2);
    let (_process, other) = cluster.another_broker();
    let brokers = [&*cluster, &other];
    let write = async |number: usize| {
        let broker = brokers[number % 2];
        for round in 1..=4 {
            let loaded = Writer::new(broker)
                .append(&format!("SELECT {number} AS writer FROM range(3)"))
                .await;
            assert_eq!((loaded.rows, loaded.segments), (3, 1));
            let count = format!("SELECT COUNT(*) FROM t WHERE writer + 0 = {number}");
            assert_eq!(broker.lines(&count).await, [(3 * round).to_string()]);
        }
    };
    join_all((0..16).map(write)).await;
}

#[tokio::test]
async fn a_request_id_lands_once_even_if_its_retries_race() {
    let cluster = Cluster::start(1);
    let (writer, options) =
        (Writer::new(&cluster), LoadOptions { request_id: "a".into(), ..plain() });
    let sent = join_all((0..4).map(|_| writer.ingest(options.clone(), "SELECT 111 AS v"))).await;
    let sent: Vec<_> = sent.into_iter().map(Result::unwrap).collect();
    assert_eq!(sent.iter().filter(|loaded| !loaded.already_loaded).count(), 1);
    assert!(sent.iter().all(|loaded| loaded.version == 1));
    assert_eq!(cluster.lines("SELECT v FROM t").await, ["111"]);
    eventually("the losers' files are deleted", async || {
        data_files(cluster.store.path()).len() == 1
    })
    .await;
}

#[tokio::test]
async fn a_consumer_resumes_at_its_offset_without_doubling_a_row() {
    let consume = async |writer: &Writer, from: u64, to: u64| {
        let source = SourceOffset { name: "clicks/0".into(), offset: to, from_offset: Some(from) };
        let options = LoadOptions { source: Some(source), ..plain() };
        writer.ingest(options, &format!("SELECT value AS n FROM range({from}, {to})")).await
    };
    let cluster = Cluster::start(1);
    consume(&Writer::new(&cluster), 0, 10).await.unwrap();
    consume(&Writer::new(&cluster), 10, 25).await.unwrap();
    Writer::new(&cluster).compact().await.unwrap();

    let cluster = cluster.restart(Shape::servers(1));
    let writer = Writer::new(&cluster);
    assert!(consume(&writer, 10, 25).await.unwrap().already_loaded);
    assert_refused(consume(&writer, 10, 30).await, Code::Aborted, "resumes at offset 25");
    let resume_at = writer.describe().await.source_offsets["clicks/0"];
    assert_eq!(consume(&writer, resume_at, 40).await.unwrap().rows, 15);
    assert_eq!(
        cluster.lines("SELECT COUNT(*), COUNT(DISTINCT n), MAX(n) FROM t").await,
        ["40 40 39"]
    );
}
