//! Splits CSV into cells. An empty field is NULL, and `""` is the empty string.

mod delimiter;
mod footer;
mod header;
mod records;

use std::borrow::Cow;

use anyhow::{Result, ensure};
use tamis_common::render::without_formula_guard;

pub use self::footer::LabelledRow;
use self::{
    header::Header,
    records::{Dialect, Field, Records},
};
use super::{
    cells::{Cell, Cells, Form},
    chunks::{Chunk, Start},
};
use crate::read::ReadOptions;

pub struct Csv {
    pub dialect: Dialect,
    pub header: Header,
    /// Other delimiters that split the first rows just as evenly.
    pub rivals: Vec<u8>,
}

impl Csv {
    /// Moves `start` to the first row.
    pub fn open(
        head: &str,
        is_tsv: bool,
        start: &mut Start,
        options: &ReadOptions,
    ) -> Result<Self> {
        let (head, named) = delimiter::named(head, start);
        let given = options.delimiter.or(named).or(is_tsv.then_some(b'\t'));
        let (delimiter, rivals) =
            given.map_or_else(|| delimiter::find(head, options), |given| (given, Vec::new()));
        let (dialect, header) = header::read(head, delimiter, start, options)?;
        Ok(Self { dialect, header, rivals })
    }

    pub fn cells<'a>(&self, chunk: &'a Chunk, options: &ReadOptions) -> Result<Cells<'a>> {
        let names = &self.header.names;
        let wanted = Vec::from_iter(names.iter().map(|name| options.wants(name)));
        let columns = names.iter().map(|name| (name.clone(), Vec::new())).collect();
        let mut cells = Cells { columns, ..Cells::default() };
        let records_of = |text| Records::new(text, chunk.first_line, self.dialect);
        let mut text = chunk.text()?;
        if let Some(count @ 1..) = options.skip_last_rows.filter(|_| chunk.is_last) {
            text = &text[..footer::start_of_last_rows(records_of(text), count)?];
        }
        let mut records = records_of(text);
        let mut fields = Vec::new();
        while let Some(line) = records.next(&mut fields)? {
            if fields.iter().all(Field::is_blank) {
                // With one column, a blank line is the only way to write NULL.
                if options.skip_empty_rows || (fields.len() == 1 && names.len() > 1) {
                    continue;
                }
                cells.empty_rows.add(line);
            } else {
                self.check_width(&fields, line)?;
                if chunk.is_last {
                    cells.last_row = LabelledRow::of(&fields, line);
                }
            }
            let row = cells.lines.len();
            cells.lines.push(line);
            for ((field, (_, column)), is_wanted) in
                fields.drain(..).zip(&mut cells.columns).zip(&wanted)
            {
                if *is_wanted && field.is_quoted {
                    let text =
                        if options.keep_apostrophes { field.text } else { unguarded(field.text) };
                    column.push(Cell::new(row, Form::Quoted, text));
                } else if *is_wanted && !field.text.is_empty() {
                    column.push(Cell::new(row, Form::Bare, field.text));
                }
            }
        }
        Ok(cells)
    }

    /// Delimiters at the end of the header or of a row do no harm.
    fn check_width(&self, fields: &[Field], line: u64) -> Result<()> {
        let (found, columns) = (fields.len(), self.header.names.len());
        ensure!(
            found >= self.header.needed_fields && fields.iter().skip(columns).all(Field::is_blank),
            "line {line}: the number of fields is {found}, but there are {columns} columns, \
             with {:?} as the delimiter; {}",
            char::from(self.dialect.delimiter),
            if found > columns {
                "a field that holds the delimiter needs quotes, or another --delimiter is meant"
            } else {
                "the row is cut short, or is a remark, which --skip-last-rows leaves out at the end"
            }
        );
        Ok(())
    }
}

fn unguarded(text: Cow<str>) -> Cow<str> {
    let plain = without_formula_guard(&text);
    if plain.len() == text.len() { text } else { Cow::Owned(plain.to_owned()) }
}
