//! Table versions, within one broker and between two.

use tamis_proto::v1::{
    AlterRequest, DropRequest, QueryRequest, TableSettings, query_request::Version,
    table_service_client::TableServiceClient,
};
use tonic::Code;

use crate::harness::{Cluster, Layout, assert_refused, eventually, request};

const SUM: &str = "SELECT SUM(v) FROM t";

fn sum_at(version: Version) -> QueryRequest {
    QueryRequest { version: Some(version), ..request(SUM) }
}

#[tokio::test]
async fn a_query_reads_the_version_that_it_asks_for() {
    let cluster = Cluster::start(2);
    let first = cluster.load_sql("t", Layout::default(), "SELECT 1 AS v").await.version;
    let second = cluster.load_sql("t", Layout::default(), "SELECT 10 AS v").await.version;
    assert!(first < second);

    for (query, sum, version) in [
        (request(SUM), "11", second),
        (sum_at(Version::ExactVersion(first)), "1", first),
        (sum_at(Version::ExactVersion(second)), "11", second),
        (sum_at(Version::AtLeastVersion(first)), "11", second),
    ] {
        let answer = cluster.run(query).await.unwrap();
        assert_eq!((answer.lines(), answer.versions["t"]), (vec![sum.to_owned()], version));
    }
    for future in [Version::ExactVersion(99), Version::AtLeastVersion(99)] {
        let status = cluster.run(sum_at(future)).await.unwrap_err();
        assert!(status.message().contains("99"), "{status}");
    }
}

#[tokio::test]
async fn another_broker_sees_a_load_at_once_if_asked_and_soon_if_not() {
    let cluster = Cluster::start(2);
    let (_process, other) = cluster.another_broker();
    for (value, sum) in [(1, "1"), (10, "11")] {
        let select = format!("SELECT {value} AS v");
        let version = cluster.load_sql("t", Layout::default(), &select).await.version;
        let answer = other.run(sum_at(Version::AtLeastVersion(version))).await.unwrap();
        assert_eq!(answer.lines(), [sum]);
    }
    cluster.load_sql("t", Layout::default(), "SELECT 100 AS v").await;
    eventually("the other broker catches up", async || other.lines(SUM).await == ["111"]).await;
}

#[tokio::test]
async fn an_old_version_keeps_its_own_columns_for_the_history_period() {
    let cluster = Cluster::start(1);
    let mut tables = TableServiceClient::new(cluster.channel());
    cluster.load_sql("t", Layout::default(), "SELECT 1 AS v").await;
    tables.drop(DropRequest { table: "t".into(), expected_version: Some(1) }).await.unwrap();
    cluster.load_sql("t", Layout::default(), "SELECT 'text' AS v").await;
    let at = |version| QueryRequest {
        version: Some(Version::ExactVersion(version)),
        ..request("SELECT v FROM t GROUP BY v")
    };
    for (version, value) in [(3, "text"), (1, "1"), (3, "text"), (1, "1")] {
        assert_eq!(cluster.run(at(version)).await.unwrap().lines(), [value]);
    }
    assert_refused(cluster.run(at(2)).await, Code::NotFound, "dropped");

    let settings = Some(TableSettings { history_seconds: Some(0), ..Default::default() });
    tables.alter(AlterRequest { table: "t".into(), settings, ..Default::default() }).await.unwrap();
    assert_refused(cluster.run(at(1)).await, Code::NotFound, "past its history period");
    assert_eq!(cluster.run(at(4)).await.unwrap().lines(), ["text"]);
}
