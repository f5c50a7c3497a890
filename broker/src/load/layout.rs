//! How large a load's segments and files are.

use tamis_common::catalog::Settings;
use tamis_vector::block_rows;

const DEFAULT_SEGMENT_ROWS: usize = 1 << 16;
/// Large enough that the cost of a file is lost in that of its rows, yet quick to move or rebuild.
const MAX_CHOSEN_FILE_ROWS: usize = 1 << 20;
/// A job has at most this share of the rows before it, so a table of any size has enough
/// files to spread evenly over servers.
const RAMP: u64 = 8;
/// Shares the cost of a call among tiny files.
const MAX_FILES_PER_JOB: usize = 256;

#[derive(Clone, Copy)]
pub struct Layout {
    pub segment_rows: usize,
    file_rows: Option<usize>,
}

/// The shape of one call to a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub rows: usize,
    pub file_rows: usize,
    /// Stopping at a multiple of this leaves no block short that would otherwise be full.
    pub step_rows: usize,
}

impl Layout {
    pub fn new(settings: &Settings) -> Self {
        Self {
            segment_rows: settings.segment_rows.map_or(DEFAULT_SEGMENT_ROWS, |rows| rows as usize),
            file_rows: settings.file_rows.map(|rows| rows as usize),
        }
    }

    /// The job that follows the first `table_rows` of the table.
    pub fn shape_after(self, table_rows: u64) -> Shape {
        let block_rows = block_rows(self.segment_rows);
        let wanted = (table_rows / RAMP).min(MAX_CHOSEN_FILE_ROWS as u64) as usize;
        match self.file_rows {
            Some(file_rows) if file_rows < DEFAULT_SEGMENT_ROWS => {
                let files = (wanted / file_rows).clamp(1, MAX_FILES_PER_JOB);
                Shape { rows: files * file_rows, file_rows, step_rows: file_rows }
            }
            Some(rows) => Shape { rows, file_rows: rows, step_rows: block_rows },
            None => {
                let rows = (wanted / block_rows).max(1) * block_rows;
                Shape { rows, file_rows: rows, step_rows: block_rows }
            }
        }
    }
}
