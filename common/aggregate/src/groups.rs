//! Keys and aggregate states, one row per group. Input rows take the same form, as groups of one
//! row each, so the same code folds rows, merges workers and merges servers.

use std::ops::Range;

use tamis_vector::{
    Kind, Vector, VectorBuilder,
    wire::{self, Reader},
};

use crate::Result;

/// Decoded groups are folded in batches that fit a core's own cache.
const BATCH_ROWS: usize = 4096;

#[derive(Clone, Debug)]
pub struct Groups {
    pub rows: usize,
    pub keys: Vec<Vector>,
    /// `None` adds nothing to that state, like a vector of NULLs.
    pub states: Vec<Option<Vector>>,
}

impl Groups {
    pub fn take(&self, rows: &[u32]) -> Self {
        Self {
            rows: rows.len(),
            keys: self.keys.iter().map(|key| key.take(rows)).collect(),
            states: self.states.iter().map(|state| Some(state.as_ref()?.take(rows))).collect(),
        }
    }

    /// Appends a *piece*: `rows:u64`, a byte per column for its kind or absence, then the vectors.
    pub fn encode(&self, rows: Range<usize>, out: &mut Vec<u8>) {
        let columns = || self.keys.iter().map(Some).chain(self.states.iter().map(Option::as_ref));
        wire::put_u64(rows.len() as u64, out);
        out.extend(columns().map(|column| column.map_or(0, |column| 1 + column.kind() as u8)));
        columns().flatten().for_each(|column| column.encode(rows.clone(), out));
    }
}

/// Joins small pieces into batches.
pub(crate) struct Decoder {
    key_count: usize,
    shape: Vec<u8>,
    columns: Vec<Option<VectorBuilder>>,
    rows: usize,
}

impl Decoder {
    pub fn new(key_count: usize, state_count: usize) -> Self {
        Self { key_count, shape: vec![u8::MAX; key_count + state_count], columns: vec![], rows: 0 }
    }

    /// Decodes whole pieces, and passes on each batch that fills.
    pub fn decode(
        &mut self,
        pieces: &[u8],
        fold: &mut impl FnMut(&Groups) -> Result<()>,
    ) -> Result<()> {
        let mut reader = Reader(pieces);
        while !reader.0.is_empty() {
            let (rows, shape) = (reader.count()?, reader.bytes(self.shape.len())?);
            if shape != self.shape {
                self.flush(fold)?;
                let kind_of =
                    |tag: u8| [None, Some(Kind::Words), Some(Kind::Texts)][usize::from(tag)];
                self.columns =
                    shape.iter().map(|&tag| kind_of(tag).map(VectorBuilder::new)).collect();
                self.shape = shape.to_vec();
            }
            for column in self.columns.iter_mut().flatten() {
                column.decode(&mut reader, rows)?;
            }
            self.rows += rows;
            if self.rows >= BATCH_ROWS {
                self.flush(fold)?;
            }
        }
        Ok(())
    }

    pub fn flush(&mut self, fold: &mut impl FnMut(&Groups) -> Result<()>) -> Result<()> {
        if self.rows == 0 {
            return Ok(());
        }
        let mut columns = self.columns.iter_mut().map(|column| column.as_mut().map(|c| c.finish()));
        let keys = columns.by_ref().take(self.key_count).flatten().collect();
        fold(&Groups { rows: std::mem::take(&mut self.rows), keys, states: columns.collect() })
    }
}
