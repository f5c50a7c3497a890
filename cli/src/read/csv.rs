//! Reads CSV and TSV with a header line.
//!
//! No value is changed to fit a type: inference picks text instead, and a given type that cannot
//! hold a value is an error that names the line. Empty fields are NULL; blank lines are skipped.

mod convert;
mod kind;
mod records;
#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, anyhow, ensure};
use arrow::{
    array::{AsArray, RecordBatch, Scalar, StringArray},
    compute::{kernels::cmp::eq, nullif},
    csv::{ReaderBuilder, reader::Format},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use indicatif::ProgressBar;

pub use self::records::Dialect;
use self::{kind::Kind, records::Records};
use super::{Part, column_key};
use crate::args::CsvOptions;

/// Enough fields to pay for a batch's fixed costs; the decoder reserves room for all of them.
const BATCH_FIELDS: usize = 1 << 16;
/// Long rows make shorter batches, to keep memory bounded.
const MAX_BATCH_BYTES: usize = 4 << 20;

/// What each column has held so far, by its `column_key`.
pub type Kinds = HashMap<String, Kind>;

pub enum ColumnTypes {
    Given(SchemaRef),
    Inferred(Kinds),
}

impl ColumnTypes {
    /// An unknown column stays text; whether it may be loaded is for the broker to say.
    fn of(&self, name: &str) -> DataType {
        let key = column_key(name);
        let data_type = match self {
            Self::Given(schema) => (schema.fields().iter())
                .find(|field| column_key(field.name()) == key)
                .map(|field| field.data_type().clone()),
            Self::Inferred(kinds) => kinds.get(&key).map(|kind| kind.data_type()),
        };
        data_type.filter(|data_type| !data_type.is_string()).unwrap_or(DataType::Utf8)
    }
}

pub struct CsvFile {
    path: PathBuf,
    dialect: Dialect,
    header: SchemaRef,
    null: Option<Scalar<StringArray>>,
}

impl CsvFile {
    pub fn open(path: &Path, dialect: Dialect, options: &CsvOptions) -> Result<Self> {
        let mut records = Records::new(File::open(path)?, dialect);
        ensure!(records.advance()?, "the file is empty, and a header line is needed");
        let format = Format::default().with_header(true).with_delimiter(records.delimiter());
        let (named, _) = format.infer_schema(records.bytes(), Some(0))?;
        let mut seen = HashSet::new();
        let mut fields = Vec::new();
        for (position, field) in (1..).zip(named.fields()) {
            // Data frame libraries write their row index under an empty name.
            let name = match field.name().as_str() {
                "" => format!("column_{position}"),
                name => name.to_owned(),
            };
            let line = records.line();
            ensure!(seen.insert(column_key(&name)), "line {line}: two columns are named {name:?}");
            fields.push(Field::new(name, DataType::Utf8, true));
        }
        let null = options.null.as_ref().map(StringArray::new_scalar);
        Ok(Self { path: path.to_owned(), dialect, header: Arc::new(Schema::new(fields)), null })
    }

    /// The columns, all as text.
    pub fn header(&self) -> &SchemaRef {
        &self.header
    }

    /// Reads the whole file, and widens `kinds` to hold its values.
    pub fn widen(&self, kinds: &mut Kinds, progress: &ProgressBar) -> Result<()> {
        self.read_text(progress, |batch, _| {
            for (field, column) in self.header.fields().iter().zip(batch.columns()) {
                let kind = kinds.entry(column_key(field.name())).or_insert(Kind::Empty);
                *kind = column.as_string::<i32>().iter().flatten().fold(*kind, Kind::widen);
            }
            Ok(())
        })
    }

    pub fn into_part(self, types: &ColumnTypes, progress: ProgressBar) -> Part {
        let names = self.header.fields().iter().map(|field| field.name());
        let fields = names.map(|name| Field::new(name, types.of(name), true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        Box::new(move |emit| {
            // A file with only a header still makes a table.
            emit(RecordBatch::new_empty(schema.clone()))?;
            self.read_text(&progress, |text, lines| emit(convert::batch(&text, lines, &schema)?))
        })
    }

    /// Hands over batches of text, each with the lines on which its rows start.
    fn read_text(
        &self,
        progress: &ProgressBar,
        mut on_batch: impl FnMut(RecordBatch, &[u64]) -> Result<()>,
    ) -> Result<()> {
        let mut records = Records::new(progress.wrap_read(File::open(&self.path)?), self.dialect);
        records.advance()?;
        let columns = self.header.fields().len();
        let mut decoder = ReaderBuilder::new(self.header.clone())
            .with_delimiter(records.delimiter())
            .with_batch_size(BATCH_FIELDS.div_ceil(columns))
            .build_decoder();
        let mut lines = Vec::new();
        loop {
            let mut batch_bytes = 0;
            while decoder.capacity() > 0 && batch_bytes < MAX_BATCH_BYTES && records.advance()? {
                let line = records.line();
                // The decoder's own message counts records, which differ from lines.
                decoder.decode(records.bytes()).map_err(|_| {
                    anyhow!("line {line}: the number of fields is not the header's {columns}")
                })?;
                lines.push(line);
                batch_bytes += records.bytes().len();
            }
            let Some(batch) = decoder.flush()? else { return Ok(()) };
            on_batch(self.with_nulls(batch)?, &lines)?;
            lines.clear();
        }
    }

    fn with_nulls(&self, text: RecordBatch) -> Result<RecordBatch> {
        let Some(null) = &self.null else { return Ok(text) };
        let columns = text.columns().iter().map(|column| nullif(column, &eq(column, null)?));
        Ok(RecordBatch::try_new(text.schema(), columns.collect::<Result<_, _>>()?)?)
    }
}
