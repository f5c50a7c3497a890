//! Reads Parquet, as runs of row groups that can be decoded side by side.

mod int96;
#[cfg(test)]
mod tests;

use std::ops::Range;

use anyhow::{Context, Result};
use arrow::{array::RecordBatch, datatypes::SchemaRef};
use indicatif::ProgressBar;
use parquet::{
    arrow::{
        ProjectionMask,
        arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder},
    },
    file::metadata::{ParquetStatisticsPolicy::SkipAll, RowGroupMetaData},
};

use super::{Part, columns::FileColumns, producer::Emit, source::Source, typed};

/// Small row groups are read together up to this size, so that their batches can be joined.
const PART_BYTES: i64 = 8 << 20;
/// Long rows make shorter batches, to keep memory bounded.
const MAX_BATCH_BYTES: i64 = 4 << 20;

#[derive(Clone)]
pub struct ParquetFile {
    source: Source,
    footer: ArrowReaderMetadata,
}

#[derive(Default)]
struct Run {
    row_groups: Vec<usize>,
    rows_before: u64,
}

impl ParquetFile {
    pub fn open(source: &Source) -> Result<Self> {
        // With many row groups, statistics are much of the footer, and a load needs none.
        let options = ArrowReaderOptions::new()
            .with_column_stats_policy(SkipAll)
            .with_encoding_stats_policy(SkipAll)
            .with_size_stats_policy(SkipAll);
        let written = ArrowReaderMetadata::load(source, options.clone())?;
        let schema = typed::plain_schema(written.schema());
        let options = options.with_schema(int96::with_exact_units(source, &written, schema)?);
        let footer = ArrowReaderMetadata::try_new(written.metadata().clone(), options)?;
        Ok(Self { source: source.clone(), footer })
    }

    pub fn schema(&self) -> &SchemaRef {
        self.footer.schema()
    }

    pub fn parts(
        &self,
        columns: &FileColumns,
        progress: &ProgressBar,
        emit: Emit<Part>,
    ) -> Result<()> {
        let rows = self.footer.metadata().file_metadata().num_rows();
        let row_bytes = self.source.size_bytes as f64 / rows.max(1) as f64;
        runs(self.footer.metadata().row_groups()).into_iter().try_for_each(|run| {
            let (file, columns, progress) = (self.clone(), columns.clone(), progress.clone());
            emit(Box::new(move |emit| {
                file.read(run, &columns, &mut |batch| {
                    progress.inc((batch.num_rows() as f64 * row_bytes) as u64);
                    emit(batch)
                })
            }))
        })
    }

    fn read(&self, run: Run, columns: &FileColumns, emit: Emit<RecordBatch>) -> Result<()> {
        let groups = run.row_groups.iter().map(|&index| self.footer.metadata().row_group(index));
        let batch_rows = groups.clone().map(batch_rows).min().unwrap_or(1);
        let source = self.source.open_range(span(groups).context("a row group is damaged")?)?;
        let fields = self.schema().fields().iter().enumerate();
        let wanted = fields.filter(|(_, field)| columns.has(field.name())).map(|(index, _)| index);
        let batches =
            ParquetRecordBatchReaderBuilder::new_with_metadata(source, self.footer.clone())
                .with_projection(ProjectionMask::roots(self.footer.parquet_schema(), wanted))
                .with_row_groups(run.row_groups)
                .with_batch_size(batch_rows)
                .build()?;
        let mut rows_before = run.rows_before;
        for batch in batches {
            let batch = batch?;
            emit(typed::conform(&batch, rows_before, columns)?)?;
            rows_before += batch.num_rows() as u64;
        }
        Ok(())
    }
}

/// Divides the row groups that have rows into runs.
fn runs(row_groups: &[RowGroupMetaData]) -> Vec<Run> {
    let (mut runs, mut run_bytes, mut rows_before) = (Vec::<Run>::new(), 0, 0);
    for (index, group) in row_groups.iter().enumerate().filter(|(_, group)| group.num_rows() > 0) {
        match runs.last_mut() {
            Some(run) if run_bytes < PART_BYTES => run.row_groups.push(index),
            _ => {
                runs.push(Run { row_groups: vec![index], rows_before });
                run_bytes = 0;
            }
        }
        run_bytes = group.total_byte_size().saturating_add(run_bytes);
        rows_before = rows_before.saturating_add_signed(group.num_rows());
    }
    runs
}

/// Where in the file the row groups lie.
fn span<'a>(groups: impl Iterator<Item = &'a RowGroupMetaData>) -> Option<Range<u64>> {
    let (mut first, mut last) = (u64::MAX, 0);
    for chunk in groups.flat_map(RowGroupMetaData::columns) {
        let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
        let (start, length) =
            (u64::try_from(start).ok()?, u64::try_from(chunk.compressed_size()).ok()?);
        (first, last) = (first.min(start), last.max(start + length));
    }
    Some(first..last)
}

fn batch_rows(group: &RowGroupMetaData) -> usize {
    let row_bytes = (group.total_byte_size() / group.num_rows()).max(1);
    // Powers of two divide a segment evenly.
    1 << ((MAX_BATCH_BYTES / row_bytes) as usize).clamp(1, typed::MAX_BATCH_ROWS).ilog2()
}
