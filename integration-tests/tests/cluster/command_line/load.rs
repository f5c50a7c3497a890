//! `tamis load`.

use std::{
    fs::File,
    io::{Read, Write},
    process::{Command, Stdio},
};

use sysinfo::{Pid, Signal};

use super::{Files, assert_fails, client, stdout_of, succeeds};
use crate::{
    harness::{Cluster, evaluate, send_signal, tamis_in_foreground},
    object_store::minio::{KEY, Minio, PASSWORD, with_endpoint},
};

#[tokio::test]
async fn csv_types_are_inferred_and_appends_match_by_name() {
    let (cluster, files) = (Cluster::start(2), Files::new());
    let load = |arguments: &[&str]| stdout_of(client("load", &cluster.broker).args(arguments));
    let first = "id,price,day,note\n1,1.5,2025-06-30,\"two\nlines\"\n2,NA,,plain\n";
    let said = load(&["t", &files.write("first.csv", first), "--null", "NA"]);
    assert!(said.contains("2 rows"), "{said}");
    assert!(said.contains("id BIGINT, price DOUBLE, day DATE, note TEXT"), "{said}");
    // Alone, this file's price and note would be integers.
    load(&["t", &files.write("second.tsv", "note\tday\tprice\tid\n7\t2025-07-01\t3\t3\n")]);

    let answer = cluster.answer("SELECT * FROM t ORDER BY id").await;
    assert_eq!(answer.kinds, "IRDT");
    let expected = ["1 1.5 2025-06-30 two\nlines", "2 NULL NULL plain", "3 3 2025-07-01 7"];
    assert_eq!(answer.lines(), expected);
}

#[tokio::test]
async fn parquet_files_load_in_one_commit_and_only_once() {
    let (cluster, files) = (Cluster::start(2), Files::new());
    let part = async |name, range| {
        let select = format!(
            "SELECT value AS n, arrow_cast('w' || (value % 3), 'Dictionary(Int32, Utf8)') AS word,
                    CAST(value AS DECIMAL(12, 2)) AS price FROM range({range})"
        );
        files.parquet(name, &evaluate(&select).await)
    };
    let parts = [part("a.parquet", "0, 600").await, part("b.parquet", "600, 1000").await];
    let mut load = client("load", &cluster.broker);
    load.arg("t").args(parts).args(["--segment-rows", "100", "--request-id", "once"]);
    let said = stdout_of(&mut load);
    assert!(said.contains("1,000 rows") && said.contains("10 segments"), "{said}");
    assert!(stdout_of(&mut load).contains("loaded nothing"));

    let answer = cluster.answer("SELECT SUM(n), COUNT(DISTINCT word), MAX(price) FROM t").await;
    assert_eq!(answer.lines(), ["499500 3 999.00"]);
    assert_eq!(answer.versions["t"], 1);
}

#[tokio::test]
async fn one_bad_file_fails_the_whole_load() {
    let (cluster, files) = (Cluster::start(1), Files::new());
    let good = files.write("good.csv", "id,n\n1,2\n");
    stdout_of(client("load", &cluster.broker).args(["t", &good]));
    for (bad, mention) in [
        (files.path("absent.csv"), "absent.csv"),
        (files.write("ragged.csv", "id,n\n1,2\n3,4,5\n"), "ragged.csv"),
        (files.write("words.csv", "id,n\n1,many\n"), "many"),
        (files.write("fake.parquet", "id,n\n1,2\n"), "fake.parquet"),
    ] {
        assert_fails(client("load", &cluster.broker).args(["t", &good, &bad]), mention);
        assert_eq!(cluster.lines("SELECT COUNT(*) FROM t").await, ["1"], "{bad}");
    }
}

