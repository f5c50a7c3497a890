//! One name stands for a changing set of servers, as a headless Kubernetes service does.

use std::{fs, net::TcpListener, path::Path, process::Command};

use tempfile::TempDir;

use super::{EACH_ONCE, SUM, load_digits};
use crate::harness::{Client, Process, Shape, eventually};

#[tokio::test]
async fn the_broker_follows_a_name_to_new_addresses() {
    let (store, scratch) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let (resolver, addresses) = (scratch.path().join("names.so"), scratch.path().join("addresses"));
    compile_resolver(&resolver);
    let point_name_at = |hosts: &str| {
        let draft = scratch.path().join("draft");
        fs::write(&draft, hosts).unwrap();
        fs::rename(draft, &addresses).unwrap();
    };
    // Holding the port on 127.0.0.1 keeps other tests off it on the other loopback addresses.
    let reservation = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = reservation.local_addr().unwrap().port();
    let shape = Shape::servers(1);
    let server_at =
        |host| Process::start_at(&mut shape.server(store.path()), &format!("{host}:{port}"));

    let first = server_at("127.0.0.2");
    point_name_at("127.0.0.2");
    let mut command = shape.broker(store.path(), [&*format!("localhost:{port}")]);
    let broker =
        Process::start(command.env("LD_PRELOAD", resolver).env("ADDRESSES_FILE", &addresses));
    let client = Client::new(&broker.address);
    load_digits(&client).await;
    assert_eq!(client.lines(SUM).await, EACH_ONCE);

    drop(first);
    let second = server_at("127.0.0.3");
    point_name_at("127.0.0.3");
    client.wait_until_healthy(&second.address).await;
    assert_eq!(client.lines(SUM).await, EACH_ONCE);

    let third = server_at("127.0.0.4");
    point_name_at("127.0.0.3 127.0.0.4");
    client.wait_until_healthy(&third.address).await;
    assert_eq!(client.lines(SUM).await, EACH_ONCE);

    point_name_at("127.0.0.4");
    let is_dropped = async || client.healthy_servers().await == [&*third.address];
    eventually("the broker drops the address that the name has lost", is_dropped).await;
    assert_eq!(client.lines(SUM).await, EACH_ONCE);
}

fn compile_resolver(library: &Path) {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/operation/names.c");
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", source, "-ldl", "-o"]).arg(library);
    assert!(compiler.status().unwrap().success());
}
