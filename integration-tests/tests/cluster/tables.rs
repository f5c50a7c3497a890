//! The life cycle of tables, mostly through `tamis table`.

mod columns;
mod grants;
mod history;

use serde_json::{Value, json};
use tamis_proto::v1::{DescribeRequest, table_service_client::TableServiceClient};

use crate::harness::{Cluster, Layout, Process, tamis};

/// Runs `tamis table`, and gives its stdout if it succeeds, or else its stderr.
fn run_at(broker: &Process, words: &[&str]) -> Result<String, String> {
    let mut command = tamis();
    let output = command.arg("table").args(words).args(["--broker", &broker.address]).output();
    let (output, text) = (output.unwrap(), |bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn run(broker: &Process, line: &str) -> Result<String, String> {
    run_at(broker, &Vec::from_iter(line.split(' ')))
}

#[track_caller]
fn json_of(broker: &Process, line: &str) -> Value {
    serde_json::from_str(&run(broker, &format!("{line} --json")).unwrap()).unwrap()
}

#[track_caller]
fn assert_fails(outcome: Result<String, String>, mention: &str) {
    let complaint = outcome.unwrap_err();
    assert!(complaint.contains(mention), "`{mention}` is missing from: {complaint}");
}

/// One field of each object in an array.
fn each(objects: &Value, field: &str) -> Value {
    objects.as_array().unwrap().iter().map(|object| object[field].clone()).collect()
}

const WIDE: &str = "SELECT value AS id, 'name ' || (value % 500) AS name FROM range(0, 3000)";

#[tokio::test]
async fn list_and_describe_account_for_every_row_and_byte() {
    let mut cluster = Cluster::start(2);
    assert_eq!(json_of(&cluster.broker, "list"), json!([]));
    let loaded = cluster.load_sql("people", Layout::new(100, 500), WIDE).await;
    cluster.load_sql("other", Layout::default(), "SELECT 1 AS \"\u{1b}[2J\"").await;
    run(&cluster.broker, "alter people --add age=INT").unwrap();

    let listed = json_of(&cluster.broker, "list");
    assert_eq!(each(&listed, "name"), json!(["other", "people"]));
    assert_eq!(each(&listed, "rows"), json!([1, 3000]));
    assert!(run(&cluster.broker, "list").unwrap().contains("3,000"));
    assert!(run(&cluster.broker, "describe other").unwrap().contains(r"\u{1b}[2J"));

    let people = json_of(&cluster.broker, "describe People");
    let totals = ["version", "segments", "files", "bytes"].map(|total| &people[total]);
    assert_eq!(totals, [2, 30, 6, loaded.bytes]);
    assert_eq!(people["settings"]["segment_rows"], 100);
    let columns = &people["columns"];
    assert_eq!(each(columns, "type"), json!(["BIGINT", "TEXT", "INTEGER"]));
    assert_eq!(columns[1]["hash_bytes"], 6 * 500 * 8);
    assert_eq!(columns[2]["encodings"], json!({ "absent": 6 }));
    let sizes = ["data_bytes", "hash_bytes", "filter_bytes"].map(|size| each(columns, size));
    let sizes = sizes.iter().flat_map(|sizes| sizes.as_array().unwrap());
    // The rest is footers.
    let measured: u64 = sizes.map(|size| size.as_u64().unwrap()).sum();
    assert!((loaded.bytes * 3 / 4..loaded.bytes).contains(&measured), "{measured} of {loaded:?}");

    cluster.servers.pop();
    assert_eq!(json_of(&cluster.broker, "describe people"), people);
    cluster.servers.clear();
    assert_fails(run(&cluster.broker, "describe people"), "UNAVAILABLE");
    assert!(run(&cluster.broker, "describe people --quick").unwrap().contains("3,000 rows"));
}

#[tokio::test]
async fn a_mistyped_table_is_named_with_a_hint_and_left_uncreated() {
    let cluster = Cluster::start(1);
    cluster.load_sql("events", Layout::default(), "SELECT 1 AS v").await;
    for line in [
        "describe evnts",
        "history evnts",
        "drop evnts",
        "restore evnts 1",
        "alter evnts --retention 0",
        "delete evnts --where true",
        "compact evnts",
    ] {
        let hint = "NOT_FOUND: there is no table named evnts; did you mean events?";
        assert_fails(run(&cluster.broker, line), hint);
    }
    assert_fails(run(&cluster.broker, "create ../events v=INT"), "is not a table name");
    assert_eq!(cluster.store.path().join("tables").read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn describe_sees_what_another_broker_has_just_committed() {
    let cluster = Cluster::start(1);
    let (_process, other) = cluster.another_broker();
    for rows in 1..=3 {
        cluster.load_sql("t", Layout::default(), "SELECT 1 AS v").await;
        let request = DescribeRequest { table: "t".into(), measure: false };
        let described = TableServiceClient::new(other.channel()).describe(request).await;
        assert_eq!(described.unwrap().get_ref().rows, rows);
    }
}