#[tokio::test]
async fn json_from_standard_input_adds_columns_and_lists() {
    let (cluster, files) = (Cluster::start(1), Files::new());
    let load = || client("load", &cluster.broker);
    stdout_of(load().args(["t", &files.write("t.csv", "id\n1\n"), "--type", "id=TINYINT"]));
    let json = files.write("input", r#"{"ID": 300, "tags": ["a", "b"], "user": {"age": 1.50}}"#);
    let piped = |flags: &[&str]| {
        stdout_of(load().args(["t", "-"]).args(flags).stdin(File::open(&json).unwrap()))
    };

    assert!(piped(&["--dry-run"]).contains("would load 1 row into t"));
    let said = piped(&[]);
    assert!(said.contains("new or widened columns: ID BIGINT, tags TEXT[], user TEXT"), "{said}");
    let rows = cluster.lines("SELECT * FROM t ORDER BY id").await;
    assert_eq!(rows, ["1 NULL NULL", r#"300 [a, b] {"age": 1.50}"#]);
}

#[tokio::test]
async fn parquet_keeps_its_lists_and_gives_structs_as_json() {
    let (cluster, files) = (Cluster::start(1), Files::new());
    let rows =
        evaluate("SELECT [1, 2] AS tags, named_struct('x', 'y') AS point, 0 AS unused").await;
    let file = files.parquet("t.parquet", &rows);
    stdout_of(client("load", &cluster.broker).args(["t", &file, "--exclude", "unused"]));
    assert_eq!(cluster.lines("SELECT * FROM t").await, [r#"[1, 2] {"x":"y"}"#]);
}

#[tokio::test]
async fn flags_set_the_layout_and_what_is_replaced() {
    let (cluster, files) = (Cluster::start(1), Files::new());
    let load = |rows: &str, flags: &str| {
        let mut command = client("load", &cluster.broker);
        command.args(["t", &files.write("t.csv", format!("day,n\n{rows}"))]).args(flags.split(' '));
        command
    };
    let days = "2025-01-02,2\n2025-01-01,1\n";
    stdout_of(&mut load(days, "--time-column day --period 1d --sort-by n --source s --offset 2"));
    assert!(stdout_of(&mut load(days, "--source s --offset 2")).contains("loaded nothing"));
    assert_fails(&mut load(days, "--source s --offset 9 --from-offset 1"), "ABORTED");

    let range = "--replace-from 2025-01-02 --replace-to 2025-01-03 --expected-version 1";
    assert!(stdout_of(&mut load("2025-01-02,20\n", range)).contains("in place of 1 row"));
    assert_fails(&mut load("2025-01-02,30\n", range), "ABORTED");
    assert_eq!(cluster.lines("SELECT n FROM t ORDER BY n").await, ["1", "20"]);

    stdout_of(&mut load("2025-01-05,007\n", "--replace"));
    assert_eq!(cluster.lines("SELECT n FROM t").await, ["007"]);
}

#[tokio::test]
async fn ctrl_c_commits_nothing() {
    let (cluster, files) = (Cluster::start(1), Files::new());
    let load = || {
        let mut command = tamis_in_foreground();
        command.args(["load", "--broker", &cluster.broker.address]);
        command
    };
    let one_row = files.write("t.csv", "n\n1\n");
    stdout_of(load().args(["t", &one_row]));

    let mut piped = load().args(["t", "-"]).stdin(Stdio::piped()).spawn().unwrap();
    // More than a pipe holds, so the command has begun to read when this returns.
    let rows = format!("n\n{}", "2\n".repeat(100_000));
    piped.stdin.as_mut().unwrap().write_all(rows.as_bytes()).unwrap();
    send_signal(Pid::from_u32(piped.id()), Signal::Interrupt);
    assert!(!piped.wait().unwrap().success());

    // Without its server, a load stays under way for as long as this needs.
    let many = files.parquet("t.parquet", &evaluate("SELECT value AS n FROM range(300000)").await);
    cluster.servers[0].signal(Signal::Stop);
    let mut sending = load().args(["t", &many]).stdout(Stdio::piped()).spawn().unwrap();
    sending.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    send_signal(Pid::from_u32(sending.id()), Signal::Interrupt);
    assert!(!sending.wait().unwrap().success());
    cluster.servers[0].signal(Signal::Continue);
    cluster.wait_until_healthy(&cluster.servers[0].address).await;

    assert!(stdout_of(load().args(["t", &one_row])).contains("version 2"));
    assert_eq!(cluster.lines("SELECT COUNT(*) FROM t").await, ["2"]);
}

#[tokio::test]
async fn objects_load_by_key_folder_and_glob() {
    let (minio, cluster, files) = (Minio::start().await, Cluster::start(1), Files::new());
    for (key, file) in [
        ("in/a.csv", files.write("a", "n\n1\n")),
        ("in/deeper/b.parquet", files.parquet("b", &evaluate("SELECT 10 AS n").await)),
        ("in/_SUCCESS", files.write("c", "")),
        ("input.csv", files.write("d", "n\n100\n")),
    ] {
        let (user, url) =
            (format!("{KEY}:{PASSWORD}"), format!("http://{}/bucket/{key}", minio.address));
        let signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &user, "--noproxy", "*"];
        let unhashed = "x-amz-content-sha256: UNSIGNED-PAYLOAD";
        succeeds(
            Command::new("curl").args(signed).args(["-fsS", "-H", unhashed, "-T", &file, &url]),
        );
    }
    let load = |url: &str| {
        let mut command = with_endpoint(client("load", &cluster.broker), &minio.address);
        command.args(["t", url, "--replace"]);
        command
    };
    for (path, sum) in [("input.csv", "100"), ("in", "11"), ("in/*.csv", "1"), ("", "111")] {
        stdout_of(&mut load(&format!("s3://bucket/{path}")));
        assert_eq!(cluster.lines("SELECT SUM(n) FROM t").await, [sum], "{path}");
    }
    assert_fails(&mut load("s3://bucket/absent.csv"), "s3://bucket/absent.csv: found no");
}

#[tokio::test]
async fn a_dry_run_refuses_what_the_load_would() {
    let (cluster, files) = (Cluster::start(1), Files::new());
    let load = || client("load", &cluster.broker);
    stdout_of(load().args(["t", &files.write("t.csv", "p\n1\n")]));
    let csv = files.write("more.csv", "p\n19.90\n");
    let parquet = files.parquet("more.parquet", &evaluate("SELECT CAST(0.5 AS DOUBLE) AS p").await);
    let refusal = "column p has type BIGINT, and cannot take DOUBLE";
    for flags in [&["--dry-run"][..], &[]] {
        assert_fails(load().args(["t", &csv, "--type", "p=DOUBLE"]).args(flags), refusal);
        assert_fails(load().args(["t", &parquet]).args(flags), refusal);
    }
    assert!(stdout_of(load().args(["t", &csv, "--replace", "--dry-run"])).contains("would load"));
}

#[tokio::test]
async fn computed_intervals_export_and_load_again() {
    let (cluster, files) = (Cluster::start(1), Files::new());
    let export = |value: &str, format: &str| {
        let mut command = client("query", &cluster.broker);
        command.arg(format!("SELECT {value} AS wait"));
        command.args(["--format", format, "--output", &files.path(format)]);
        command
    };
    let interval = "INTERVAL '90 seconds'";
    assert_fails(&mut export(interval, "parquet"), "column \"wait\" holds calendar intervals");
    succeeds(&mut export(&format!("arrow_cast({interval}, 'Duration(ns)')"), "parquet"));
    succeeds(&mut export(interval, "csv"));
    for file in [files.path("csv"), files.path("parquet")] {
        stdout_of(client("load", &cluster.broker).args(["t", &file, "--type", "wait=INTERVAL"]));
    }
    let rows =
        stdout_of(client("query", &cluster.broker).args(["SELECT * FROM t", "--format", "csv"]));
    assert_eq!(rows, "wait\nPT90S\nPT90S\n");
}
