//! Reads Parquet, as runs of row groups that can be decoded side by side.

#[cfg(test)]
mod tests;

use std::{
    fs::File,
    mem,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use arrow::{
    array::RecordBatch,
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use indicatif::ProgressBar;
use parquet::{
    arrow::arrow_reader::{
        ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
    },
    file::metadata::{ParquetStatisticsPolicy::SkipAll, RowGroupMetaData},
};

use super::Part;

/// Small row groups are read together up to this size, so that their batches can be joined.
const PART_BYTES: i64 = 8 << 20;
/// Enough rows to pay for a batch's fixed costs.
const MAX_BATCH_ROWS: i64 = 8192;
/// Long rows make shorter batches, to keep memory bounded.
const MAX_BATCH_BYTES: i64 = 4 << 20;

#[derive(Clone)]
pub struct ParquetFile {
    path: PathBuf,
    footer: ArrowReaderMetadata,
}

impl ParquetFile {
    pub fn open(path: &Path) -> Result<Self> {
        // With many row groups, statistics are much of the footer, and a load needs none.
        let options = ArrowReaderOptions::new()
            .with_column_stats_policy(SkipAll)
            .with_encoding_stats_policy(SkipAll)
            .with_size_stats_policy(SkipAll);
        let written = ArrowReaderMetadata::load(&File::open(path)?, options.clone())?;
        let fields = written.schema().fields().iter();
        let fields =
            fields.map(|field| Field::clone(field).with_data_type(plain(field.data_type())));
        let options = options.with_schema(Arc::new(Schema::new(Vec::from_iter(fields))));
        let footer = ArrowReaderMetadata::try_new(written.metadata().clone(), options)?;
        Ok(Self { path: path.to_owned(), footer })
    }

    pub fn schema(&self) -> &SchemaRef {
        self.footer.schema()
    }

    /// Reading all parts advances `progress` by `size_bytes`.
    pub fn into_parts(self, size_bytes: u64, progress: &ProgressBar) -> Vec<Part> {
        let rows = self.footer.metadata().file_metadata().num_rows();
        let row_bytes = size_bytes as f64 / rows.max(1) as f64;
        let part = |row_groups| -> Part {
            let (file, progress) = (self.clone(), progress.clone());
            Box::new(move |emit| {
                file.read(row_groups, &mut |batch| {
                    progress.inc((batch.num_rows() as f64 * row_bytes) as u64);
                    emit(batch)
                })
            })
        };
        runs(self.footer.metadata().row_groups()).into_iter().map(part).collect()
    }

    fn read(
        &self,
        row_groups: Vec<usize>,
        emit: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let groups = row_groups.iter().map(|&index| self.footer.metadata().row_group(index));
        let Some(batch_rows) = groups.map(batch_rows).min() else {
            return emit(RecordBatch::new_empty(self.schema().clone()));
        };
        // Clones of a handle share their position, so each part opens its own.
        let file = File::open(&self.path)?;
        ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.footer.clone())
            .with_row_groups(row_groups)
            .with_batch_size(batch_rows)
            .build()?
            .try_for_each(|batch| emit(batch?))
    }
}

/// A slice of a view or dictionary array drags all of the array's strings into its message.
fn plain(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::Dictionary(_, values) => plain(values),
        other => other.clone(),
    }
}

/// Divides the row groups that have rows into runs. A file without rows has one empty run.
fn runs(row_groups: &[RowGroupMetaData]) -> Vec<Vec<usize>> {
    let (mut runs, mut run, mut run_bytes) = (Vec::new(), Vec::new(), 0);
    for (index, group) in row_groups.iter().enumerate().filter(|(_, group)| group.num_rows() > 0) {
        if run_bytes >= PART_BYTES {
            runs.push(mem::take(&mut run));
            run_bytes = 0;
        }
        run.push(index);
        run_bytes = group.total_byte_size().saturating_add(run_bytes);
    }
    runs.push(run);
    runs
}

fn batch_rows(group: &RowGroupMetaData) -> usize {
    let row_bytes = (group.total_byte_size() / group.num_rows()).max(1);
    (MAX_BATCH_BYTES / row_bytes).clamp(1, MAX_BATCH_ROWS) as usize
}
