//! Draws a result as a table that is safe to show on a terminal.

use std::sync::Arc;

use anyhow::Result;
use arrow::{
    array::{Array, ArrayRef, RecordBatch, StringBuilder},
    util::{
        display::{ArrayFormatter, FormatOptions},
        pretty::pretty_format_batches_with_options,
    },
};

use crate::terminal::escape_controls;

const OPTIONS: FormatOptions = FormatOptions::new().with_null("NULL");

pub fn render(batches: &[RecordBatch]) -> Result<String> {
    let escaped = batches.iter().map(escape).collect::<Result<Vec<_>>>()?;
    Ok(pretty_format_batches_with_options(&escaped, &OPTIONS)?.to_string())
}

/// Escapes before the table is laid out, so that its columns still line up.
fn escape(batch: &RecordBatch) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        columns.push((escape_controls(field.name()), to_text(column, escape_controls)?, true));
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

/// Spells out each value that is not NULL, and passes it through `edit`.
pub fn to_text(column: &dyn Array, edit: impl Fn(&str) -> String) -> Result<ArrayRef> {
    let formatter = ArrayFormatter::try_new(column, &OPTIONS)?;
    let nulls = column.logical_nulls();
    let mut text = StringBuilder::new();
    for row in 0..column.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            text.append_null();
        } else {
            text.append_value(edit(&formatter.value(row).try_to_string()?));
        }
    }
    Ok(Arc::new(text.finish()))
}
