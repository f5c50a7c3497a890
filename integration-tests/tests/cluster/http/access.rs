//! Tokens, TLS, and requests with the headers that a browser would give them.

use std::fs;

use prost::Message;
use reqwest::{Certificate, Version};
use tempfile::TempDir;

use super::*;
use crate::harness::{Process, Shape, request};

const DENIED: &str = "403 PERMISSION_DENIED";
const TOKEN: &str = "token-of-the-reader";
const DATA_PATHS: [&str; 3] = ["v1/query", "console/query", "console/tables"];

fn another_broker(cluster: &Cluster, files: &TempDir, flags: &str) -> Process {
    let servers = [cluster.servers[0].address.as_str()];
    let mut command = Shape::servers(1).broker(cluster.store.path(), servers);
    Process::start(command.current_dir(files.path()).args(flags.split_whitespace()))
}

#[tokio::test]
async fn data_needs_a_token_and_the_page_does_not() {
    let (cluster, files) = (start().await, TempDir::new().unwrap());
    cluster.load_sql("hidden", Layout::default(), "SELECT 1 AS v").await;
    fs::write(files.path().join("tokens"), format!("reader {TOKEN} read tables=t")).unwrap();
    let broker = another_broker(&cluster, &files, "--tokens tokens");
    let [client, _] = clients();
    let at = |path: &str| format!("http://{}/{path}", broker.address);
    assert!(text(client.get(at(""))).await.contains("<title>Tamis"));
    for path in DATA_PATHS {
        let call = || client.post(at(path)).body("SELECT v FROM t WHERE v = 5");
        assert_fails(call(), "401 UNAUTHENTICATED", "token").await;
        assert_fails(call().bearer_auth("not-a-listed-token"), "401 UNAUTHENTICATED", "").await;
        assert_fails(call().basic_auth(TOKEN, Some("")), "401 UNAUTHENTICATED", "").await;
        let answer = text(call().bearer_auth(TOKEN)).await;
        assert!(answer.contains("\"v\"") && !answer.contains("hidden"), "{answer}");
        text(call().basic_auth("anyone", Some(TOKEN))).await;
        // A page that has rebound a name has no token, so names need no check.
        let by_name = call().header("host", "db.example").header("origin", "http://db.example");
        text(by_name.bearer_auth(TOKEN)).await;
    }
    let hidden = post(&broker.address, "", "SELECT * FROM hidden").bearer_auth(TOKEN);
    assert_fails(hidden, DENIED, "hidden").await;
}

#[tokio::test]
async fn another_sites_page_is_refused() {
    let cluster = Cluster::start(1);
    let (address, [client, _]) = (&cluster.broker.address, clients());
    for path in DATA_PATHS {
        let call = || client.post(format!("http://{address}/{path}")).body("SELECT 1");
        for origin in ["http://evil.example", "http://127.0.0.1:1", "null"] {
            assert_fails(call().header("origin", origin), DENIED, "another origin").await;
        }
        assert_fails(call().header("sec-fetch-site", "same-site"), DENIED, "another origin").await;
        let by_name = || call().header("host", "evil.example:7400");
        let rebound = by_name().header("origin", "http://evil.example:7400");
        assert_fails(rebound, DENIED, "`evil.example`").await;
        text(by_name()).await;
        text(call().header("origin", format!("http://{address}"))).await;
    }
    let page = client.get(format!("http://{address}/")).send().await.unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.contains("frame-ancestors 'none'") && policy.contains("default-src 'none'"));
}

#[tokio::test]
async fn grpc_services_answer_only_grpc_clients() {
    let cluster = Cluster::start(1);
    let [old, new] = clients();
    let message = request("SELECT 'answered'").encode_to_vec();
    let frame = [&[0, 0, 0, 0, message.len() as u8], &message[..]].concat();
    let call = |client: &reqwest::Client, content_type: &str| {
        let url = format!("http://{}/tamis.v1.QueryService/Query", cluster.broker.address);
        client.post(url).header("content-type", content_type).body(frame.clone())
    };
    let reply = call(&new, "application/grpc+proto").send().await.unwrap().bytes().await.unwrap();
    assert!(String::from_utf8_lossy(&reply).contains("answered"));
    for from_browser in [
        call(&old, "application/grpc"),
        call(&new, "text/plain"),
        call(&new, "application/grpc, text/plain"),
        call(&new, "application/grpc").header("origin", "https://evil.example"),
    ] {
        assert_fails(from_browser, "404 NOT_FOUND", "/v1/query").await;
    }

    let server = url(&cluster.servers[0].address, "");
    old.post(&server).send().await.unwrap_err();
    assert_eq!(new.post(&server).send().await.unwrap().status(), 415);
}

#[tokio::test]
async fn tls_carries_either_protocol() {
    let (cluster, files) = (start().await, TempDir::new().unwrap());
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::write(files.path().join("cert"), identity.cert.pem()).unwrap();
    fs::write(files.path().join("key"), identity.signing_key.serialize_pem()).unwrap();
    let broker = another_broker(&cluster, &files, "--tls-cert cert --tls-key key");
    for (builder, protocol) in
        [(builder().http1_only(), Version::HTTP_11), (builder(), Version::HTTP_2)]
    {
        let trusted = Certificate::from_der(identity.cert.der()).unwrap();
        let client = builder.tls_certs_only([trusted]).build().unwrap();
        let url = format!("https://{}/v1/query", broker.address);
        let call = || client.post(&url).body("SELECT v FROM t WHERE v = 5");
        let own_page = call().header("origin", format!("https://{}", broker.address));
        let response = own_page.send().await.unwrap();
        assert_eq!(response.version(), protocol);
        assert_eq!(response.text().await.unwrap(), "[{\"v\":5}]\n");
        assert_fails(call().header("origin", "https://evil.example"), DENIED, "origin").await;
    }
}
