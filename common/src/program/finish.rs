//! Turns final groups into result rows. Each step computes only the aggregates that it reads, and
//! only for the groups that the step before has left.

use arrow::array::{ArrayRef, RecordBatch};
use tamis_aggregate::{Accumulator, Groups, Order, Partial, TopRows};

use super::{Evaluator, Grouping, Program};
use crate::{Allowance, Error, Result, expr::Compiled};

/// Groups, with the result columns that have been computed so far.
struct Columns<'a> {
    grouping: &'a Grouping,
    evaluator: Evaluator<'a>,
    groups: Groups,
    computed: Vec<Option<ArrayRef>>,
}

impl Columns<'_> {
    fn evaluate(&mut self, expr: &Compiled) -> Result<ArrayRef> {
        let inputs = expr.columns.iter().map(|&column| match &self.computed[column] {
            Some(array) => Ok(array.clone()),
            None => {
                let array = self.grouping.aggregation.column(&self.groups, column)?;
                Ok(self.computed[column].insert(array).clone())
            }
        });
        let inputs = inputs.collect::<Result<_>>()?;
        self.evaluator.evaluate(expr, inputs, self.groups.rows)
    }

    fn keep(&mut self, rows: &[u32]) {
        if rows.len() < self.groups.rows {
            self.groups = self.groups.take(rows);
            self.computed.fill(None);
        }
    }
}

impl Program {
    pub fn grouped(&self) -> Result<&Grouping> {
        self.grouping.as_ref().ok_or_else(|| Error::Internal("the fragment has no grouping".into()))
    }

    /// The rows of `groups` that pass HAVING and could still get into `top`, if there are any.
    pub fn finish(
        &self,
        groups: Groups,
        top: Option<&TopRows>,
        allowance: &Allowance,
    ) -> Result<Option<RecordBatch>> {
        let grouping = self.grouped()?;
        let computed = vec![None; grouping.aggregation.column_types().count()];
        let mut columns =
            Columns { grouping, evaluator: Evaluator::new(allowance), groups, computed };
        if let Some(having) = grouping.having.as_ref().filter(|_| columns.groups.rows > 0) {
            let passes = columns.evaluate(having)?;
            columns.keep(&super::true_positions(&passes));
        }
        if let Some(top) = top.filter(|_| columns.groups.rows > 0 && !self.has_volatile_order()) {
            let keys = self
                .sort_keys()
                .iter()
                .map(|key| Ok(Order::key_of(&columns.evaluate(&key.compiled)?)?));
            let keys = keys.collect::<Result<Vec<_>>>()?;
            columns.keep(&top.contenders(&keys, columns.groups.rows));
        }
        if columns.groups.rows == 0 {
            return Ok(None);
        }
        let carried = self.carried.iter().map(|expr| columns.evaluate(&expr.compiled));
        self.batch(carried.collect::<Result<_>>()?, columns.groups.rows).map(Some)
    }

    /// Like [`Self::finish`], for a partial that holds every group there is.
    pub fn finish_whole(
        &self,
        accumulator: &Accumulator,
        partial: &mut Partial,
        top: Option<&TopRows>,
        allowance: &Allowance,
    ) -> Result<Option<RecordBatch>> {
        let (grouping, groups) = (self.grouped()?, accumulator.finish(partial)?);
        let is_empty_total = grouping.keys.is_empty() && groups.rows == 0;
        self.finish(
            if is_empty_total { grouping.aggregation.empty_group() } else { groups },
            top,
            allowance,
        )
    }
}
