//! How large a load's segments and files are.

use tamis_common::{Error, Result};
use tamis_proto::v1::LoadOptions;

/// Also the rows that servers aim to put in a block.
const DEFAULT_SEGMENT_ROWS: usize = 1 << 16;
const MAX_SEGMENT_ROWS: usize = 1 << 20;
const MAX_SEGMENTS_PER_BLOCK: usize = 64;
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
    pub fn new(options: &LoadOptions) -> Result<Self> {
        let segment_rows = match options.segment_rows as usize {
            0 => DEFAULT_SEGMENT_ROWS,
            rows @ ..=MAX_SEGMENT_ROWS => rows,
            _ => return Err(Error::Invalid(format!("segment_rows is at most {MAX_SEGMENT_ROWS}"))),
        };
        let file_rows = Some(options.file_rows as usize).filter(|&rows| rows > 0);
        Ok(Self { segment_rows, file_rows })
    }

    /// The job that follows the first `table_rows` of the table.
    pub fn shape_after(self, table_rows: u64) -> Shape {
        // Servers cut their own blocks. If they ever differ from these, files only get less tidy.
        let segments = (DEFAULT_SEGMENT_ROWS / self.segment_rows).clamp(1, MAX_SEGMENTS_PER_BLOCK);
        let block_rows = self.segment_rows * segments;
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
