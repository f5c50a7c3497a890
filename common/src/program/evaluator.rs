//! Runs general expressions, whose cost per row is unknown, within a query's deadline and memory.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use arrow::{
    array::{Array, ArrayRef},
    compute::concat,
};
use tamis_aggregate::Reservation;

use crate::{Allowance, Control, Result, expr::Compiled};

/// These first rows show how costly the rest will be.
const PILOT_ROWS: usize = 64;
/// About the longest that the deadline goes unchecked.
const SLICE_TIME: Duration = Duration::from_millis(20);
/// Smaller results are covered by the part of the memory limit that is never handed out.
const CHARGED_FROM_BYTES: usize = 1 << 20;
/// A result is copied at least once, into a table or a message.
const COPIES: usize = 2;

/// What it computes stays charged until it is dropped.
pub struct Evaluator<'a> {
    allowance: &'a Allowance,
    held: RefCell<Reservation>,
}

impl<'a> Evaluator<'a> {
    pub fn new(allowance: &'a Allowance) -> Self {
        Self { allowance, held: RefCell::new(Reservation::new(&allowance.budget)) }
    }

    /// `inputs` has one array for each of the expression's columns.
    pub fn evaluate(
        &self,
        expr: &Compiled,
        inputs: Vec<ArrayRef>,
        rows: usize,
    ) -> Result<ArrayRef> {
        if rows <= PILOT_ROWS || expr.is_column() {
            return expr.evaluate(inputs, rows);
        }
        let slice = |first: usize, rows: usize| {
            expr.evaluate(inputs.iter().map(|input| input.slice(first, rows)).collect(), rows)
        };
        let started = Instant::now();
        let pilot_bytes = slice(0, PILOT_ROWS)?.to_data().get_slice_memory_size()?;
        let pilots = (SLICE_TIME.as_nanos() / started.elapsed().as_nanos().max(1)) as usize;
        let slice_rows = PILOT_ROWS * pilots.max(1);
        self.charge(pilot_bytes * (rows / PILOT_ROWS))?;
        if slice_rows >= rows {
            return expr.evaluate(inputs, rows);
        }
        let mut parts = Vec::new();
        for first in (0..rows).step_by(slice_rows) {
            self.allowance.control.check()?;
            parts.push(slice(first, slice_rows.min(rows - first))?);
        }
        Ok(concat(&parts.iter().map(|part| &**part).collect::<Vec<&dyn Array>>())?)
    }

    pub fn control(&self) -> &Control {
        &self.allowance.control
    }

    /// Takes memory for a result that is about to be built.
    pub fn charge(&self, bytes: usize) -> Result<()> {
        if bytes >= CHARGED_FROM_BYTES {
            let mut held = self.held.borrow_mut();
            let total = held.bytes().saturating_add(COPIES * bytes);
            held.resize(total)?;
        }
        Ok(())
    }
}
