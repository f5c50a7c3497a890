//! Copies rows of some files into new ones.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream, FuturesOrdered},
};
use roaring::RoaringBitmap;
use tamis_aggregate::batch_bytes;
use tamis_common::{
    Allowance, Error, Result,
    catalog::{Snapshot, Staged},
};
use tamis_proto::v1::Diagnostics;

use crate::{
    load::{Destination, Loader, Pipeline, Rows},
    query::Query,
    sql::Selection,
};

/// A scan cannot start again by itself once it has sent rows, so a lost server restarts the copy.
const ATTEMPTS: usize = 3;
/// Hides the round trips to servers, which are most of the time that a tiny file takes.
const FILES_READ_AHEAD: usize = 8;
/// Only a file within both limits is read ahead, since its rows wait in memory.
const TINY_FILE_ROWS: u64 = 4096;
const TINY_DECODED_BYTES: usize = 1 << 20;
/// Picking a file out of a snapshot takes time for each of the others, so it is done in two steps.
const FILES_PER_PART: usize = 256;

#[derive(Clone)]
pub struct Copier<'a> {
    pub loader: &'a Loader,
    /// One for all scans, so that they agree on `now()`.
    pub query: Arc<Query>,
}

impl<'a> Copier<'a> {
    pub fn new(loader: &'a Loader, allowance: &Allowance) -> Self {
        Self { loader, query: Arc::new(Query::new(allowance.clone(), Diagnostics::default())) }
    }

    /// Takes the `rows` of every file of `source`, in order, to where `to` says.
    pub async fn copy(
        &self,
        source: &Snapshot,
        rows: Selection<'_>,
        to: impl Fn() -> Destination,
    ) -> Result<Staged> {
        for _ in 1..ATTEMPTS {
            match self.attempt(source, rows, to()).await {
                Err(Error::Unavailable(_)) => {}
                outcome => return outcome,
            }
        }
        self.attempt(source, rows, to()).await
    }

    pub async fn scan(
        &self,
        source: Arc<Snapshot>,
        rows: Selection<'_>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        // Nothing reads the reports of earlier scans, and there may be one for every file.
        self.query.scans.lock().clear();
        self.loader.engine.scan(self.query.clone(), source, rows).await
    }

    async fn attempt(
        &self,
        source: &Snapshot,
        rows: Selection<'_>,
        to: Destination,
    ) -> Result<Staged> {
        let mut pipeline = Pipeline::new(self.loader, &self.query.allowance, to);
        let files: Vec<u32> = source.live().iter().collect();
        // A file's stored size does not tell its decoded one, so each tiny file widens this by one.
        let mut window = 1;
        for files in files.chunks(FILES_PER_PART) {
            let part = source.only(&files.iter().collect());
            let (mut unread, mut reads) = (files.iter(), FuturesOrdered::new());
            loop {
                while reads.len() < window
                    && let Some(&file) = unread.next()
                {
                    reads.push_back(self.read(&part, file, rows));
                }
                let Some((mut batches, is_tiny)) = reads.try_next().await? else { break };
                window = if is_tiny { FILES_READ_AHEAD.min(window + 1) } else { 1 };
                while let Some(batch) = batches.try_next().await? {
                    pipeline.push(Rows::Batch(batch)).await?;
                }
            }
        }
        Ok(pipeline.finish().await?.1)
    }

    /// One file at a time, since servers that share a scan mix their rows. Says whether the file is
    /// tiny, and so has been read. The scan of another starts only when it is polled.
    async fn read(
        &self,
        part: &Snapshot,
        file: u32,
        rows: Selection<'_>,
    ) -> Result<(BoxStream<'static, Result<RecordBatch>>, bool)> {
        let source = Arc::new(part.only(&RoaringBitmap::from([file])));
        if source.rows() <= TINY_FILE_ROWS
            && source.bytes() <= TINY_DECODED_BYTES as u64
            && let Some(batches) = collect_if_tiny(self.scan(source.clone(), rows).await?).await?
        {
            return Ok((stream::iter(batches).map(Ok).boxed(), true));
        }
        Ok((self.scan(source, rows).await?, false))
    }
}

/// Gives a larger scan up, since one that is left waiting holds memory here and on its server.
async fn collect_if_tiny(
    mut scan: BoxStream<'static, Result<RecordBatch>>,
) -> Result<Option<Vec<RecordBatch>>> {
    let (mut batches, mut bytes) = (Vec::new(), 0);
    while let Some(batch) = scan.try_next().await? {
        bytes += batch_bytes(&batch)?;
        if bytes > TINY_DECODED_BYTES {
            return Ok(None);
        }
        batches.push(batch);
    }
    Ok(Some(batches))
}
