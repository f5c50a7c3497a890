//! The chunks of one block of a file.

use std::cell::OnceCell;

use tamis_vector::Kind;

use crate::{Chunk, MappedFile, Result, chunk::encode_nulls};

pub struct StoredBlock<'a> {
    file: MappedFile<'a>,
    number: usize,
    /// For each column, what has been decoded or made up once for all its readers.
    scratch: Vec<OnceCell<Vec<u8>>>,
}

/// What one column of one block takes in its file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub data_bytes: u64,
    pub hash_bytes: u64,
    /// The first block's include the file's own filter.
    pub filter_bytes: u64,
    pub encoding: &'static str,
}

impl<'a> MappedFile<'a> {
    /// `columns` counts those of the table, which may be more than the file has.
    pub fn block(self, number: usize, columns: usize) -> StoredBlock<'a> {
        StoredBlock { file: self, number, scratch: vec![OnceCell::new(); columns] }
    }

    pub fn usage(&self, column: usize, block: usize) -> Result<Usage> {
        let Some(index) = self.footer.columns.get(column) else {
            return Ok(Usage { encoding: "absent", ..Usage::default() });
        };
        let (bytes, scratch) = (index.chunks[block].read(&self.bytes)?, OnceCell::new());
        let chunk = Chunk::parse(bytes, self.footer.block_rows(block), &scratch)?;
        let filters = index.block_filters[block].len()
            + index.segment_filters[block].len()
            + if block == 0 { index.file_filter.len() } else { 0 };
        Ok(Usage {
            data_bytes: (bytes.len() - chunk.hash_bytes()) as u64,
            hash_bytes: chunk.hash_bytes() as u64,
            filter_bytes: filters as u64,
            encoding: chunk.encoding(),
        })
    }
}

impl StoredBlock<'_> {
    /// A column that the file lacks is all NULLs of its `kind`.
    pub fn chunk(&self, column: usize, kind: Kind) -> Result<Chunk<'_>> {
        let (rows, scratch) = (self.file.footer.block_rows(self.number), &self.scratch[column]);
        let bytes = match self.file.footer.columns.get(column) {
            Some(index) => index.chunks[self.number].read(&self.file.bytes)?,
            None => scratch.get_or_init(|| encode_nulls(kind, rows)),
        };
        Chunk::parse(bytes, rows, scratch)
    }
}
