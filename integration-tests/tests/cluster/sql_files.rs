//! Runs the files in `sql/` on one server and on three, each query under every hostile setting.
//!
//! A `statement ok` is a CREATE TABLE or an INSERT. DataFusion evaluates it, and its rows become one
//! load, hence one segment in a file of its own. Every other record goes to the broker.

use std::{fs, future::ready, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use datafusion::{
    datasource::MemTable,
    logical_expr::{DdlStatement, LogicalPlan},
    prelude::{DataFrame, SessionContext},
};
use sqllogictest::{
    AsyncDB, ColumnType, DBOutput, Record, Runner, StatementExpect, strict_column_validator,
};
use tamis_proto::v1::Diagnostics;

use crate::harness::{
    Client, Cluster, FORCED_COLLISIONS, LARGE, LARGE_UNBOUNDED, Layout, PLAIN, UNPRUNED,
    only_batch, session,
};

/// Each is also a label for `skipif` and `onlyif`.
const SETTINGS: [(&str, Diagnostics); 5] = [
    ("plain", PLAIN),
    ("unpruned", UNPRUNED),
    ("large", LARGE),
    ("unbounded", LARGE_UNBOUNDED),
    ("collisions", FORCED_COLLISIONS),
];

macro_rules! sql_files {
    ($($name:ident),* $(,)?) => {
        const FILES: &[&str] = &[$(stringify!($name)),*];
        $(
            #[tokio::test]
            async fn $name() {
                run_file(stringify!($name)).await;
            }
        )*
    };
}

sql_files!(
    aggregates,
    catalog,
    empty,
    errors,
    floats,
    grouping,
    joins,
    lists,
    many_groups,
    names,
    ordered_aggregates,
    ordering,
    overflow,
    patterns,
    plan_cache,
    pruning,
    read_only,
    subqueries,
    types,
    windows,
);

#[test]
fn every_file_is_run() {
    let entries = fs::read_dir(directory()).unwrap();
    let mut found: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    found.sort();
    assert_eq!(found, FILES.iter().map(|name| format!("{name}.slt")).collect::<Vec<_>>());
}

fn directory() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("sql")
}

async fn run_file(name: &str) {
    let records = sqllogictest::parse_file(directory().join(format!("{name}.slt"))).unwrap();
    let clusters = [Cluster::start(1), Cluster::start(3)];
    let mut runners = Vec::new();
    for cluster in &clusters {
        for (label, diagnostics) in SETTINGS {
            let broker = Broker { client: Client::clone(cluster), diagnostics };
            let mut runner = Runner::new(move || ready(Ok(broker.clone())));
            runner.add_label(label);
            runner.with_column_validator(strict_column_validator);
            runners.push((format!("{label} on {}", cluster.servers.len()), runner));
        }
    }

    let schemas = session();
    let mut failures = Vec::new();
    for record in records {
        if let Record::Statement { sql, expected: StatementExpect::Ok, .. } = &record {
            load(&schemas, sql, &clusters).await;
            continue;
        }
        let (mut settings, mut errors) = (Vec::new(), Vec::new());
        for (setting, runner) in &mut runners {
            if let Err(error) = runner.run_async(record.clone()).await {
                settings.push(setting.as_str());
                errors.push(error);
            }
        }
        if let Some(first) = errors.first() {
            failures.push(format!("{first}under: {}", settings.join(", ")));
        }
    }
    assert!(failures.is_empty(), "{} records failed:\n\n{}", failures.len(), failures.join("\n\n"));
}

/// `schemas` holds an empty twin of each table, which gives an INSERT its column types.
async fn load(schemas: &SessionContext, sql: &str, clusters: &[Cluster]) {
    let plan = schemas.state().create_logical_plan(sql).await;
    let (table, input) = match plan.unwrap_or_else(|error| panic!("{sql}: {error}")) {
        LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create)) => {
            let twin = MemTable::try_new(create.input.schema().inner().clone(), vec![vec![]]);
            schemas.register_table(create.name.clone(), Arc::new(twin.unwrap())).unwrap();
            (create.name, create.input)
        }
        LogicalPlan::Dml(insert) => (insert.table_name, insert.input),
        _ => panic!("`statement ok` takes CREATE TABLE or INSERT, not: {sql}"),
    };
    let rows = only_batch(DataFrame::new(schemas.state(), Arc::unwrap_or_clone(input))).await;
    for cluster in clusters {
        cluster.load(table.table(), Layout::default(), &rows).await;
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Kind(char);

impl ColumnType for Kind {
    fn from_char(letter: char) -> Option<Self> {
        Some(Self(letter))
    }

    fn to_char(&self) -> char {
        self.0
    }
}

#[derive(Clone)]
struct Broker {
    client: Client,
    diagnostics: Diagnostics,
}

#[async_trait]
impl AsyncDB for Broker {
    type Error = std::io::Error;
    type ColumnType = Kind;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<Kind>, Self::Error> {
        let answer = self.client.run_with(sql, self.diagnostics).await.map_err(|status| {
            Self::Error::other(format!("{:?}: {}", status.code(), status.message()))
        })?;
        let rows = answer.rows.iter().map(|row| row.iter().map(ToString::to_string).collect());
        Ok(DBOutput::Rows { types: answer.kinds.chars().map(Kind).collect(), rows: rows.collect() })
    }

    async fn shutdown(&mut self) {}
}
