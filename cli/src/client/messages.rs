//! Turns the parts of a load into Arrow IPC messages of an even size, in order and in bounded
//! memory, reading ahead on other threads while earlier messages are sent.

#[cfg(test)]
mod tests;

use std::future;

use anyhow::{Context, Result};
use arrow::{array::RecordBatch, compute::concat_batches};
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use tamis_common::ipc;
use tokio::{sync::mpsc, task};
use tokio_stream::wrappers::ReceiverStream;

use crate::{read::Part, resources::cores};

/// Below this, the schema and the call that come with each message start to count.
const MIN_MESSAGE_BYTES: usize = 1 << 20;
/// Above this, reading, sending and building segments overlap less and hold more memory.
const MAX_MESSAGE_BYTES: usize = 8 << 20;
/// Enough for a reader to finish a typical part before that part's turn comes.
const QUEUED_MESSAGES_PER_PART: usize = 16;
/// One connection carries no more than this many threads decode.
const MAX_READERS: usize = 4;

pub fn encode(parts: Vec<Part>) -> impl Stream<Item = Result<Bytes>> {
    // Half of the cores are left to the servers, which may be on this machine.
    let readers = (cores() / 2).clamp(1, MAX_READERS);
    stream::iter(parts).map(|part| future::ready(start_reading(part))).buffered(readers).flatten()
}

fn start_reading(part: Part) -> impl Stream<Item = Result<Bytes>> {
    let (sender, receiver) = mpsc::channel(QUEUED_MESSAGES_PER_PART);
    let reader = task::spawn_blocking(move || {
        let mut send = |batch| Ok(sender.blocking_send(ipc::encode(&batch)?)?);
        resize(part, &mut send)
    });
    // A closed queue alone would make a reader that failed look like one that finished.
    let failure = stream::once(reader).filter_map(async |outcome| {
        outcome.context("reading failed").and_then(|read| read).err().map(Err)
    });
    ReceiverStream::new(receiver).map(Ok).chain(failure)
}

/// Joins a part's small batches and splits its large ones.
fn resize(part: Part, emit: &mut impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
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

fn flush(
    pending: &mut Vec<RecordBatch>,
    emit: &mut impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let Some(first) = pending.first() else { return Ok(()) };
    let joined = concat_batches(first.schema_ref(), pending.iter())?;
    pending.clear();
    split(joined, emit)
}

fn split(batch: RecordBatch, emit: &mut impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
    let rows = batch.num_rows();
    if rows <= 1 || size_bytes(&batch)? <= MAX_MESSAGE_BYTES {
        return emit(batch);
    }
    split(batch.slice(0, rows / 2), emit)?;
    split(batch.slice(rows / 2, rows - rows / 2), emit)
}

fn size_bytes(batch: &RecordBatch) -> Result<usize> {
    batch.columns().iter().map(|column| Ok(column.to_data().get_slice_memory_size()?)).sum()
}
