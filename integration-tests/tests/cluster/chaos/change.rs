//! The change of one round. Each can be sent again, whether or not it has landed.

use std::ops::Range;

use arrow::{array::RecordBatch, compute::concat_batches};
use rand::{Rng, rngs::StdRng};
use tamis_proto::v1::LoadOptions;
use tonic::Status;

use crate::{
    harness::{Client, Layout, evaluate, only_batch, session},
    rewriting::{Writer, at_hour, replacing},
};

const HOURS: Range<u64> = 0..72;

#[derive(Clone)]
pub struct Change {
    /// The rows for which this is TRUE go.
    condition: String,
    /// `None` for a delete.
    load: Option<(LoadOptions, RecordBatch)>,
}

/// Loads the table's first rows, and returns them.
pub async fn create(client: &Client, rng: &mut StdRng) -> RecordBatch {
    let rows = random_rows(HOURS, rng).await;
    let options = LoadOptions { time_column: "at".into(), ..Layout::new(5, 10).options("t") };
    client.try_load(options, &rows).await.unwrap();
    rows
}

impl Change {
    /// Appends twice, replaces a range, appends, deletes, and so on.
    pub async fn random(round: usize, rng: &mut StdRng) -> Self {
        let request_id = format!("round {round}");
        let mut options = LoadOptions { request_id, ..Layout::new(20, 40).options("t") };
        let (condition, hours) = match round % 5 {
            2 => {
                let from = rng.random_range(0..HOURS.end - 12);
                options.replace = replacing(from, from + 12);
                (format!("to_unixtime(at) / 3600 BETWEEN {from} AND {from} + 11"), from..from + 12)
            }
            4 => {
                return Self {
                    condition: format!("k % 7 = {}", rng.random_range(0..7)),
                    load: None,
                };
            }
            _ => ("FALSE".to_owned(), HOURS),
        };
        Self { condition, load: Some((options, random_rows(hours, rng).await)) }
    }

    pub async fn applied_to(&self, rows: &RecordBatch) -> RecordBatch {
        let session = session();
        session.register_batch("t", rows.clone()).unwrap();
        let others = format!("SELECT * FROM t WHERE NOT ({})", self.condition);
        let kept = only_batch(session.sql(&others).await.unwrap()).await;
        let added = self.load.iter().map(|(_, added)| added);
        concat_batches(&rows.schema(), added.chain([&kept])).unwrap()
    }

    pub async fn send(&self, client: &Client) -> Result<(), Status> {
        match &self.load {
            Some((options, rows)) => client.try_load(options.clone(), rows).await.map(drop),
            None => Writer::new(client).delete(&self.condition).await.map(drop),
        }
    }
}

async fn random_rows(hours: Range<u64>, rng: &mut StdRng) -> RecordBatch {
    let (salt, rows) = (rng.random_range(1..10_000), rng.random_range(1..200));
    let (k, v) =
        (format!("(value * value + {salt}) % 211"), format!("value * {salt} % 2003 - 1000"));
    let at = at_hour(&format!("{} + value * {salt} % {}", hours.start, hours.end - hours.start));
    evaluate(&format!("SELECT {k} AS k, {v} AS v, {at} FROM range({rows})")).await
}
