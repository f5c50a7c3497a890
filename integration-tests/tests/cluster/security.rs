//! Tokens, the cluster secret and TLS. Every process here listens on loopback.

mod tls;
mod tokens;

use std::{fs, process::Command};

use futures::stream;
use tamis_common::rpc::{Dialer, Secret};
use tamis_proto::internal::{
    StatusRequest, build_service_client::BuildServiceClient, segments_client::SegmentsClient,
};
use tempfile::TempDir;
use tonic::Code;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::harness::{Client, Process, Shape, assert_refused, tamis};

const SECRET: &str = "cluster-secret-of-today";
const OLD_SECRET: &str = "cluster-secret-of-yesterday";
const SUM: &str = "SELECT SUM(v) AS total FROM t";

/// A store, and the files that a test's commands name.
struct Site(TempDir);

impl Site {
    fn new() -> Self {
        let site = Self(TempDir::new().unwrap());
        site.write("t.csv", "v\n1\n10\n100\n");
        site
    }

    /// Replaces a file at once, so that nobody reads half of it.
    fn write(&self, name: &str, contents: &str) {
        fs::write(self.0.path().join("new"), contents).unwrap();
        fs::rename(self.0.path().join("new"), self.0.path().join(name)).unwrap();
    }

    fn here(&self, mut command: Command, words: &str) -> Command {
        command.current_dir(self.0.path()).args(words.split_whitespace());
        command
    }

    fn tamis(&self, words: &str) -> Command {
        self.here(tamis(), words)
    }

    fn server(&self, flags: &str) -> Process {
        Process::start(&mut self.here(Shape::servers(1).server("store".as_ref()), flags))
    }

    fn broker(&self, servers: &[&Process], flags: &str) -> Process {
        let addresses = servers.iter().map(|server| server.address.as_str());
        Process::start(&mut self.here(Shape::servers(1).broker("store".as_ref(), addresses), flags))
    }

    fn load(&self, broker: &Process, flags: &str, table: &str) -> Result<String, String> {
        let layout = "--segment-rows 1 --file-rows 1";
        let words = format!("load {table} t.csv {layout} --broker {} {flags}", broker.address);
        outcome(&mut self.tamis(&words))
    }

    /// The rows of the answer, as CSV.
    fn query(&self, broker: &Process, flags: &str, sql: &str) -> Result<String, String> {
        let words = format!("query --format csv --broker {} {flags}", broker.address);
        let csv = outcome(self.tamis(&words).arg(sql))?;
        Ok(Vec::from_iter(csv.lines().skip(1)).join("\n"))
    }
}

/// What a command printed: to stdout if it succeeded, else to stderr.
fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[track_caller]
fn assert_fails(outcome: Result<String, String>, mention: &str) {
    let complaint = outcome.unwrap_err();
    assert!(complaint.contains(mention), "`{mention}` is missing from: {complaint}");
}

fn presenting(secret: &str) -> Dialer {
    Dialer { tls: None, token: Some(Secret::new(secret).unwrap()) }
}

#[tokio::test]
async fn a_server_answers_only_those_who_know_a_cluster_secret() {
    let site = Site::new();
    let server = site.server(&format!("--cluster-secret {SECRET},{OLD_SECRET}"));
    for stranger in [Dialer::default(), presenting("not-the-cluster-secret")] {
        let connection = stranger.dial(&server.address).unwrap();
        let status = SegmentsClient::new(connection.clone()).status(StatusRequest {}).await;
        assert_refused(status, Code::Unauthenticated, "cluster secret");
        let build = BuildServiceClient::new(connection).build(stream::empty()).await;
        assert_refused(build, Code::Unauthenticated, "cluster secret");
    }
    let mut health = HealthClient::new(Client::new(&server.address).channel());
    health.check(HealthCheckRequest::default()).await.unwrap();

    let current = site.broker(&[&server], &format!("--cluster-secret {SECRET}"));
    site.load(&current, "", "t").unwrap();
    let outdated = site.broker(&[&server], &format!("--cluster-secret {OLD_SECRET}"));
    assert_eq!(site.query(&outdated, "", SUM).unwrap(), "111");
    assert_fails(site.query(&site.broker(&[&server], ""), "", SUM), "cluster secret");
}

/// The refusal comes before the address is bound.
#[test]
fn listening_beyond_loopback_needs_credentials() {
    let site = Site::new();
    for (role, flag) in [
        ("local", "--tokens"),
        ("broker --servers 127.0.0.1:0", "--tokens"),
        ("server", "--cluster-secret"),
    ] {
        // Were the check to let it pass, a store that is a file would still stop the process.
        let mut command = site.tamis(&format!("{role} --store t.csv --listen 0.0.0.0:0"));
        assert_fails(outcome(&mut command), flag);
    }
}

#[test]
fn secrets_stay_out_of_help_and_errors() {
    let site = Site::new();
    site.write("tokens", &format!("ops write {SECRET}"));
    let faulty = format!("{SECRET} and a space");
    let serving = "--store store --listen 127.0.0.1:0";
    for (words, secret, mention) in [
        ("server --help".to_owned(), SECRET, "TAMIS_CLUSTER_SECRET"),
        ("query --help".to_owned(), SECRET, "TAMIS_TOKEN"),
        (format!("server {serving}"), &faulty, "--cluster-secret is not valid"),
        ("query --broker 127.0.0.1:0 x".to_owned(), &faulty, "--token is not valid"),
        (format!("broker {serving} --servers 127.0.0.1:0 --tokens tokens"), SECRET, "line 1"),
    ] {
        let mut command = site.tamis(&words);
        command.env("TAMIS_CLUSTER_SECRET", secret).env("TAMIS_TOKEN", secret);
        let (Ok(printed) | Err(printed)) = outcome(&mut command);
        assert!(printed.contains(mention) && !printed.contains(SECRET), "{words}: {printed}");
    }
}
