//! Faults that users of similar systems have met in operation.
//!
//! A caller who leaves is in `grpc::stopping`.

mod damage;
mod failover;
mod memory;
#[cfg(target_os = "linux")]
mod names;
mod size;

use tamis_proto::v1::LoadOptions;

use crate::harness::{Client, Cluster, Layout, Shape, evaluate};

/// Each digit of the sum shows how often one file was read.
const SUM: &str = "SELECT SUM(v) FROM digits";
const EACH_ONCE: [&str; 1] = ["111111111111"];

/// Twelve files, so that every server of a small cluster is likely to hold some.
async fn load_digits(client: &Client) {
    let select = "SELECT CAST(rpad('1', value + 1, '0') AS BIGINT) AS v FROM range(12)";
    client.load_sql("digits", Layout::new(1, 1), select).await;
}

#[tokio::test]
async fn a_retried_load_lands_once() {
    let cluster = Cluster::start(2);
    let (process, other) = cluster.another_broker();
    let load = async |client: &Client, value: u32| {
        let request_id = format!("request {value}");
        let options = LoadOptions { request_id, ..Layout::default().options("digits") };
        client.try_load(options, &evaluate(&format!("SELECT {value} AS v")).await).await.unwrap()
    };
    let first = load(&cluster, 1).await;
    let racing = tokio::join!(load(&cluster, 10), load(&other, 10), load(&cluster, 10));
    let landed = [racing.0, racing.1, racing.2].map(|reply| u64::from(!reply.already_loaded));
    assert_eq!(landed.iter().sum::<u64>(), 1);
    load(&cluster, 100).await;

    drop(process);
    let cluster = cluster.restart(Shape::servers(1));
    let again = load(&cluster, 1).await;
    assert_eq!((again.already_loaded, again.version, again.rows), (true, first.version, 0));
    assert_eq!(cluster.lines(SUM).await, ["111"]);
}
