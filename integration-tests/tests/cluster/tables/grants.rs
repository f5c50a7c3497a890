//! What each kind of token may do to tables.

use std::fs;

use serde_json::json;

use super::{assert_fails, each, json_of, run};
use crate::harness::{Cluster, Layout, Process, Shape};

const TOKENS: &str = "
    reader  reader-0123456789abcdef  read
    tenant  tenant-0123456789abcdef  write  tables=own,secrex
";
const READER: &str = "--token reader-0123456789abcdef";
const TENANT: &str = "--token tenant-0123456789abcdef";

const LOOKS: [&str; 2] = ["describe _", "history _"];
const CHANGES: [&str; 6] = [
    "create _ v=INT",
    "alter _ --add w=INT",
    "delete _ --where true",
    "compact _",
    "drop _",
    "restore _ 1",
];

#[tokio::test]
async fn a_token_changes_and_sees_only_what_it_is_granted() {
    let cluster = Cluster::start(1);
    cluster.load_sql("secret", Layout::default(), "SELECT 1 AS v").await;
    let tokens = cluster.store.path().join("tokens");
    fs::write(&tokens, TOKENS).unwrap();
    let mut command =
        Shape::servers(0).broker(cluster.store.path(), [&*cluster.servers[0].address]);
    let guarded = Process::start(command.arg("--tokens").arg(tokens));
    let ask =
        |line: &str, table, token| run(&guarded, &format!("{} {token}", line.replace('_', table)));

    assert_fails(run(&guarded, "list"), "UNAUTHENTICATED");
    for line in LOOKS {
        ask(line, "secret", READER).unwrap();
    }
    for line in CHANGES {
        assert_fails(ask(line, "secret", READER), "read-only");
        ask(line, "own", TENANT).unwrap();
    }
    for line in LOOKS.into_iter().chain(CHANGES) {
        let refusal = |table| ask(line, table, TENANT).unwrap_err().replace(table, "_");
        assert!(refusal("secret").contains("PERMISSION_DENIED"), "{line}");
        assert_eq!(refusal("secret"), refusal("absent"), "{line}");
    }
    for line in LOOKS.iter().chain(&CHANGES[1..]) {
        assert!(ask(line, "secrex", TENANT).unwrap_err().ends_with("named secrex\n"), "{line}");
    }
    assert_eq!(each(&json_of(&guarded, &format!("list {TENANT}")), "name"), json!(["own"]));
    assert_eq!(json_of(&cluster.broker, "describe secret")["version"], 1);
}
