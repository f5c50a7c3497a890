//! Where a fragment's rows go. The first few megabytes are held back, so that a result of ordinary
//! size can still start again after a server is lost.

use std::sync::Arc;

use arrow::array::RecordBatch;
use parking_lot::Mutex;
use tamis_aggregate::batch_bytes;
use tamis_common::{Error, Result, program::Program};
use tokio::sync::mpsc;

const HELD_BYTES: usize = 8 << 20;

pub struct Output {
    program: Arc<Program>,
    sender: mpsc::Sender<RecordBatch>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    held: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

impl Output {
    pub fn new(program: Arc<Program>, sender: mpsc::Sender<RecordBatch>) -> Self {
        Self { program, sender, progress: Mutex::default() }
    }

    /// Takes rows that still carry their sort keys, and drops those past the limit.
    pub async fn push(&self, batch: RecordBatch) -> Result<()> {
        let is_flowing = {
            let mut progress = self.progress.lock();
            let limit = self.program.order.as_ref().map_or(usize::MAX, |order| order.limit);
            let rows = batch.num_rows().min(limit - progress.rows);
            progress.rows += rows;
            progress.bytes += rows + batch_bytes(&batch)?;
            if rows > 0 {
                progress.held.push(self.program.without_sort_keys(&batch.slice(0, rows))?);
            }
            progress.bytes > HELD_BYTES
        };
        if is_flowing { self.flush().await } else { Ok(()) }
    }

    pub async fn flush(&self) -> Result<()> {
        let held = std::mem::take(&mut self.progress.lock().held);
        for batch in held {
            self.sender.send(batch).await.map_err(|_| Error::Cancelled)?;
        }
        Ok(())
    }

    /// Forgets all rows so far, unless some have gone out.
    pub fn take_back(&self) -> bool {
        let mut progress = self.progress.lock();
        let is_possible = progress.bytes <= HELD_BYTES;
        if is_possible {
            *progress = Progress::default();
        }
        is_possible
    }
}
