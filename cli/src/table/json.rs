//! Tables and their history for a program to read. Names are those of the gRPC fields.

use serde_json::{Value, json};
use tamis_proto::v1::{ColumnDescription, Commit, TableDescription};

pub fn tables(tables: &[TableDescription]) -> String {
    format!("{:#}", Value::from_iter(tables.iter().map(|table| description(table, false))))
}

pub fn table(table: &TableDescription, is_measured: bool) -> String {
    format!("{:#}", description(table, is_measured))
}

pub fn history(commits: &[Commit]) -> String {
    let commits = commits.iter().map(|commit| {
        json!({
            "version": commit.version,
            "time": commit.time,
            "operation": commit.operation,
            "rows_added": commit.rows_added,
            "rows_removed": commit.rows_removed,
            "rows": commit.rows,
            "request_id": Some(&commit.request_id).filter(|id| !id.is_empty()),
            "restored_version": commit.restored_version,
        })
    });
    format!("{:#}", Value::from_iter(commits))
}

fn description(table: &TableDescription, is_measured: bool) -> Value {
    let settings = table.settings.clone().unwrap_or_default();
    json!({
        "name": table.name,
        "version": table.version,
        "rows": table.rows,
        "segments": table.segments,
        "files": table.files,
        "bytes": table.bytes,
        "columns": Value::from_iter(table.columns.iter().map(|it| column(it, is_measured))),
        "settings": {
            "sort_by": settings.sort_by,
            "time_column": settings.time_column,
            "period_seconds": settings.period_seconds,
            "segment_rows": settings.segment_rows,
            "file_rows": settings.file_rows,
            "retention_seconds": settings.retention_seconds,
            "history_seconds": settings.history_seconds,
            "fixed_columns": settings.fixed_columns,
        },
        "source_offsets": table.source_offsets,
    })
}

fn column(column: &ColumnDescription, is_measured: bool) -> Value {
    let mut value = json!({ "name": column.name, "type": column.r#type });
    if is_measured {
        value["data_bytes"] = column.data_bytes.into();
        value["hash_bytes"] = column.hash_bytes.into();
        value["filter_bytes"] = column.filter_bytes.into();
        value["encodings"] = json!(column.encodings);
    }
    value
}
