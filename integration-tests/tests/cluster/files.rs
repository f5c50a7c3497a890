//! Random values of every stored type survive a load, and an export and load in each format.

mod values;

use std::{fs, path::Path};

use arrow::{array::RecordBatch, compute::concat_batches, datatypes::DataType};
use rand::{Rng, SeedableRng, rngs::StdRng};
use tamis_common::ipc;
use tempfile::TempDir;

use crate::harness::{Cluster, seeds, tamis};

const FORMATS: [&str; 6] = ["csv", "raw-csv", "json", "jsonl", "parquet", "arrow"];

#[track_caller]
fn run(cluster: &Cluster, arguments: &[&str]) -> Vec<u8> {
    let output =
        tamis().args(arguments).args(["--broker", &cluster.broker.address]).output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn load_arrow(cluster: &Cluster, table: &str, rows: &RecordBatch, folder: &Path) {
    let file = folder.join("rows.arrow");
    fs::write(&file, ipc::encode(rows).unwrap()).unwrap();
    run(cluster, &["load", table, file.to_str().unwrap(), "--replace"]);
}

/// Exports the table `original` and loads that into `copy`, which is there but empty if `is_typed`.
fn copy(cluster: &Cluster, rows: &RecordBatch, format: &str, is_typed: bool) {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("export");
    fs::write(&file, run(cluster, &["query", "SELECT * FROM original", "--format", format]))
        .unwrap();
    let mut load = vec!["load", "copy", file.to_str().unwrap()];
    if is_typed {
        load_arrow(cluster, "copy", &rows.slice(0, 0), folder.path());
    } else {
        load.push("--replace");
    }
    if format == "raw-csv" {
        load.push("--keep-apostrophes");
    }
    run(cluster, &load);
}

#[track_caller]
fn assert_holds(cluster: &Cluster, table: &str, expected: &RecordBatch, case: &str) {
    let sql = format!("SELECT * FROM {table} ORDER BY id");
    let batches = ipc::decode(run(cluster, &["query", &sql, "--format", "arrow"]).into()).unwrap();
    let found = concat_batches(batches[0].schema_ref(), &batches).unwrap();
    assert_eq!(found.schema().fields(), expected.schema().fields(), "{case}");
    assert_eq!(found.num_rows(), expected.num_rows(), "{case}");
    for (found, expected) in found.columns().iter().zip(expected.columns()) {
        for row in 0..found.len() {
            assert_eq!(&found.slice(row, 1), &expected.slice(row, 1), "{case}, row {row}");
        }
    }
}

#[tokio::test]
async fn each_type_survives_each_format() {
    let (cluster, folder) = (Cluster::start(1), TempDir::new().unwrap());
    let scalars = values::scalar_types();
    let lists = scalars.iter().map(|item| DataType::new_list(item.clone(), true));
    let types = Vec::from_iter(scalars.iter().cloned().chain(lists));
    for seed in seeds(2) {
        let mut random = StdRng::seed_from_u64(seed);
        let count = random.random_range(50..150);
        let rows = values::table(&mut random, &types, count);
        load_arrow(&cluster, "original", &rows, folder.path());
        assert_holds(&cluster, "original", &rows, &format!("seed {seed}"));
        for format in FORMATS {
            // Text carries no types, so the table that it is loaded into has them.
            copy(&cluster, &rows, format, !matches!(format, "parquet" | "arrow"));
            assert_holds(&cluster, "copy", &rows, &format!("seed {seed}, {format}"));
        }
    }
}

#[tokio::test]
async fn the_common_types_are_inferred_back_from_text() {
    let (cluster, folder) = (Cluster::start(1), TempDir::new().unwrap());
    for seed in seeds(2) {
        let rows = values::table(&mut StdRng::seed_from_u64(seed), &values::inferred_types(), 200);
        load_arrow(&cluster, "original", &rows, folder.path());
        for format in ["csv", "jsonl"] {
            copy(&cluster, &rows, format, false);
            assert_holds(&cluster, "copy", &rows, &format!("seed {seed}, {format}"));
        }
    }
}
