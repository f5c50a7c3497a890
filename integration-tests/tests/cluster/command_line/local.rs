//! `tamis local`.

use std::process::Command;

use sysinfo::{Pid, Signal};

use super::{Files, assert_fails};
use crate::harness::{Client, Process, evaluate, eventually, is_running, send_signal, tamis};

const READY: &str = "Serving until Ctrl-C";

fn local(files: &Files) -> Command {
    let mut command = tamis();
    command.args(["local", "--store", &files.path("store")]);
    command
}

async fn wait_until_gone(pids: &[Pid]) {
    eventually("the servers end", async || !pids.iter().copied().any(is_running)).await;
}

#[tokio::test]
async fn each_file_becomes_a_table_once() {
    let files = Files::new();
    let trips = files.parquet("trips.parquet", &evaluate("SELECT * FROM range(5)").await);
    let zones = files.write("zones.csv", "name\nnorth\nsouth\n");
    for remark in ["loaded 5 rows", "not loaded again"] {
        let process = Process::start(local(&files).args([&trips, &zones]));
        let output = process.read_until(READY);
        assert!(output.contains(remark) && output.contains("north"), "{output}");
        let client = Client::new(&process.address);
        assert_eq!(client.lines("SELECT COUNT(*) FROM trips, zones").await, ["10"]);
    }
}

#[tokio::test]
async fn its_servers_end_with_it_however_it_ends() {
    let files = Files::new();
    for signal in [Signal::Interrupt, Signal::Term, Signal::Kill] {
        let mut process = Process::start(local(&files).args(["--servers", "3"]));
        process.read_until(READY);
        let servers = process.children();
        assert_eq!(servers.len(), 3);
        process.signal(signal);
        assert_eq!(process.exit_status().await.success(), signal != Signal::Kill, "{signal}");
        wait_until_gone(&servers).await;
    }
}

#[tokio::test]
async fn it_fails_when_a_server_dies() {
    let files = Files::new();
    let mut process = Process::start(&mut local(&files));
    let servers = process.children();
    send_signal(servers[0], Signal::Kill);
    assert!(!process.exit_status().await.success());
    wait_until_gone(&servers).await;
}

/// Servers share its stderr, so one that stayed behind would keep these commands from returning.
#[test]
fn it_says_why_it_cannot_start() {
    let files = Files::new();
    let running = Process::start(&mut local(&files));
    assert_fails(local(&files).args(["--listen", &running.address]), &running.address);
    let absent = files.path("absent.csv");
    assert_fails(local(&files).args(["--listen", "127.0.0.1:0", &absent]), "absent.csv");
}

#[test]
#[ignore = "generates ten million rows, which takes minutes without optimisation"]
fn the_demo_shows_each_pruner_at_work() {
    let files = Files::new();
    let output = Process::start(local(&files).arg("--demo")).read_until(READY);
    assert_eq!(output.matches("20,480 segments: ").count(), 4, "{output}");
}
