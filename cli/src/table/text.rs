//! Tables and their history for a person to read.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use anyhow::Result;
use arrow::array::{ArrayRef, RecordBatch, StringArray};
use indicatif::{HumanBytes, HumanCount};
use tamis_proto::v1::{ColumnDescription, Commit, TableDescription, TableSettings};

use crate::{
    query::table::render,
    terminal::{count, escape_controls},
};

/// A heading, and how a row fills the cell under it.
type Cell<T> = (&'static str, fn(&T) -> String);

fn grid<T>(rows: &[T], cells: &[Cell<T>]) -> Result<String> {
    let columns = cells.iter().map(|(heading, fill)| {
        (heading, Arc::new(StringArray::from_iter_values(rows.iter().map(fill))) as ArrayRef)
    });
    render(&[RecordBatch::try_from_iter(columns)?])
}

pub fn tables(tables: &[TableDescription]) -> Result<String> {
    if tables.is_empty() {
        return Ok("no tables; `tamis load TABLE FILE` creates one".to_owned());
    }
    let cells: [Cell<TableDescription>; _] = [
        ("table", |table| table.name.clone()),
        ("version", |table| table.version.to_string()),
        ("columns", |table| table.columns.len().to_string()),
        ("rows", |table| HumanCount(table.rows).to_string()),
        ("segments", |table| HumanCount(table.segments).to_string()),
        ("files", |table| HumanCount(table.files).to_string()),
        ("size", |table| HumanBytes(table.bytes).to_string()),
    ];
    grid(tables, &cells)
}

pub fn history(commits: &[Commit]) -> Result<String> {
    let cells: [Cell<Commit>; _] = [
        ("version", |commit| commit.version.to_string()),
        ("time", |commit| commit.time.clone()),
        ("operation", |commit| match commit.restored_version {
            Some(version) => format!("{} of {version}", commit.operation),
            None => commit.operation.clone(),
        }),
        ("added", |commit| HumanCount(commit.rows_added).to_string()),
        ("removed", |commit| HumanCount(commit.rows_removed).to_string()),
        ("rows", |commit| HumanCount(commit.rows).to_string()),
        ("request id", |commit| commit.request_id.clone()),
    ];
    grid(commits, &cells)
}

pub fn table(table: &TableDescription, is_measured: bool) -> Result<String> {
    let mut lines = vec![format!(
        "{}: version {}, {} in {} and {}, {}",
        table.name,
        table.version,
        count(table.rows, "row"),
        count(table.segments, "segment"),
        count(table.files, "file"),
        HumanBytes(table.bytes)
    )];
    lines.extend(settings(table.settings.clone().unwrap_or_default()));
    let offsets = BTreeMap::from_iter(&table.source_offsets).into_iter();
    lines.extend(offsets.map(|(name, offset)| format!("source {name}: resumes at {offset}")));
    let cells: [Cell<ColumnDescription>; _] = [
        ("column", |column| column.name.clone()),
        ("type", |column| column.r#type.clone()),
        ("data", |column| HumanBytes(column.data_bytes).to_string()),
        ("hashes", |column| HumanBytes(column.hash_bytes).to_string()),
        ("filters", |column| HumanBytes(column.filter_bytes).to_string()),
        ("encodings (blocks)", encodings),
    ];
    let columns = grid(&table.columns, if is_measured { &cells } else { &cells[..2] })?;
    Ok(format!("{}\n{columns}", escape_controls(&lines.join("\n"))))
}

/// A line for each that is set.
fn settings(settings: TableSettings) -> impl Iterator<Item = String> {
    let named = [
        ("sort by", Some(settings.sort_by.join(", ")).filter(|names| !names.is_empty())),
        ("time column", settings.time_column),
        ("period", settings.period_seconds.map(length)),
        ("retention", settings.retention_seconds.map(length)),
        ("history period", settings.history_seconds.map(length)),
        ("segment rows", settings.segment_rows.map(|rows| rows.to_string())),
        ("file rows", settings.file_rows.map(|rows| rows.to_string())),
        ("fixed columns", settings.fixed_columns.map(|is_fixed| is_fixed.to_string())),
    ];
    named.into_iter().filter_map(|(name, value)| Some(format!("{name}: {}", value?)))
}

/// In the largest unit that gives a whole number, as the flags take it.
fn length(seconds: u64) -> String {
    let mut units = [(24 * 3600, "d"), (3600, "h"), (60, "m")].into_iter();
    let (size, unit) = units.find(|(size, _)| seconds.is_multiple_of(*size)).unwrap_or((1, "s"));
    format!("{}{unit}", seconds / size)
}

fn encodings(column: &ColumnDescription) -> String {
    let mut used = Vec::from_iter(&column.encodings);
    used.sort_by_key(|&(name, &blocks)| (Reverse(blocks), name));
    Vec::from_iter(used.iter().map(|(name, blocks)| format!("{name} ({blocks})"))).join(", ")
}
