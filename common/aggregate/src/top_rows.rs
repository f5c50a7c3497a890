//! The best rows so far of an ORDER BY with a LIMIT, shared by all workers.

use std::sync::Arc;

use arrow::{
    array::{RecordBatch, RecordBatchOptions, UInt32Array},
    compute::{concat_batches, take_arrays},
};
use parking_lot::Mutex;
use tamis_vector::Vector;

use crate::{Boundary, Budget, Order, Reservation, Result};

/// Trimming joins the rows that are held, and then copies the best of them.
const COPIES: usize = 3;

/// A batch's own bytes, even if its columns are slices of one larger buffer.
pub fn batch_bytes(batch: &RecordBatch) -> Result<usize> {
    let sizes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
    Ok(sizes.sum::<Result<usize, _>>()?)
}

/// Each batch ends with its sort keys.
pub struct TopRows {
    pub boundary: Boundary,
    held: Mutex<(Vec<RecordBatch>, Reservation)>,
}

impl TopRows {
    pub fn new(order: Order, budget: &Arc<Budget>) -> Self {
        let held = Mutex::new((Vec::new(), Reservation::new(budget)));
        Self { boundary: Boundary::new(order, false), held }
    }

    /// The rows worth materialising and passing to [`Self::add`], in ascending position.
    pub fn contenders(&self, keys: &[Vector], rows: usize) -> Vec<u32> {
        let mut contenders = self.boundary.admitted(keys, rows);
        self.boundary.order.keep_best(keys, &mut contenders);
        contenders.sort_unstable();
        contenders
    }

    pub fn add(&self, batch: RecordBatch) -> Result<()> {
        let (batches, reservation) = &mut *self.held.lock();
        reservation.resize(reservation.bytes() + COPIES * batch_bytes(&batch)?)?;
        batches.push(batch);
        // Trimming costs about the limit, so it waits until a share of that has arrived.
        let limit = self.boundary.order.limit;
        let slack = if self.boundary.is_set() { limit / 4 } else { 0 };
        if batches.iter().map(RecordBatch::num_rows).sum::<usize>() >= limit.saturating_add(slack) {
            *batches = vec![self.best_of(batches)?];
            reservation.resize(COPIES * batch_bytes(&batches[0])?)?;
        }
        Ok(())
    }

    /// The best rows, in order.
    pub fn finish(&self) -> Result<Option<RecordBatch>> {
        let batches = std::mem::take(&mut self.held.lock().0);
        (!batches.is_empty()).then(|| self.best_of(&batches)).transpose()
    }

    fn best_of(&self, batches: &[RecordBatch]) -> Result<RecordBatch> {
        let order = &self.boundary.order;
        let all = concat_batches(batches[0].schema_ref(), batches)?;
        let keys = &all.columns()[all.num_columns() - order.directions.len()..];
        let keys = keys.iter().map(Order::key_of).collect::<Result<Vec<_>>>()?;
        let mut best: Vec<u32> = (0..all.num_rows() as u32).collect();
        order.keep_best(&keys, &mut best);
        order.sort(&keys, &mut best);
        self.boundary.tighten(&keys, all.num_rows());
        if best.len() == all.num_rows() && best.is_sorted() {
            return Ok(all);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(best.len()));
        let columns = take_arrays(all.columns(), &UInt32Array::from(best), None)?;
        Ok(RecordBatch::try_new_with_options(all.schema(), columns, &options)?)
    }
}
