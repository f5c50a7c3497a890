//! Tables in a bucket: commits, refusals at start-up, and the servers' disk cache.

mod cache;
pub mod minio;

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    process::Command,
    thread,
};

use futures::future::join_all;
use tempfile::TempDir;

use self::minio::{Minio, PASSWORD, STORE, with_endpoint};
use crate::harness::{Client, Layout, Process, evaluate, eventually, tamis};

#[tokio::test]
async fn commits_that_race_through_three_brokers_each_land_once() {
    const LOADS: u64 = 36;
    let (minio, cache) = (Minio::start().await, TempDir::new().unwrap());
    let servers = [(); 2].map(|()| Process::start(&mut minio.server(cache.path(), "1GiB")));
    let addresses = || servers.iter().map(|server| server.address.as_str());
    let brokers = [(); 3].map(|()| Process::start(&mut minio.broker(addresses())));
    let clients = brokers.each_ref().map(|broker| Client::new(&broker.address));

    let load = async |number: u64| {
        let rows = evaluate(&format!("SELECT CAST({} AS BIGINT) AS bit", 1u64 << number)).await;
        clients[number as usize % 3].load("bits", Layout::default(), &rows).await
    };
    join_all((0..LOADS).map(load)).await;

    let expected = [format!("{LOADS} {}", (1u64 << LOADS) - 1)];
    let sql = "SELECT COUNT(*), SUM(bit) FROM bits WHERE bit % 3 <> 0";
    // A new broker knows only what the log in the bucket says.
    let newcomer = Process::start(&mut minio.broker(addresses()));
    assert_eq!(Client::new(&newcomer.address).lines(sql).await, expected);
    for client in &clients {
        eventually("each broker has every load", async || client.lines(sql).await == expected)
            .await;
    }
    assert!(minio.drive.path().join("data/bucket/some/prefix/tables/bits").is_dir());
}

#[tokio::test]
async fn local_gives_each_server_a_cache_of_its_own() {
    let (minio, cache) = (Minio::start().await, TempDir::new().unwrap());
    let mut command = with_endpoint(tamis(), &minio.address);
    command.args(["local", "--store", STORE, "--metrics-listen", "127.0.0.1:0"]);
    let local = Process::start(command.env("XDG_CACHE_HOME", cache.path()));
    let client = Client::new(&local.address);
    client.load_sql("t", Layout::new(10, 50), "SELECT value AS n FROM range(100)").await;
    assert_eq!(client.lines("SELECT COUNT(*) FROM t WHERE n % 2 = 0").await, ["50"]);
    for server in ["tamis/local-0", "tamis/local-1"] {
        assert!(!cache::copies(&cache.path().join(server)).is_empty(), "{server} is empty");
    }
}

/// Why a broker does not start.
fn refusal(mut command: Command, store: &str) -> String {
    command.args(["broker", "--store", store, "--servers=127.0.0.1:1", "--listen=127.0.0.1:0"]);
    let output = command.output().unwrap();
    assert!(!output.status.success() && output.stdout.is_empty(), "{store}: {output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[tokio::test]
async fn a_bucket_that_cannot_be_used_is_explained_with_no_password() {
    let minio = Minio::start().await;
    let with_password = format!("http://user:hunter2@{}", minio.address);
    for (store, variables, mention) in [
        ("s3://absent", &[][..], "NoSuchBucket"),
        (STORE, &[("AWS_SECRET_ACCESS_KEY", "hunter2")], "SignatureDoesNotMatch"),
        (STORE, &[("AWS_ALLOW_HTTP", "false"), ("AWS_ENDPOINT", &with_password)], "AWS_ALLOW_HTTP"),
        ("s3://key:hunter2@bucket/path", &[], "takes no user"),
        ("s3://key:hunter2/x@bucket/path", &[], "s3://BUCKET/PATH"),
        ("s3://bucket/path?secret=hunter2", &[], "takes no user"),
        ("s3:/bucket", &[], "s3://BUCKET/PATH"),
        ("ftp://127.0.0.1/hunter2", &[], "s3://BUCKET/PATH"),
    ] {
        let mut command = with_endpoint(tamis(), &minio.address);
        command.envs(variables.iter().copied());
        let message = refusal(command, store);
        assert!(message.contains(mention), "{store}: {message}");
        assert!(!message.contains("hunter2") && !message.contains(PASSWORD), "{message}");
    }
}

/// Says yes to every write, as a store without conditional writes does.
fn start_careless_store() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            let head = stream.by_ref().lines().map(Result::unwrap).take_while(|it| !it.is_empty());
            let lengths =
                head.filter_map(|it| it.strip_prefix("content-length: ")?.parse::<usize>().ok());
            let mut body = vec![0; lengths.sum()];
            stream.read_exact(&mut body).unwrap();
            let reply = "HTTP/1.1 200 OK\r\netag: \"1\"\r\nconnection: close\r\n\r\n";
            stream.get_mut().write_all(reply.as_bytes()).unwrap();
        }
    });
    address
}

#[test]
fn a_store_of_any_cloud_that_ignores_create_if_absent_is_refused() {
    let address = start_careless_store();
    let endpoint = format!("http://{address}");
    let account = format!(
        r#"{{"gcs_base_url": "{endpoint}", "disable_oauth": true, "client_email": "",
            "private_key": "", "private_key_id": ""}}"#
    );
    for store in ["s3://bucket", "gs://bucket", "az://container"] {
        let mut command = with_endpoint(tamis(), &address);
        command.envs([
            ("GOOGLE_SERVICE_ACCOUNT_KEY", account.as_str()),
            ("GOOGLE_ALLOW_HTTP", "true"),
            ("AZURE_STORAGE_ACCOUNT_NAME", "account"),
            ("AZURE_STORAGE_ACCOUNT_KEY", "a2V5"),
            ("AZURE_STORAGE_ENDPOINT", &endpoint),
            ("AZURE_ALLOW_HTTP", "true"),
        ]);
        let message = refusal(command, store);
        assert!(message.contains("ignores create-if-absent"), "{store}: {message}");
    }
}
