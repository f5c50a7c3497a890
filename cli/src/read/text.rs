//! Reads CSV and JSON. Both are cut into chunks of whole rows, which threads split into cells, and
//! the same code then finds the cells' types or converts them.

mod cells;
mod chunks;
mod convert;
mod csv;
mod infer;
mod json;
mod number;
mod observed;
mod survey;
mod time;

use std::{io::Read, iter, sync::Arc};

use anyhow::{Result, anyhow, bail};
use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};

#[cfg(test)]
pub use self::chunks::CHUNK_BYTES;
use self::{
    cells::{Cell, Cells, Form},
    chunks::{Chunk, Start},
    convert::Converter,
    csv::Csv,
    json::Json,
    observed::Observer,
};
pub use self::{observed::Observed, survey::Survey, time::DateFormat};
use super::{
    ExistingTable, Part, ReadOptions,
    columns::{Column, FileColumns},
    options::InputFormat,
    producer::{Emit, Producer, single},
};

/// Bounds a batch of rows that each have few of many columns.
const MAX_BATCH_CELLS: usize = 1 << 20;
/// JSON whose keys are data would otherwise take any amount of memory.
const MAX_COLUMNS: usize = 10_000;

pub struct TextFile {
    name: Arc<str>,
    syntax: Syntax,
    /// Where the rows begin.
    start: Start,
    options: Arc<ReadOptions>,
    /// The same file, read with each other delimiter that fits it.
    rivals: Vec<Arc<Self>>,
}

enum Syntax {
    Csv(Csv),
    Json(Json),
}

pub fn looks_like_json(head: &[u8]) -> bool {
    let text = head[Start::of(head, 0).offset..].trim_ascii_start();
    let inner = text.strip_prefix(b"[").map_or(text, <[u8]>::trim_ascii_start);
    inner.starts_with(b"{") || inner.trim_ascii_end() == b"]"
}

impl TextFile {
    pub fn open(
        name: &Arc<str>,
        format: InputFormat,
        head: &[u8],
        options: &Arc<ReadOptions>,
    ) -> Result<Self> {
        let mut start = Start::of(head, options.skip_rows.unwrap_or(0));
        let text = chunks::head_text(head, start)?;
        let syntax = match format {
            InputFormat::Json => Syntax::Json(Json::open(text, &mut start)),
            _ => Syntax::Csv(Csv::open(text, format == InputFormat::Tsv, &mut start, options)?),
        };
        let mut file = Self {
            name: name.clone(),
            syntax,
            start,
            options: options.clone(),
            rivals: Vec::new(),
        };
        for delimiter in file.csv().map(|csv| csv.rivals.clone()).unwrap_or_default() {
            let options = ReadOptions { delimiter: Some(delimiter), ..ReadOptions::clone(options) };
            file.rivals.push(Arc::new(Self::open(name, format, head, &Arc::new(options))?));
        }
        Ok(file)
    }

    /// Where several delimiters fit, takes the one that gives the table's columns, or else stops.
    pub fn settle_delimiter(self: &Arc<Self>, table: Option<&ExistingTable>) -> Result<Arc<Self>> {
        if self.rivals.is_empty() {
            return Ok(self.clone());
        }
        let readings =
            || iter::once(self).chain(&self.rivals).filter_map(|file| Some((file, file.csv()?)));
        let is_known = |name: &String| table.is_some_and(|table| table.type_of(name).is_some());
        let mut known = readings().filter(|(_, csv)| csv.header.names.iter().all(is_known));
        if let (Some((file, _)), None) = (known.next(), known.next()) {
            return Ok(file.clone());
        }
        let flag = |csv: &Csv| format!("--delimiter {:?}", char::from(csv.dialect.delimiter));
        bail!(
            "{}: more than one delimiter splits the rows evenly. Pass {}",
            self.name,
            Vec::from_iter(readings().map(|(_, csv)| flag(csv))).join(" or ")
        )
    }

    fn csv(&self) -> Option<&Csv> {
        match &self.syntax {
            Syntax::Csv(csv) => Some(csv),
            Syntax::Json(_) => None,
        }
    }

    pub fn surveys(self: &Arc<Self>, input: impl Read, emit: Emit<Producer<Survey>>) -> Result<()> {
        self.each_chunk(input, &mut |chunk| {
            let file = self.clone();
            emit(single(move || file.survey(&chunk)))
        })
    }

