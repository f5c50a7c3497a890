//! Turns the parts of a load into Arrow IPC messages of an even size, in order and in bounded
//! memory, reading ahead on other threads while earlier messages are sent.

#[cfg(test)]
mod tests;

use anyhow::Result;
use arrow::{array::RecordBatch, compute::concat_batches};
use bytes::Bytes;
use futures::Stream;
use tamis_common::ipc;

use crate::{
    read::{
        Part, Parts,
        producer::{Emit, Producer, in_parallel},
    },
    resources::cores,
};

/// Below this, the schema and the call that come with each message start to count.
const MIN_MESSAGE_BYTES: usize = 512 << 10;
/// A broker passes a message of up to this size on to a server as it is.
const MAX_MESSAGE_BYTES: usize = 2 << 20;
/// Leaves room for the schema, and for the null bits that encoding adds.
const MAX_BATCH_BYTES: usize = MAX_MESSAGE_BYTES / 8 * 7;
/// One connection carries no more than this many threads decode.
const MAX_PARTS_AHEAD: usize = 6;

pub fn encode(parts: Parts) -> impl Stream<Item = Result<Bytes>> {
    let messages: Producer<Producer<Bytes>> =
        Box::new(|emit| parts(&mut |part| emit(Box::new(|emit| encode_part(part, emit)))));
    // Half of the cores are left to the servers, which may be on this machine.
    in_parallel(messages, (cores() / 2).clamp(1, MAX_PARTS_AHEAD))
}

/// Joins a part's small batches and splits its large ones.
fn encode_part(part: Part, emit: Emit<Bytes>) -> Result<()> {
    let mut pending = Vec::new();
    let mut pending_bytes = 0;
    part(&mut |batch| {
        pending_bytes += size_bytes(&batch)?;
        pending.push(batch);
        if pending_bytes >= MIN_MESSAGE_BYTES {
            pending_bytes = 0;
            flush(&mut pending, emit)?;
        }
        Ok(())
    })?;
    flush(&mut pending, emit)
}

fn flush(pending: &mut Vec<RecordBatch>, emit: Emit<Bytes>) -> Result<()> {
    let Some(first) = pending.first() else { return Ok(()) };
    let joined = concat_batches(first.schema_ref(), pending.iter())?;
    pending.clear();
    split(&joined, emit)
}

fn split(batch: &RecordBatch, emit: Emit<Bytes>) -> Result<()> {
    let rows = batch.num_rows();
    if rows <= 1 || size_bytes(batch)? <= MAX_BATCH_BYTES {
        return emit(ipc::encode(batch)?);
    }
    // Powers of two divide a segment evenly.
    let half = rows.next_power_of_two() / 2;
    split(&batch.slice(0, half), emit)?;
    split(&batch.slice(half, rows - half), emit)
}

fn size_bytes(batch: &RecordBatch) -> Result<usize> {
    batch.columns().iter().map(|column| Ok(column.to_data().get_slice_memory_size()?)).sum()
}
