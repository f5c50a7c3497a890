//! The values of a chunk by column, still as text and mostly borrowed from it.

use std::{borrow::Cow, ops::Range};

use super::{csv::LabelledRow, survey::EmptyRows};

/// Enough of a value to find it in its line.
const MAX_SHOWN_CHARS: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// A CSV field without quotes.
    Bare,
    /// A CSV field in quotes, which may spell a number all the same.
    Quoted,
    /// A JSON string.
    String,
    /// A JSON number or boolean.
    Literal,
    /// A JSON array or object, as it was written.
    Nested,
}

impl Form {
    pub fn is_csv(self) -> bool {
        matches!(self, Self::Bare | Self::Quoted)
    }
}

/// A value that is not NULL.
pub struct Cell<'a> {
    pub text: Cow<'a, str>,
    pub form: Form,
    row: u32,
}

impl<'a> Cell<'a> {
    pub fn new(row: usize, form: Form, text: impl Into<Cow<'a, str>>) -> Self {
        Self { text: text.into(), form, row: row as u32 }
    }

    pub fn row(&self) -> usize {
        self.row as usize
    }
}

#[derive(Default)]
pub struct Cells<'a> {
    /// Each in row order. A column that is not wanted has none.
    pub columns: Vec<(String, Vec<Cell<'a>>)>,
    /// The line on which each row starts.
    pub lines: Vec<u64>,
    pub empty_rows: EmptyRows,
    /// The file's last row, if it may hold totals.
    pub last_row: Option<LabelledRow>,
}

impl<'a> Cells<'a> {
    pub fn column(&self, name: &str, rows: &Range<usize>) -> Option<&[Cell<'a>]> {
        let (_, cells) = self.columns.iter().find(|(own, _)| own == name)?;
        let first_from = |row| cells.partition_point(|cell| cell.row() < row);
        Some(&cells[first_from(rows.start)..first_from(rows.end)])
    }
}

pub fn drop_nulls(cells: &mut Vec<Cell>, nulls: &[&str]) {
    if !nulls.is_empty() {
        cells.retain(|cell| !nulls.contains(&cell.text.trim_ascii()));
    }
}

/// The start of a value, in quotes, for a message.
pub fn shown(text: &str) -> String {
    let start: String = text.chars().take(MAX_SHOWN_CHARS).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}
