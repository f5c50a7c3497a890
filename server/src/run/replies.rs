//! Sends a round's rows under flow control, and then its outcome.

use arrow::array::RecordBatch;
use bytes::Bytes;
use tamis_common::{Error, Result, ipc};
use tamis_proto::internal::{Nothing, Reply, reply::Outcome};
use tokio::sync::mpsc;
use tonic::Status;

/// Larger batches are cut, so that the broker never holds much of a stream.
const MESSAGE_BYTES: usize = 2 << 20;

pub struct Replies {
    sender: mpsc::Sender<Result<Reply, Status>>,
}

impl Replies {
    pub fn new(sender: mpsc::Sender<Result<Reply, Status>>) -> Self {
        Self { sender }
    }

    pub async fn send(&self, reply: Reply) -> Result<()> {
        self.sender.send(Ok(reply)).await.map_err(|_| Error::Cancelled)
    }

    pub async fn rows(&self, messages: impl IntoIterator<Item = Bytes>) -> Result<()> {
        for rows in messages {
            self.send(Reply { rows, ..Reply::default() }).await?;
        }
        Ok(())
    }

    /// Sends all messages but the last, which travels with the outcome.
    pub async fn finish(&self, mut messages: Vec<Bytes>) -> Result<Reply> {
        let rows = messages.pop().unwrap_or_default();
        self.rows(messages).await?;
        Ok(Reply { rows, ..ending(Outcome::Finished(Nothing {})) })
    }
}

pub fn ending(outcome: Outcome) -> Reply {
    Reply { outcome: Some(outcome), ..Reply::default() }
}

pub fn messages_of(batch: Option<RecordBatch>) -> Result<Vec<Bytes>> {
    let Some(batch) = batch.filter(|batch| batch.num_rows() > 0) else { return Ok(Vec::new()) };
    let rows = batch.num_rows();
    let rows_each = rows.div_ceil(batch.get_array_memory_size().div_ceil(MESSAGE_BYTES).max(1));
    (0..rows)
        .step_by(rows_each)
        .map(|first| ipc::encode(&batch.slice(first, rows_each.min(rows - first))))
        .collect()
}
