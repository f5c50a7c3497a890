//! `tamis query`.

use std::{
    fs::{self, File},
    net::TcpListener,
    thread,
};

use arrow::array::RecordBatch;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};
use tamis_common::ipc;

use super::{Files, assert_fails, client, stdout_of, succeeds, text};
use crate::harness::{Answer, Cluster, Layout, tamis};

const ALL: &str = "SELECT n, word FROM t ORDER BY n";

async fn start() -> Cluster {
    let cluster = Cluster::start(1);
    let select = r#"SELECT * FROM (VALUES (1, 'a, "b"'), (2, NULL)) v(n, word)"#;
    cluster.load_sql("t", Layout::default(), select).await;
    cluster
}

#[tokio::test]
async fn every_format_carries_the_same_rows() {
    let (cluster, files) = (start().await, Files::new());
    let output =
        |format| succeeds(client("query", &cluster.broker).args([ALL, "--format", format])).stdout;
    let table = text(&output("table"));
    assert!(table.contains("word") && table.contains(r#"a, "b""#), "{table}");
    assert_eq!(text(&output("csv")), "n,word\n1,\"a, \"\"b\"\"\"\n2,\n");
    let objects: Value = serde_json::from_slice(&output("json")).unwrap();
    assert_eq!(objects, json!([{"n": 1, "word": "a, \"b\""}, {"n": 2, "word": null}]));

    let lines = |batches: Vec<RecordBatch>| -> Vec<_> {
        batches.iter().flat_map(|batch| Answer::new(batch).lines()).collect()
    };
    let expected = [r#"1 a, "b""#, "2 NULL"];
    assert_eq!(lines(ipc::decode(output("arrow").into()).unwrap()), expected);
    let parquet = File::open(files.write("result.parquet", output("parquet"))).unwrap();
    let reader = ParquetRecordBatchReaderBuilder::try_new(parquet).unwrap().build().unwrap();
    assert_eq!(lines(reader.map(Result::unwrap).collect()), expected);
}

#[tokio::test]
async fn input_may_come_from_stdin_parameters_and_the_environment() {
    let (cluster, files) = (start().await, Files::new());
    let statement = files.write("query.sql", "SELECT n FROM t WHERE n = ANY($1) AND n > $2;\n");
    let mut command = tamis();
    command.args(["query", "--param", "[2, 3]", "--param", "-1"]);
    command.env("TAMIS_BROKER", &cluster.broker.address).env("TAMIS_FORMAT", "csv");
    assert_eq!(stdout_of(command.stdin(File::open(statement).unwrap())), "n\n2\n");
}

#[tokio::test]
async fn stats_go_to_stderr() {
    let cluster = start().await;
    let output = succeeds(client("query", &cluster.broker).args([ALL, "--stats"]));
    assert!(text(&output.stderr).contains("1 segment"), "{}", text(&output.stderr));
    assert!(!text(&output.stdout).contains("segment"));
}

#[tokio::test]
async fn any_error_gives_a_failing_exit_status() {
    let cluster = start().await;
    let query = || client("query", &cluster.broker);
    assert_fails(query().arg("SELECT * FROM missing"), "NOT_FOUND");
    assert_fails(query().arg("SELECT wrd FROM t"), "word");
    cluster.load_sql("big", Layout::default(), "SELECT * FROM range(10000)").await;
    let endless = "SELECT MAX(a.value + b.value - c.value) FROM big a, big b, big c";
    assert_fails(query().args([endless, "--timeout", "200ms"]), "DEADLINE_EXCEEDED");
}

#[test]
fn an_address_without_a_broker_is_named() {
    // It hangs up on every caller. A port that is merely closed could be taken by another test.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || listener.incoming().for_each(drop));
    assert_fails(tamis().args(["query", "SELECT 1", "--broker", &address]), &address);
}

#[tokio::test]
async fn a_script_runs_up_to_its_first_error() {
    let (cluster, files) = (start().await, Files::new());
    let script = "SELECT ';' AS a; -- b;\n/* c; */ SHOW QUERIES;\n\nSELECT 1 / 0;\nSELECT 4 AS d;";
    let run = |format| {
        let script = File::open(files.write("script.sql", script)).unwrap();
        client("query", &cluster.broker).args(["--format", format]).stdin(script).output().unwrap()
    };
    let output = run("csv");
    assert_eq!(text(&output.stdout), "a\n\";\"\nid,caller,elapsed_ms,sql\n");
    assert!(!output.status.success());
    assert!(text(&output.stderr).contains("line 4: INVALID_ARGUMENT"), "{}", text(&output.stderr));
    assert!(text(&run("parquet").stderr).contains("holds one result"));
}

#[tokio::test]
async fn an_output_file_is_whole_or_untouched() {
    let (cluster, files) = (start().await, Files::new());
    let save = |sql: &str, name: &str| {
        let mut command = client("query", &cluster.broker);
        command.args([sql, "--output", &files.path(name)]);
        command
    };
    succeeds(&mut save("SELECT n FROM t ORDER BY n", "out.csv"));
    assert_fails(&mut save("SELECT n / 0 FROM t", "out.csv"), "INVALID_ARGUMENT");
    assert_fails(&mut save(ALL, "out.xls"), "--format");
    assert_fails(&mut save(ALL, "missing/out.csv"), "cannot write");
    assert_eq!(fs::read_to_string(files.path("out.csv")).unwrap(), "n\n1\n2\n");
    assert_eq!(fs::read_dir(files.path("")).unwrap().count(), 1);
}

#[test]
fn shells_get_completions_and_people_get_examples() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(stdout_of(tamis().args(["completions", shell])).contains("segment-rows"));
    }
    assert!(stdout_of(tamis().args(["query", "--help"])).contains("Examples:"));
}
