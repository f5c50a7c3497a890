//! The calls that the console makes. They are no stable API.

use std::sync::Arc;

use arrow::array::RecordBatch;
use axum::{
    Json,
    extract::{Request, State},
};
use serde::Serialize;
use serde_json::{Value, json};
use tamis_common::{Result, Spread, render::to_text};
use tamis_proto::v1::{Encoding, TableDescription};

use super::{Front, answer::stats_json, failure::Failure, request};
use crate::{
    api::{encode, running::Running},
    query::ScanReport,
    sql::type_name,
};

/// More than anybody scrolls through, and enough for a chart with a point for each pixel.
const MAX_ROWS: usize = 5000;
/// Rows are taken until they weigh this much, which bounds the broker's memory and the page's.
const MAX_WEIGHT: usize = 4 << 20;
/// How far past that the last rows may go, unless one row alone is heavier.
const PIECE_WEIGHT: usize = 256 << 10;

/// Values are text, so that JavaScript cannot round them.
type Row = Vec<Option<String>>;

#[derive(Serialize)]
pub struct Shown {
    columns: Vec<Value>,
    rows: Vec<Row>,
    /// `None` if the query was stopped at a cap, since servers report only when they finish.
    profile: Option<Value>,
}

pub async fn query(
    State(front): State<Arc<Front>>,
    request: Request,
) -> Result<Json<Shown>, Failure> {
    let call = request::read(&front, request).await?.call;
    let mut running = front.gateway.start(call).await?;
    let columns = (running.schema().fields().iter())
        .map(|field| json!({ "name": field.name(), "type": type_name(field.data_type()) }))
        .collect();
    let (batches, is_whole) = first_rows(&mut running).await?;
    let profile = is_whole.then(|| {
        let scans: Vec<_> = running.scans().iter().map(scan_json).collect();
        json!({ "stats": stats_json(&running.stats()), "scans": scans })
    });
    let rendering = running.allowance().call(Spread::Serial, move || as_text(&batches));
    let rows = running.supervisor.run(rendering).await?;
    Ok(Json(Shown { columns, rows, profile }))
}

/// The rows within the caps, and whether they are all.
async fn first_rows(running: &mut Running) -> Result<(Vec<RecordBatch>, bool)> {
    let (mut batches, mut rows_left, mut weight) = (Vec::new(), MAX_ROWS, 0);
    while let Some(batch) = running.next().await? {
        for (piece, piece_weight) in encode::cut(batch, Encoding::Rows, PIECE_WEIGHT) {
            let taken = if weight < MAX_WEIGHT { piece.num_rows().min(rows_left) } else { 0 };
            batches.push(piece.slice(0, taken));
            if taken < piece.num_rows() {
                return Ok((batches, false));
            }
            rows_left -= taken;
            weight += piece_weight;
        }
    }
    Ok((batches, true))
}

fn as_text(batches: &[RecordBatch]) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for batch in batches {
        let first = rows.len();
        rows.resize(first + batch.num_rows(), Row::new());
        for column in batch.columns() {
            for (row, text) in rows[first..].iter_mut().zip(&to_text(column)?) {
                row.push(text.map(str::to_owned));
            }
        }
    }
    Ok(rows)
}

fn scan_json(scan: &ScanReport) -> Value {
    let servers: Vec<_> = (scan.servers.iter())
        .map(|(address, stats)| json!({ "address": address, "stats": stats_json(stats) }))
        .collect();
    json!({ "table": scan.table, "rounds": scan.rounds, "servers": servers })
}

pub async fn tables(
    State(front): State<Arc<Front>>,
    request: Request,
) -> Result<Json<Vec<Value>>, Failure> {
    let (caller, _) = front.admit(request)?;
    Ok(Json(front.tables.list(&caller).await?.iter().map(table_json).collect()))
}

fn table_json(table: &TableDescription) -> Value {
    let columns: Vec<_> = (table.columns.iter())
        .map(|column| json!({ "name": column.name, "type": column.r#type }))
        .collect();
    json!({
        "name": table.name,
        "version": table.version,
        "rows": table.rows,
        "segments": table.segments,
        "bytes": table.bytes,
        "columns": columns,
    })
}
