//! `tamis load`.

use super::{Files, assert_fails, client, stdout_of};
use crate::harness::{Cluster, evaluate};

#[tokio::test]
async fn csv_types_are_inferred_and_appends_match_by_name() {
    let (cluster, files) = (Cluster::start(2), Files::new());
    let load = |arguments: &[&str]| stdout_of(client("load", &cluster.broker).args(arguments));
    let first = "id,price,day,note\n1,1.5,2025-06-30,\"two\nlines\"\n2,NA,,plain\n";
    let said = load(&["t", &files.write("first.csv", first), "--null", "NA"]);
    assert!(said.contains("2 rows"), "{said}");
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
    let nested = files.parquet("lists.parquet", &evaluate("SELECT 1 AS id, [1] AS tags").await);
    assert_fails(client("load", &cluster.broker).args(["lists", &nested]), "tags");
}
