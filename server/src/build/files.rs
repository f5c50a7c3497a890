//! Gathers encoded blocks into files, and writes those while the next ones are encoded.

use std::{collections::VecDeque, sync::Arc};

use tamis_common::{
    Allowance, Result,
    catalog::{Bounds, Catalog, Staged},
};
use tamis_proto::internal::BuildOptions;
use tamis_segment::{ColumnIndex, EncodedColumn, FileWriter};
use tokio::task::JoinHandle;

use super::spread_for;

/// A file system makes many small files durable in about the time it takes for one.
const WRITES_AT_ONCE: usize = 16;

pub struct Files {
    catalog: Arc<Catalog>,
    options: BuildOptions,
    max_file_bytes: usize,
    open: Option<OpenFile>,
    /// In order, each with its size. A task that is left behind deletes its file when it ends.
    writes: VecDeque<(JoinHandle<Result<Staged>>, usize)>,
    written: Staged,
}

struct OpenFile {
    writer: FileWriter,
    rows: usize,
    size_bytes: usize,
}

impl Files {
    pub fn new(
        catalog: Arc<Catalog>,
        options: &BuildOptions,
        max_file_bytes: usize,
    ) -> Result<Self> {
        let (written, options) = (catalog.stage(&options.table_id)?, options.clone());
        Ok(Self { catalog, options, max_file_bytes, open: None, writes: VecDeque::new(), written })
    }

    /// How many more rows the open file can take.
    pub fn room_rows(&self) -> usize {
        self.options.file_rows as usize - self.open.as_ref().map_or(0, |open| open.rows)
    }

    /// What is held in memory.
    pub fn size_bytes(&self) -> usize {
        let writing: usize = self.writes.iter().map(|(_, size_bytes)| size_bytes).sum();
        writing + self.open.as_ref().map_or(0, |open| open.size_bytes)
    }

    /// Adds a block of at most [`Self::room_rows`].
    pub async fn push(
        &mut self,
        rows: usize,
        columns: Vec<EncodedColumn>,
        allowance: &Allowance,
    ) -> Result<()> {
        let mut open = self.open.take().unwrap_or_else(|| {
            let writer = FileWriter::new(columns.len(), self.options.segment_rows as usize);
            OpenFile { writer, rows: 0, size_bytes: 0 }
        });
        let size_bytes = columns.iter().map(EncodedColumn::size_bytes).sum();
        open.rows += rows;
        open.size_bytes += size_bytes;
        let append = move || {
            open.writer.push_block(rows, columns);
            Ok(open)
        };
        let open = allowance.call(spread_for(size_bytes), append).await?;
        if open.rows < self.options.file_rows as usize && open.size_bytes < self.max_file_bytes {
            self.open = Some(open);
        } else {
            self.close(open, allowance).await?;
        }
        while !self.writes.is_empty()
            && (self.writes.len() >= WRITES_AT_ONCE || self.size_bytes() > self.max_file_bytes)
        {
            self.await_oldest().await?;
        }
        Ok(())
    }

    /// Returns once every file is durable.
    pub async fn finish(mut self, allowance: &Allowance) -> Result<Staged> {
        if let Some(open) = self.open.take() {
            self.close(open, allowance).await?;
        }
        while !self.writes.is_empty() {
            self.await_oldest().await?;
        }
        Ok(self.written)
    }

    async fn close(&mut self, open: OpenFile, allowance: &Allowance) -> Result<()> {
        let finish = move || {
            let (contents, footer) = open.writer.finish();
            let bounds = footer.columns.iter().map(bounds_of).collect();
            Ok((contents, footer.segment_count() as u64, bounds))
        };
        let (contents, segments, bounds) =
            allowance.call(spread_for(open.size_bytes), finish).await?;
        let (mut staged, size_bytes) =
            (self.catalog.stage(&self.options.table_id)?, contents.len());
        let write = async move {
            staged.write(contents, open.rows as u64, segments, bounds).await?;
            Ok(staged)
        };
        self.writes.push_back((tokio::spawn(write), size_bytes));
        Ok(())
    }

    async fn await_oldest(&mut self) -> Result<()> {
        if let Some((write, _)) = self.writes.pop_front() {
            self.written.append(write.await??);
        }
        Ok(())
    }
}

fn bounds_of(column: &ColumnIndex) -> Bounds {
    column.block_zones.union(0..column.block_zones.len()).into()
}
