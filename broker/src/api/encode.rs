//! Record batches as reply messages of a bounded size.
//!
//! A batch's *weight* is a cheap estimate, in bytes, of what it takes to encode.

mod rows;

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions},
    compute::{cast, concat_batches},
    datatypes::{DataType, SchemaRef},
};
use prost::Message;
use tamis_common::{Result, ipc};
use tamis_proto::v1::{Encoding, QueryResponse};

/// What a value costs as a message of its own, on top of its data.
const VALUE_WEIGHT: usize = 16;
/// A value takes at least 4 bytes on the wire, and at most 32 in memory if it has a fixed width.
pub const MOST_WEIGHT_PER_BYTE: usize = (VALUE_WEIGHT + 32) / 4;

/// Slices a batch into pieces of about `most_weight`, each with its weight. No piece is empty.
pub fn cut(
    batch: RecordBatch,
    encoding: Encoding,
    most_weight: usize,
) -> impl Iterator<Item = (RecordBatch, usize)> {
    let rows = batch.num_rows();
    let data: usize = batch.columns().iter().map(|column| weight_of(column)).sum();
    let values = if encoding == Encoding::Rows { batch.num_columns().max(1) } else { 0 };
    let row_weight = (data.div_ceil(rows.max(1)) + values * VALUE_WEIGHT).max(1);
    let step = (most_weight / row_weight).max(1);
    (0..rows).step_by(step).map(move |start| {
        let length = step.min(rows - start);
        let piece = if length == rows { batch.clone() } else { batch.slice(start, length) };
        (piece, length * row_weight)
    })
}

/// Counts only what the array's own rows refer to, however much more its buffers hold.
fn weight_of(array: &dyn Array) -> usize {
    let views = |lengths: &mut dyn Iterator<Item = u32>| {
        lengths.map(|length| size_of::<u128>() + length as usize).sum()
    };
    match array.data_type() {
        fixed if let Some(width) = fixed.primitive_width() => width * array.len(),
        DataType::Utf8View => views(&mut array.as_string_view().lengths()),
        DataType::BinaryView => views(&mut array.as_binary_view().lengths()),
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            let (start, end) = (list.value_offsets()[0], list.value_offsets()[list.len()]);
            let values = list.values().slice(start as usize, (end - start) as usize);
            list.len() * size_of::<i32>() + weight_of(&values)
        }
        _ => (array.to_data().get_slice_memory_size())
            .unwrap_or_else(|_| array.get_buffer_memory_size()),
    }
}

/// At least one message, even for no batches. Only a single row may pass `most_bytes`.
pub fn messages(
    schema: &SchemaRef,
    batches: Vec<RecordBatch>,
    encoding: Encoding,
    most_bytes: usize,
) -> Result<Vec<QueryResponse>> {
    let conformed = batches.into_iter().map(|batch| conform(schema, batch));
    let mut batches = conformed.collect::<Result<Vec<_>>>()?;
    let batch = match batches.len() {
        1 => batches.remove(0),
        _ => concat_batches(schema, &batches)?,
    };
    let mut messages = Vec::with_capacity(1);
    halve_to_fit(&batch, encoding, most_bytes, &mut messages)?;
    Ok(messages)
}

/// Gives a batch the names and types that the reply announces.
fn conform(schema: &SchemaRef, batch: RecordBatch) -> Result<RecordBatch> {
    if Arc::ptr_eq(schema, batch.schema_ref()) {
        return Ok(batch);
    }
    let columns = batch.columns().iter().zip(schema.fields());
    let columns = columns.map(|(column, field)| cast(column, field.data_type()));
    with_columns(schema, columns.collect::<Result<_, _>>()?, batch.num_rows())
}

fn with_columns(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

/// Weights are averages, so a few wide rows can make a piece far larger than it weighed.
fn halve_to_fit(
    batch: &RecordBatch,
    encoding: Encoding,
    most_bytes: usize,
    messages: &mut Vec<QueryResponse>,
) -> Result<()> {
    let (message, rows) = (encode(batch, encoding)?, batch.num_rows());
    let bytes = if rows > 1 && most_bytes < usize::MAX { message.encoded_len() } else { 0 };
    // A dictionary, or views inside a list, go whole into each half, so halving would not end.
    if bytes <= most_bytes || encode(&batch.slice(0, 0), encoding)?.encoded_len() > most_bytes / 2 {
        messages.push(message);
        return Ok(());
    }
    drop(message);
    halve_to_fit(&batch.slice(0, rows / 2), encoding, most_bytes, messages)?;
    halve_to_fit(&batch.slice(rows / 2, rows - rows / 2), encoding, most_bytes, messages)
}

fn encode(batch: &RecordBatch, encoding: Encoding) -> Result<QueryResponse> {
    let mut message = QueryResponse::default();
    match encoding {
        Encoding::Rows => message.rows = rows::of(batch)?,
        Encoding::Arrow => message.arrow_ipc = ipc::encode(&compact(batch)?)?,
    }
    Ok(message)
}

/// Arrow writes all the buffers behind a view array, whichever rows it holds.
fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    let compact = |column: &ArrayRef| -> ArrayRef {
        match column.data_type() {
            DataType::Utf8View => Arc::new(column.as_string_view().gc()),
            DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
            _ => column.clone(),
        }
    };
    with_columns(
        batch.schema_ref(),
        batch.columns().iter().map(compact).collect(),
        batch.num_rows(),
    )
}

#[cfg(test)]
mod tests;
