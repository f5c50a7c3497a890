//! Record batches as reply messages of a bounded size.
//!
//! A batch's *weight* is a cheap estimate, in bytes, of what it takes to encode.

mod responses;
mod rows;

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions},
    compute::{cast, concat_batches},
    datatypes::{DataType, SchemaRef},
};
use prost::Message;
use tamis_common::Result;

pub use self::rows::values;
use super::running::Running;

/// What a value costs as a message of its own, on top of its data.
const VALUE_WEIGHT: usize = 16;
/// A value takes at least 4 bytes on the wire, and at most 32 in memory if it has a fixed width.
pub const MOST_WEIGHT_PER_BYTE: usize = (VALUE_WEIGHT + 32) / 4;

/// How a front end writes rows as messages.
pub trait Wire: Copy + Send + Sync + 'static {
    type Message: Message + 'static;

    /// The columns as they are sent.
    fn schema(self, planned: &SchemaRef) -> SchemaRef {
        planned.clone()
    }

    /// What each value weighs on top of its data.
    fn value_weight(self) -> usize {
        0
    }

    fn encode(self, batch: &RecordBatch) -> Result<Self::Message>;

    /// Adds what comes before the rows to the first messages, of which there is at least one.
    fn begin(self, running: &mut Running, messages: &mut Vec<Self::Message>);

    /// Adds what comes after the rows to the last messages, of which there may be none.
    fn end(self, _: &Running, _: &mut Vec<Self::Message>) {}
}

/// Slices a batch into pieces of about `most_weight`, each with its weight. No piece is empty.
pub fn cut<W: Wire>(
    batch: RecordBatch,
    wire: W,
    most_weight: usize,
) -> impl Iterator<Item = (RecordBatch, usize)> {
    let rows = batch.num_rows();
    let data: usize = batch.columns().iter().map(|column| weight_of(column)).sum();
    let values = batch.num_columns().max(1);
    let row_weight = (data.div_ceil(rows.max(1)) + values * wire.value_weight()).max(1);
    let step = (most_weight / row_weight).max(1);
    (0..rows).step_by(step).map(move |start| {
        let length = step.min(rows - start);
        let piece = if length == rows { batch.clone() } else { batch.slice(start, length) };
        (piece, length * row_weight)
    })
}

/// About the least that an array takes as `Value`s. A list of NULLs has no data, yet each takes room.
pub fn weight_as_values(array: &dyn Array) -> usize {
    let items: usize = array.to_data().child_data().iter().map(|items| items.len()).sum();
    weight_of(array).max(items)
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
pub fn messages<W: Wire>(
    schema: &SchemaRef,
    batches: Vec<RecordBatch>,
    wire: W,
    most_bytes: usize,
) -> Result<Vec<W::Message>> {
    let conformed = batches.into_iter().map(|batch| conform(schema, batch));
    let mut batches = conformed.collect::<Result<Vec<_>>>()?;
    let batch = match batches.len() {
        1 => batches.remove(0),
        _ => concat_batches(schema, &batches)?,
    };
    let mut messages = Vec::with_capacity(1);
    halve_to_fit(&batch, wire, most_bytes, &mut messages)?;
    Ok(messages)
}

/// Gives a batch the names and types that the reply announces.
pub fn conform(schema: &SchemaRef, batch: RecordBatch) -> Result<RecordBatch> {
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
fn halve_to_fit<W: Wire>(
    batch: &RecordBatch,
    wire: W,
    most_bytes: usize,
    messages: &mut Vec<W::Message>,
) -> Result<()> {
    let (message, rows) = (wire.encode(batch)?, batch.num_rows());
    let bytes = if rows > 1 && most_bytes < usize::MAX { message.encoded_len() } else { 0 };
    // A dictionary, or views inside a list, go whole into each half, so halving would not end.
    if bytes <= most_bytes || wire.encode(&batch.slice(0, 0))?.encoded_len() > most_bytes / 2 {
        messages.push(message);
        return Ok(());
    }
    drop(message);
    halve_to_fit(&batch.slice(0, rows / 2), wire, most_bytes, messages)?;
    halve_to_fit(&batch.slice(rows / 2, rows - rows / 2), wire, most_bytes, messages)
}

#[cfg(test)]
mod tests;
