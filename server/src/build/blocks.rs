//! Regroups rows, which arrive in messages of any size, into blocks, and encodes those.

use std::collections::VecDeque;

use arrow::array::{Array, RecordBatch};
use tamis_common::{Allowance, Result};
use tamis_segment::EncodedColumn;
use tamis_vector::block_rows;

use super::spread_for;

/// Rows that are not in a block yet.
pub struct Pending {
    /// Each with its share of the bytes of its message.
    batches: VecDeque<(RecordBatch, usize)>,
    rows: usize,
    size_bytes: usize,
    segment_rows: usize,
    max_block_bytes: usize,
}

pub struct Block {
    /// At least one.
    parts: Vec<RecordBatch>,
    pub rows: usize,
    size_bytes: usize,
}

impl Pending {
    pub fn new(segment_rows: usize, max_block_bytes: usize) -> Self {
        Self { batches: VecDeque::new(), rows: 0, size_bytes: 0, segment_rows, max_block_bytes }
    }

    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// Takes in the batches of a message of `size_bytes`, and returns how many rows they have.
    pub fn push(&mut self, batches: Vec<RecordBatch>, size_bytes: usize) -> usize {
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        for batch in batches.into_iter().filter(|batch| batch.num_rows() > 0) {
            let share_bytes = size_bytes * batch.num_rows() / rows;
            self.size_bytes += share_bytes;
            self.batches.push_back((batch, share_bytes));
        }
        self.rows += rows;
        rows
    }

    /// The next block, of at most `room_rows`, if it is complete or no more rows will come.
    pub fn take(&mut self, room_rows: usize, is_last: bool) -> Option<Block> {
        let full_rows = block_rows(self.segment_rows).min(room_rows);
        let is_heavy = self.size_bytes >= self.max_block_bytes;
        let rows = match self.rows {
            0 => return None,
            rows if rows >= full_rows => full_rows,
            rows if is_last => rows,
            // Wide rows make a block of fewer segments, or failing that, one short segment.
            rows if is_heavy && rows >= self.segment_rows => rows - rows % self.segment_rows,
            rows if is_heavy => rows,
            _ => return None,
        };
        let mut block = Block { parts: Vec::new(), rows: 0, size_bytes: 0 };
        while block.rows < rows {
            let (batch, bytes) = self.batches.pop_front()?;
            let taken = batch.num_rows().min(rows - block.rows);
            let taken_bytes = bytes * taken / batch.num_rows();
            if taken < batch.num_rows() {
                let rest = batch.slice(taken, batch.num_rows() - taken);
                self.batches.push_front((rest, bytes - taken_bytes));
            }
            block.parts.push(batch.slice(0, taken));
            block.rows += taken;
            block.size_bytes += taken_bytes;
        }
        self.rows -= block.rows;
        self.size_bytes -= block.size_bytes;
        Some(block)
    }
}

impl Block {
    pub async fn encode(
        self,
        allowance: &Allowance,
        segment_rows: usize,
    ) -> Result<Vec<EncodedColumn>> {
        let Self { parts, size_bytes, .. } = self;
        let columns = parts[0].num_columns();
        let encode = move |column| {
            let arrays: Vec<&dyn Array> = parts.iter().map(|part| &**part.column(column)).collect();
            Ok(EncodedColumn::of_arrays(&arrays, segment_rows)?)
        };
        allowance.map(spread_for(size_bytes), columns, encode).await
    }
}

#[cfg(test)]
mod tests {
    use std::{iter, sync::Arc};

    use arrow::{
        array::{ArrayRef, AsArray, Int64Array},
        datatypes::Int64Type,
    };

    use super::*;

    /// The blocks that 1,000 rows make when they arrive 70 at a time, in segments of 10.
    fn blocks(row_bytes: usize, room_rows: usize) -> Vec<usize> {
        let (mut pending, mut blocks) = (Pending::new(10, 10_000), Vec::new());
        for first in (0..1000).step_by(70) {
            let values: ArrayRef =
                Arc::new(Int64Array::from_iter_values(first..1000.min(first + 70)));
            let size_bytes = values.len() * row_bytes;
            pending.push(vec![RecordBatch::try_from_iter([("n", values)]).unwrap()], size_bytes);
            blocks.extend(iter::from_fn(|| pending.take(room_rows, first + 70 >= 1000)));
        }
        let parts = blocks.iter().flat_map(|block| &block.parts);
        let values = parts.flat_map(|part| part.column(0).as_primitive::<Int64Type>().values());
        assert!(values.copied().eq(0..1000) && pending.size_bytes() == 0);
        blocks.iter().map(|block| block.rows).collect()
    }

    #[test]
    fn blocks_are_cut_by_rows_by_the_file_and_by_bytes() {
        assert_eq!(blocks(1, usize::MAX), [640, 360]);
        assert_eq!(blocks(1, 333), [333, 333, 333, 1]);
        assert_eq!(blocks(30, usize::MAX), [350, 350, 300]);
    }
}
