//! Finds a CSV file's header, and stops at a title or at data in the header's place.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use tamis_common::render::distinct_names;

use super::{
    records::{Dialect, Field, Records},
    unguarded,
};
use crate::read::{
    ExistingTable, ReadOptions,
    file::HEAD_BYTES,
    text::{cells::shown, chunks::Start, observed::looks_like_data, survey::check_width},
};

/// Enough for the rows to outnumber a title's lines.
const SAMPLE_ROWS: usize = 64;

pub struct Header {
    pub names: Vec<String>,
    /// How many fields a row needs to reach the last column that has a name.
    pub needed_fields: usize,
    /// As they stand in the file. Empty if it has no header.
    written: Vec<String>,
    line: u64,
    /// Whether the first rows have every field in quotes.
    pub quotes_all: bool,
}

/// A record that is not blank.
pub struct Row<'a> {
    pub fields: Vec<Field<'a>>,
    line: u64,
    end: usize,
}

impl Row<'_> {
    fn filled(&self) -> usize {
        self.fields.iter().filter(|field| !field.text.trim_ascii().is_empty()).count()
    }
}

/// Moves `start`, where `head` begins, past the header.
pub fn read(
    head: &str,
    delimiter: u8,
    start: &mut Start,
    options: &ReadOptions,
) -> Result<(Dialect, Header)> {
    let mut dialect = Dialect::trimming(delimiter, options);
    let rows = sample(head, start.line, dialect)?;

    let quotes_all = rows.iter().flat_map(|row| &row.fields).all(|field| field.is_quoted);

    if options.no_header || !options.names.is_empty() {
        let columns = rows.first().map_or(0, |row| row.fields.len());
        let mut names = options.names.clone();
        if names.is_empty() {
            names = (1..=columns).map(unnamed).collect();
        }
        ensure!(!names.is_empty(), "the file is empty");
        check_width(names.len())?;
        let header =
            Header { needed_fields: names.len(), names, written: Vec::new(), line: 0, quotes_all };
        return Ok((Dialect { trims: options.trim, ..dialect }, header));
    }
    let first = rows.first().context("the file is empty, and a header line is needed")?;
    ensure!(
        start.offset + first.end < HEAD_BYTES - 4,
        "the header is longer than {} MiB",
        HEAD_BYTES >> 20
    );
    if !options.header {
        check_is_no_title(&rows, delimiter)?;
    }
    let header = Header::new(first, quotes_all, options)?;
    // Padding between the names shows that the whole file is laid out for the eye.
    let untrimmed = sample(&head[..first.end], start.line, Dialect { trims: false, ..dialect });
    let is_padded = |row: &Row| {
        let padded =
            row.fields.iter().zip(&first.fields).filter(|(raw, field)| raw.text != field.text);
        row.fields.len() > 1 && padded.count() * 2 >= row.fields.len()
    };
    dialect.trims = options.trim || !untrimmed.is_ok_and(|rows| !rows.iter().any(is_padded));
    start.advance(&head.as_bytes()[..first.end]);
    Ok((dialect, header))
}

/// The first rows. Only the very first must be well formed: the head may end within a later one.
pub fn sample(head: &str, first_line: u64, dialect: Dialect) -> Result<Vec<Row<'_>>> {
    let (mut records, mut rows) = (Records::new(head, first_line, dialect), Vec::new());
    while rows.len() < SAMPLE_ROWS {
        let mut fields = Vec::new();
        match records.next(&mut fields) {
            Ok(Some(_)) if fields.iter().all(Field::is_blank) => {}
            Ok(Some(line)) => rows.push(Row { fields, line, end: records.position }),
            Err(error) if rows.is_empty() => return Err(error),
            Ok(None) | Err(_) => break,
        }
    }
    Ok(rows)
}

/// The number of fields that most rows have, after how many have it.
pub fn commonest_width(rows: &[Row]) -> (usize, usize) {
    let mut counts = HashMap::new();
    rows.iter().for_each(|row| *counts.entry(row.fields.len()).or_insert(0) += 1);
    counts.into_iter().map(|(width, count)| (count, width)).max().unwrap_or_default()
}

/// A title has few fields, or few that are not empty, above a row that has many.
fn check_is_no_title(rows: &[Row], delimiter: u8) -> Result<()> {
    let (first, (_, width)) = (&rows[0], commonest_width(rows));
    let most_filled = rows.iter().map(Row::filled).max().unwrap_or(0);
    let Some(header) =
        rows.iter().find(|row| row.fields.len() == width && row.filled() == most_filled)
    else {
        return Ok(());
    };
    // Data frames write their row index under an empty name.
    let named = first.filled() + usize::from(first.fields[0].is_blank());
    let title = &first.fields[0].text;
    ensure!(
        named * 2 > most_filled && first.fields.len() >= header.filled(),
        "line {} ({}) has fewer values than line {}, with {:?} as the delimiter. If it is a title, \
         pass --skip-rows {}; if it is the header, pass --header or --delimiter",
        first.line,
        shown(title),
        header.line,
        char::from(delimiter),
        header.line - 1
    );
    Ok(())
}

fn unnamed(position: usize) -> String {
    format!("column_{position}")
}

impl Header {
    fn new(row: &Row, quotes_all: bool, options: &ReadOptions) -> Result<Self> {
        check_width(row.fields.len())?;
        let name = |field: &Field| {
            let is_guarded = field.is_quoted && !options.keep_apostrophes;
            if is_guarded { unguarded(field.text.clone()).into() } else { field.text.to_string() }
        };
        let written: Vec<String> = row.fields.iter().map(name).collect();
        let named = (1..)
            .zip(&written)
            .map(|(position, name)| if name.is_empty() { unnamed(position) } else { name.clone() });
        let names = distinct_names(Vec::from_iter(named).iter());
        let needed_fields = written.iter().rposition(|name| !name.is_empty()).unwrap_or(0) + 1;
        Ok(Self { names, needed_fields, written, line: row.line, quotes_all })
    }

    pub fn is_unnamed(&self, column: &str) -> bool {
        self.names
            .iter()
            .zip(&self.written)
            .any(|(name, written)| name == column && written.is_empty())
    }

    /// A first row of data would otherwise be lost as names.
    pub fn check_is_no_data(
        &self,
        table: Option<&ExistingTable>,
        options: &ReadOptions,
    ) -> Result<()> {
        let is_known = |name: &str| table.is_some_and(|table| table.type_of(name).is_some());
        if !options.header
            && let Some(name) =
                self.written.iter().find(|name| looks_like_data(name) && !is_known(name))
        {
            bail!(
                "line {}: {} looks like data, not like a column's name. If the file has no header, \
                 pass --names a,b,... or --no-header; if this is the header, pass --header",
                self.line,
                shown(name)
            );
        }
        Ok(())
    }

    pub fn notes(&self, file: &str) -> impl Iterator<Item = String> {
        let renamed = self.names.iter().zip(&self.written);
        renamed.filter(|(name, written)| name != written && !written.is_empty()).map(
            move |(name, written)| {
                format!(
                    "{file}: line {}: another column is named {written:?}, so this one is {name:?}",
                    self.line
                )
            },
        )
    }
}
