//! A damaged store gives an error that names the file, and never a wrong answer.

use std::{fs, path::Path};

use rand::{Rng, SeedableRng, rngs::StdRng};
use tonic::Code;

use super::{EACH_ONCE, SUM, load_digits};
use crate::harness::{
    Cluster, Layout, Shape, assert_refused, data_files, evaluate, request, seeds,
};

fn file_name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

#[tokio::test]
async fn a_file_that_no_server_can_read_is_named_until_it_is_restored() {
    let mut cluster = Cluster::start(2);
    load_digits(&cluster).await;
    let path = data_files(cluster.store.path()).remove(0);
    let intact = fs::read(&path).unwrap();
    for remains in [None, Some(&intact[..0]), Some(&intact[..intact.len() / 2])] {
        let store = cluster.kill();
        remains.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
        cluster = Cluster::on_store(store, Shape::servers(2));
        assert_refused(cluster.run(request(SUM)).await, Code::DataLoss, file_name(&path));
    }
    fs::remove_file(&path).unwrap();
    fs::write(&path, intact).unwrap();
    assert_eq!(cluster.lines(SUM).await, EACH_ONCE);
}

/// Each table is one file with one bit flipped.
#[tokio::test]
async fn a_flipped_bit_never_changes_an_answer() {
    let select = "SELECT value AS n, 'word ' || (value % 50) AS word FROM range(600)";
    let rows = evaluate(select).await;
    let cluster = Cluster::start(1);
    let tables: Vec<_> = seeds(24).map(|seed| format!("t{seed}")).collect();
    for table in &tables {
        cluster.load(table, Layout::new(200, 600), &rows).await;
    }
    let (files, store) = (data_files(cluster.store.path()), cluster.kill());
    for (seed, path) in seeds(24).zip(files) {
        let (mut rng, mut bytes) = (StdRng::seed_from_u64(seed), fs::read(&path).unwrap());
        let place = rng.random_range(0..bytes.len());
        bytes[place] ^= 1 << rng.random_range(0..8);
        fs::write(path, bytes).unwrap();
    }

    let cluster = Cluster::on_store(store, Shape::servers(1));
    let mut noticed = 0;
    for table in &tables {
        for (sql, expected) in [
            (format!("SELECT SUM(n), COUNT(DISTINCT word) FROM {table}"), "179700 50"),
            (format!("SELECT word FROM {table} WHERE n = 333"), "word 33"),
            (format!("SELECT SUM(n) FROM {table} WHERE word = 'word 7'"), "3384"),
        ] {
            match cluster.run(request(&sql)).await {
                Ok(answer) => assert_eq!(answer.lines(), [expected], "{sql}"),
                refusal => {
                    assert_refused(refusal, Code::DataLoss, ".seg");
                    noticed += 1;
                }
            }
        }
    }
    assert!(noticed > 0, "no query met the damage");
}

#[tokio::test]
async fn a_damaged_commit_is_never_taken_for_the_end_of_the_log() {
    let mut cluster = Cluster::start(1);
    for value in [1, 10, 100] {
        cluster.load_sql("digits", Layout::default(), &format!("SELECT {value} AS v")).await;
    }
    cluster.load_sql("other", Layout::default(), "SELECT 7 AS v").await;
    let log = fs::read_dir(cluster.store.path().join("tables/digits/log")).unwrap();
    let mut commits: Vec<_> = log.map(|entry| entry.unwrap().path()).collect();
    commits.sort();
    let path = &commits[1];
    let intact = fs::read_to_string(path).unwrap();
    // The second leaves well-formed JSON.
    for damaged in [intact[..intact.len() / 2].to_owned(), intact.replacen('1', "2", 1)] {
        let store = cluster.kill();
        fs::write(path, damaged).unwrap();
        cluster = Cluster::on_store(store, Shape::servers(1));
        assert_refused(cluster.run(request(SUM)).await, Code::DataLoss, file_name(path));
        assert_eq!(cluster.lines("SELECT v FROM other").await, ["7"]);
    }
}