    /// Checks what can be judged only once the file is surveyed and the table is known.
    pub fn review(
        &self,
        survey: &mut Survey,
        table: Option<&ExistingTable>,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let Some(csv) = self.csv() else { return Ok(()) };
        csv.header.check_is_no_data(table, &self.options)?;
        if let (Some(row), None) = (&survey.last_row, self.options.skip_last_rows) {
            row.check_is_data(&survey.columns, &self.options)?;
        }
        // Spreadsheets end each row with as many delimiters as the widest one needs.
        let is_stray = |name: &str, observed: &Observed| {
            csv.header.is_unnamed(name) && self.options.wants(name) && observed.is_empty()
        };
        survey.columns.retain(|(name, observed)| !is_stray(name, observed));
        notes.extend(csv.header.notes(&self.name));
        notes.extend(survey.empty_rows.note(&self.name));
        Ok(())
    }

    pub fn parts(
        self: &Arc<Self>,
        input: impl Read,
        columns: &FileColumns,
        emit: Emit<Part>,
    ) -> Result<()> {
        self.each_chunk(input, &mut |chunk| {
            let (file, columns) = (self.clone(), columns.clone());
            emit(Box::new(move |emit| file.convert(&chunk, &columns, emit)))
        })
    }

    fn each_chunk(&self, input: impl Read, emit: Emit<Chunk>) -> Result<()> {
        match &self.syntax {
            Syntax::Csv(csv) => {
                let end_of_rows = |bytes: &[u8]| csv.dialect.end_of_rows(bytes);
                chunks::cut_with_long_tail(input, self.start, end_of_rows, emit)
            }
            Syntax::Json(json) => {
                chunks::cut(input, self.start, |bytes| json.end_of_rows(bytes), emit)
            }
        }
    }

    fn cells<'a>(&self, chunk: &'a Chunk) -> Result<Cells<'a>> {
        let mut cells = match &self.syntax {
            Syntax::Csv(csv) => csv.cells(chunk, &self.options)?,
            Syntax::Json(json) => json.cells(chunk, &self.options)?,
        };
        for (name, column) in &mut cells.columns {
            cells::drop_nulls(column, &self.options.nulls_of(name));
        }
        Ok(cells)
    }

    fn survey(&self, chunk: &Chunk) -> Result<Survey> {
        let Cells { columns, lines, empty_rows, last_row } = self.cells(chunk)?;
        let (points_may_group, quotes_all) = match &self.syntax {
            // Semicolons separate fields where commas precede fractions.
            Syntax::Csv(csv) => (csv.dialect.delimiter == b';', csv.header.quotes_all),
            Syntax::Json(_) => (false, false),
        };
        let (file, options) = (&self.name, &*self.options);
        let observer = Observer { file, lines: &lines, options, points_may_group, quotes_all };
        let columns = columns.into_iter().map(|(name, cells)| (name, observer.observe(&cells)));
        Ok(Survey { columns: columns.collect(), empty_rows, last_row })
    }

    fn convert(&self, chunk: &Chunk, columns: &FileColumns, emit: Emit<RecordBatch>) -> Result<()> {
        let cells = self.cells(chunk)?;
        let (all_rows, batch_rows) = (cells.lines.len(), MAX_BATCH_CELLS / columns.count().max(1));
        for first in (0..all_rows).step_by(batch_rows) {
            let rows = first..all_rows.min(first + batch_rows);
            emit(columns.batch(rows.len(), |name, column| {
                let converter = Converter { column, options: &self.options };
                let values =
                    cells.column(name, &rows).map(|own| converter.convert(own, rows.clone()));
                values.transpose().map_err(|cell| {
                    anyhow!("line {}: {}", cells.lines[cell.row()], converter.refusal(cell))
                })
            })?)?;
        }
        Ok(())
    }
}

/// Reads a column of a Parquet or Arrow file as it would be read from CSV.
pub fn parse_column(
    texts: &StringArray,
    rows_before: u64,
    column: &Column,
    options: &ReadOptions,
) -> Result<ArrayRef> {
    let cell = |(row, text): (usize, Option<_>)| Some(Cell::new(row, Form::String, text?));
    let mut cells: Vec<Cell> = texts.iter().enumerate().filter_map(cell).collect();
    cells::drop_nulls(&mut cells, &options.nulls_of(&column.name));
    let converter = Converter { column, options };
    converter.convert(&cells, 0..texts.len()).map_err(|cell| {
        anyhow!("row {}: {}", rows_before + cell.row() as u64 + 1, converter.refusal(cell))
    })
}
