//! What each kind of token may do at a broker.

use futures::stream;
use sysinfo::Signal;
use tamis_proto::v1::query_service_client::QueryServiceClient;
use tonic::Code;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;

use super::{SUM, Site, assert_fails, presenting};
use crate::harness::{Client, Process, assert_refused, eventually, request};

const TOKENS: &str = "
    ops     ops-0123456789abcdef     write
    reader  reader-0123456789abcdef  read   share=1%
    tenant  tenant-0123456789abcdef  write  tables=own,owns,tt
";

fn secret_of(name: &str) -> String {
    format!("{name}-0123456789abcdef")
}

fn token(name: &str) -> String {
    format!("--token {}", secret_of(name))
}

/// A server and a broker, with the table `t`.
fn start() -> (Site, Process, Process) {
    let site = Site::new();
    site.write("tokens", TOKENS);
    let server = site.server("");
    let broker = site.broker(&[&server], "--tokens tokens");
    site.load(&broker, &token("ops"), "t").unwrap();
    (site, server, broker)
}

#[tokio::test]
async fn every_call_but_health_needs_a_token() {
    let (site, _server, broker) = start();
    for flags in [String::new(), token("stranger")] {
        assert_fails(site.query(&broker, &flags, "SHOW QUERIES"), "UNAUTHENTICATED");
        assert_fails(site.load(&broker, &flags, "t"), "UNAUTHENTICATED");
    }
    let client = Client::new(&broker.address);
    assert_refused(client.unary(request(SUM)).await, Code::Unauthenticated, "token");
    let mut reflection = ServerReflectionClient::new(client.channel());
    let reflected = reflection.server_reflection_info(stream::empty()).await;
    assert_refused(reflected, Code::Unauthenticated, "token");
    HealthClient::new(client.channel()).check(HealthCheckRequest::default()).await.unwrap();
}

#[test]
fn a_token_keeps_to_its_access_and_tables() {
    let (site, _server, broker) = start();
    let (reader, tenant) = (token("reader"), token("tenant"));
    assert_fails(site.load(&broker, &reader, "t"), "read-only");
    assert_fails(site.load(&broker, &tenant, "t"), "PERMISSION_DENIED");
    assert_eq!(site.query(&broker, &reader, SUM).unwrap(), "111");

    site.load(&broker, &tenant, "OWN").unwrap();
    assert_eq!(site.query(&broker, &tenant, "SELECT SUM(v) FROM own").unwrap(), "111");
    let tables = site.query(&broker, &tenant, "SHOW TABLES").unwrap();
    assert!(tables.starts_with("own,") && tables.lines().count() == 1, "{tables}");
    // A hint names the tenant's own table, and no other.
    assert_fails(site.query(&broker, &tenant, "SELECT * FROM owns"), "did you mean own?");
    let error = site.query(&broker, &tenant, "SELECT * FROM tt").unwrap_err();
    assert!(!error.contains("did you mean"), "{error}");
    // The first one's plan is in the cache by now.
    for sql in [
        SUM,
        "SELECT * FROM own WHERE v IN (SELECT v FROM \"T\")",
        "EXPLAIN SELECT * FROM t",
        "DESCRIBE t",
        "SELECT * FROM missing",
        "SHOW SERVERS",
    ] {
        assert_fails(site.query(&broker, &tenant, sql), "PERMISSION_DENIED");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_its_owner_or_an_operator_sees_and_kills_a_query() {
    let (site, server, broker) = start();
    server.signal(Signal::Stop);
    let connection = presenting(&secret_of("reader")).dial(&broker.address).unwrap();
    let stalled =
        tokio::spawn(async { QueryServiceClient::new(connection).query(request(SUM)).await });
    let listed = |name| site.query(&broker, &token(name), "SHOW QUERIES").unwrap();
    eventually("the query is listed", async || listed("ops").contains("reader@127.0.0.1")).await;
    assert!(listed("reader").contains(SUM));
    assert_eq!(listed("tenant"), "");

    let kill = format!("KILL {}", listed("ops").split(',').next().unwrap());
    assert_fails(site.query(&broker, &token("tenant"), &kill), "NOT_FOUND");
    site.query(&broker, &token("ops"), &kill).unwrap();
    assert_refused(stalled.await.unwrap(), Code::Cancelled, "cancelled");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_past_its_share_is_refused_while_others_are_served() {
    let (site, server, broker) = start();
    server.signal(Signal::Stop);
    let connection = presenting(&secret_of("reader")).dial(&broker.address).unwrap();
    let mut calls = tokio::task::JoinSet::new();
    for _ in 0..20 {
        let mut client = QueryServiceClient::new(connection.clone());
        calls.spawn(async move { client.query(request(SUM)).await });
    }
    let first = calls.join_next().await.unwrap().unwrap();
    assert_refused(first, Code::ResourceExhausted, "too many");
    assert_eq!(site.query(&broker, &token("ops"), "SELECT 1").unwrap(), "1");
}

#[tokio::test]
async fn tokens_are_replaced_without_a_restart() {
    let (site, _server, broker) = start();
    site.write("tokens", &TOKENS.replace("reader-", "renewed-"));
    let works = |name| site.query(&broker, &token(name), SUM).is_ok();
    eventually("the new token works", async || works("renewed")).await;
    assert!(!works("reader"));

    site.write("tokens", "not a token");
    tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
    assert!(works("renewed") && !works("reader"));
    site.write("tokens", "");
    eventually("no token works", async || !works("renewed")).await;
}
