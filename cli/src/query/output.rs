//! Writes a result as its batches arrive.

#[cfg(test)]
mod tests;

use std::io::Write;

use anyhow::{Context, Result};
use arrow::{
    array::RecordBatch, csv, datatypes::SchemaRef, ipc::writer::StreamWriter, json::ArrayWriter,
};
use clap::ValueEnum;
use parquet::{arrow::ArrowWriter, basic::Compression, file::properties::WriterProperties};

use super::{json, table};

/// The Parquet writer holds a whole row group, so this bounds its memory.
const ROW_GROUP_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// Aligned text, printed once the whole result is in
    Table,
    /// With a header line; NULL is an empty field
    Csv,
    /// An array with an object for each row
    Json,
    /// A Parquet file
    Parquet,
    /// An Arrow IPC stream
    Arrow,
}

impl Format {
    pub fn is_binary(self) -> bool {
        matches!(self, Self::Parquet | Self::Arrow)
    }
}

pub struct Output<W: Write + Send> {
    format: Format,
    /// Goes to the writer when the first batch brings the schema.
    destination: Option<W>,
    writer: Option<Writer<W>>,
}

enum Writer<W: Write + Send> {
    Table(W, Vec<RecordBatch>),
    Csv(Box<csv::Writer<W>>),
    Json(Box<ArrayWriter<W>>),
    Parquet(Box<ArrowWriter<W>>),
    Arrow(Box<StreamWriter<W>>),
}

impl<W: Write + Send> Output<W> {
    pub fn new(format: Format, destination: W) -> Self {
        Self { format, destination: Some(destination), writer: None }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if let Some(destination) = self.destination.take() {
            self.writer = Some(Writer::new(self.format, destination, batch.schema())?);
        }
        self.writer.iter_mut().try_for_each(|writer| writer.write(batch))
    }

    pub fn finish(self) -> Result<()> {
        self.writer.context("the broker's reply has no columns")?.finish()
    }
}

impl<W: Write + Send> Writer<W> {
    fn new(format: Format, destination: W, schema: SchemaRef) -> Result<Self> {
        Ok(match format {
            Format::Table => Self::Table(destination, Vec::new()),
            Format::Csv => Self::Csv(csv::Writer::new(destination).into()),
            Format::Json => Self::Json(json::writer(destination).into()),
            Format::Parquet => {
                let properties = WriterProperties::builder()
                    .set_compression(Compression::SNAPPY)
                    .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
                    .build();
                Self::Parquet(ArrowWriter::try_new(destination, schema, Some(properties))?.into())
            }
            Format::Arrow => Self::Arrow(StreamWriter::try_new(destination, &schema)?.into()),
        })
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        match self {
            Self::Table(_, batches) => batches.push(batch.clone()),
            Self::Csv(writer) => writer.write(&flatten(batch)?)?,
            Self::Json(writer) => writer.write(batch)?,
            Self::Parquet(writer) => writer.write(batch)?,
            Self::Arrow(writer) => writer.write(batch)?,
        }
        Ok(())
    }

    fn finish(self) -> Result<()> {
        match self {
            Self::Table(mut destination, batches) => {
                writeln!(destination, "{}", table::render(&batches)?)?;
            }
            Self::Csv(_) => {}
            Self::Json(mut writer) => {
                writer.finish()?;
                writeln!(writer.get_mut())?;
            }
            Self::Parquet(mut writer) => drop(writer.finish()?),
            Self::Arrow(mut writer) => writer.finish()?,
        }
        Ok(())
    }
}

/// CSV has no lists or structs, so they are written as text.
fn flatten(batch: &RecordBatch) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let is_nested = column.data_type().is_nested();
        let flat = if is_nested { table::to_text(column, str::to_owned)? } else { column.clone() };
        columns.push((field.name(), flat, true));
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}
