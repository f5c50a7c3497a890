//! DataFusion over rows in memory: the source of test data, and of the right answers.

use std::collections::HashMap;

use arrow::{array::RecordBatch, compute::concat_batches};
use datafusion::{
    common::float_semantics::normalize_floats,
    prelude::{DataFrame, SessionConfig, SessionContext},
};

use super::answer::{Answer, Cell, line};

/// One partition keeps rows in the order written. Without a zone, TIMESTAMPTZ would have none.
pub fn session() -> SessionContext {
    let config = SessionConfig::new().with_target_partitions(1);
    SessionContext::new_with_config(config.set_str("datafusion.execution.time_zone", "+00:00"))
}

pub async fn only_batch(frame: DataFrame) -> RecordBatch {
    let planned = frame.schema().inner().clone();
    let batches = frame.collect().await.unwrap();
    concat_batches(&batches.first().map_or(planned, RecordBatch::schema), &batches).unwrap()
}

pub async fn evaluate(select: &str) -> RecordBatch {
    only_batch(session().sql(select).await.unwrap()).await
}

/// A query whose order and limit are known, so that ties can be allowed for.
#[derive(Clone, Debug, Default)]
pub struct Ranked {
    /// Everything before ORDER BY.
    pub body: String,
    /// Output columns, from 0, each with its direction.
    pub order: Vec<(usize, &'static str)>,
    pub limit: Option<usize>,
    pub offset: usize,
}

impl Ranked {
    pub fn sql(&self) -> String {
        let limit = self.limit.map(|limit| format!(" LIMIT {limit}")).unwrap_or_default();
        let offset =
            if self.offset > 0 { format!(" OFFSET {}", self.offset) } else { String::new() };
        format!("{}{limit}{offset}", self.unlimited_sql())
    }

    fn unlimited_sql(&self) -> String {
        let key = |(column, direction): &(usize, &str)| format!("{} {direction}", column + 1);
        let keys: Vec<_> = self.order.iter().map(key).collect();
        let order_by = if keys.is_empty() { "" } else { " ORDER BY " };
        format!("{}{order_by}{}", self.body, keys.join(", "))
    }
}

pub struct Oracle(SessionContext);

impl Oracle {
    pub fn new(table: &str, rows: &RecordBatch) -> Self {
        // DataFusion sorts -0.0 before 0.0, where SQL has them tie.
        let columns = rows.columns().iter().map(normalize_floats).collect();
        let session = session();
        session
            .register_batch(table, RecordBatch::try_new(rows.schema(), columns).unwrap())
            .unwrap();
        Self(session)
    }

    pub async fn expect(&self, query: &Ranked) -> Expected {
        let sql = query.unlimited_sql();
        let frame = self.0.sql(&sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
        let all = Answer::new(&only_batch(frame).await);
        let mut by_exact_cells = HashMap::<_, Vec<_>>::new();
        for (position, row) in all.rows.iter().enumerate() {
            by_exact_cells.entry(exact_cells(row)).or_default().push(position);
        }
        Expected { query: query.clone(), all, by_exact_cells }
    }
}

/// Every row that a query has before its LIMIT and OFFSET, in one valid order.
pub struct Expected {
    query: Ranked,
    all: Answer,
    by_exact_cells: HashMap<String, Vec<usize>>,
}

impl Expected {
    /// An answer is right if it has the right number of rows, the right sort keys in each place,
    /// and only true rows, none of them more often than it occurs.
    pub fn check(&self, got: &Answer) -> Result<(), String> {
        if got.kinds != self.all.kinds {
            return Err(format!("expected column kinds {}, got {}", self.all.kinds, got.kinds));
        }
        let limit = self.query.limit.unwrap_or(usize::MAX);
        let window: Vec<_> = self.all.rows.iter().skip(self.query.offset).take(limit).collect();
        if got.rows.len() != window.len() {
            return Err(format!("expected {} rows, got {}", window.len(), got.rows.len()));
        }
        let mut used = vec![false; self.all.rows.len()];
        for (place, (row, model)) in got.rows.iter().zip(window).enumerate() {
            let mismatch = |fault| {
                format!(
                    "row {place} {fault}: got [{}], the oracle has [{}]",
                    line(row),
                    line(model)
                )
            };
            if !self.query.order.iter().all(|&(column, _)| row[column].matches(&model[column])) {
                return Err(mismatch("has the wrong sort keys"));
            }
            let candidates = self.by_exact_cells.get(&exact_cells(row)).into_iter().flatten();
            let twin = candidates.copied().find(|&position| {
                !used[position]
                    && row.iter().zip(&self.all.rows[position]).all(|(a, b)| a.matches(b))
            });
            used[twin.ok_or_else(|| mismatch("is wrong or repeated"))?] = true;
        }
        Ok(())
    }
}

/// A hashable stand-in for a row. Floats are left out, since they only match approximately.
fn exact_cells(row: &[Cell]) -> String {
    let exact = row.iter().map(|cell| match cell {
        Cell::Exact(text) => text.as_str(),
        Cell::Null | Cell::Float(_) => "",
    });
    exact.collect::<Vec<_>>().join("\t")
}

#[tokio::test]
async fn the_check_allows_ties_and_nothing_else() {
    let rows = evaluate("SELECT * FROM (VALUES ('a', 3), ('b', 2), ('c', 2), ('d', 1)) v(k, n)");
    let body = "SELECT k, n FROM t".to_owned();
    let query = Ranked { body, order: vec![(1, "DESC")], limit: Some(2), offset: 1 };
    let expected = Oracle::new("t", &rows.await).expect(&query).await;
    for (values, right) in [
        ("('b', 2), ('c', 2)", true),
        ("('c', 2), ('b', 2)", true),
        ("('b', 2)", false),
        ("('b', 2), ('b', 2)", false),
        ("('b', 2), ('d', 2)", false),
        ("('b', 2), ('d', 1)", false),
        ("('b', 2.0), ('c', 2.0)", false),
    ] {
        let got = Answer::new(&evaluate(&format!("VALUES {values}")).await);
        assert_eq!(expected.check(&got).is_ok(), right, "{values}");
    }
}
