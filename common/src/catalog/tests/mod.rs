mod damage;
mod faults;
mod faulty_store;
mod versions;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use arrow::datatypes::{DataType, Field, Schema};
use tamis_vector::{Predicate, Scalar, Test};
use tempfile::TempDir;

use super::{Catalog, Landed, Snapshot, Staged, Version};
use crate::Result;

const TABLE: &str = "t";

struct Fixture(TempDir);

impl Fixture {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// What another process would see.
    async fn open(&self) -> Arc<Catalog> {
        Catalog::open(self.0.path().to_str().unwrap()).await.unwrap()
    }

    async fn latest(&self) -> Result<Arc<Snapshot>> {
        self.open().await.table(TABLE, Version::Latest).await
    }

    fn path(&self, relative: impl AsRef<str>) -> std::path::PathBuf {
        self.0.path().join(relative.as_ref())
    }

    fn data_files(&self) -> BTreeSet<String> {
        let tables = std::fs::read_dir(self.path("data")).into_iter().flatten();
        let files = tables.flat_map(|table| std::fs::read_dir(table.unwrap().path()).unwrap());
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect()
    }
}

fn schema() -> Schema {
    Schema::new(vec![Field::new("n", DataType::Int64, true), Field::new("s", DataType::Utf8, true)])
}

/// One file for each value. It holds that value alone, in as many rows.
async fn stage(catalog: &Catalog, values: &[i64]) -> Result<Staged> {
    let mut staged = catalog.stage(&catalog.begin_load(TABLE, None).await?.table_id)?;
    for &value in values {
        let text = [b'"', b'\n', 0xff, value as u8];
        let bounds = [Scalar::Word(value), Scalar::Text(&text)];
        let bounds = bounds.map(|only| (Some((only, only)), false).into());
        staged.write(value.to_string().into(), value as u64, 1, bounds.into()).await?;
    }
    Ok(staged)
}

async fn load(catalog: &Catalog, request_id: Option<&str>, values: &[i64]) -> Result<Landed> {
    catalog.commit(TABLE, &schema(), request_id, stage(catalog, values).await?).await
}

/// The value of each file, read from the file itself.
fn contents(catalog: &Catalog, snapshot: &Snapshot) -> Vec<i64> {
    let read = |number| std::fs::read_to_string(catalog.path_of(snapshot, snapshot.file(number)));
    (0..snapshot.file_count()).map(|number| read(number).unwrap().parse().unwrap()).collect()
}

fn files_between(snapshot: &Snapshot, low: i64, high: i64) -> Vec<u32> {
    snapshot
        .prune(&Predicate::Column { column: 0, test: Test::Words { low, high } })
        .iter()
        .collect()
}

async fn eventually(what: &str, holds: impl Fn() -> bool) {
    for _ in 0..2000 {
        if holds() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never came true that {what}");
}
