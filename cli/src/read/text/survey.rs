//! What the first reading of a text file finds.

use anyhow::{Result, ensure};

use super::{MAX_COLUMNS, Observed, csv::LabelledRow};
use crate::terminal::count;

#[derive(Default)]
pub struct Survey {
    /// In the order in which they first appear.
    pub columns: Vec<(String, Observed)>,
    pub empty_rows: EmptyRows,
    pub last_row: Option<LabelledRow>,
}

impl Survey {
    /// Adds what a later chunk holds.
    pub fn merge(&mut self, later: Self) -> Result<()> {
        for (position, (name, observed)) in later.columns.into_iter().enumerate() {
            let is_in_place = self.columns.get(position).is_some_and(|(own, _)| *own == name);
            let elsewhere = || self.columns.iter().position(|(own, _)| *own == name);
            match is_in_place.then_some(position).or_else(elsewhere) {
                Some(position) => self.columns[position].1.merge(observed),
                None => self.columns.push((name, observed)),
            }
        }
        self.last_row = later.last_row;
        self.empty_rows.count += later.empty_rows.count;
        self.empty_rows.first_line = self.empty_rows.first_line.or(later.empty_rows.first_line);
        check_width(self.columns.len())
    }
}

pub fn check_width(columns: usize) -> Result<()> {
    ensure!(columns <= MAX_COLUMNS, "a file may have at most {MAX_COLUMNS} columns or keys");
    Ok(())
}

/// CSV rows without a value. A spreadsheet's blank row looks just like a row of NULLs.
#[derive(Default)]
pub struct EmptyRows {
    count: u64,
    first_line: Option<u64>,
}

impl EmptyRows {
    pub fn add(&mut self, line: u64) {
        self.count += 1;
        self.first_line.get_or_insert(line);
    }

    pub fn note(&self, file: &str) -> Option<String> {
        Some(format!(
            "{file}: line {}: an empty row is loaded as NULLs ({} in all); \
             --skip-empty-rows leaves such rows out",
            self.first_line?,
            count(self.count, "row")
        ))
    }
}
