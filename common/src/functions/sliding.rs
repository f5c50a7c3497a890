//! Sums and moments of floats over a moving frame.
//!
//! DataFusion subtracts the rows that leave, so one NaN, infinity or huge value would spoil every
//! later frame. Here the frame is a queue of two stacks, whose states are only ever merged.

use std::sync::Arc;

use arrow::{
    array::ArrayRef,
    datatypes::{DataType, FieldRef, Schema},
};
use datafusion::{
    common::{Result, internal_err},
    logical_expr::{
        Accumulator, AggregateUDF, AggregateUDFImpl, ReversedUDAF, Signature,
        function::AccumulatorArgs,
    },
    physical_expr::PhysicalExpr,
    scalar::ScalarValue,
};

pub(super) fn subtracts(function: &AggregateUDF) -> bool {
    let name = function.name();
    matches!(name, "sum" | "avg" | "corr")
        || ["var", "stddev", "covar", "regr_"].iter().any(|family| name.starts_with(family))
}

pub(super) fn without_subtraction(inner: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    Arc::new(Merging(inner).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Merging(Arc<AggregateUDF>);

impl AggregateUDFImpl for Merging {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        self.0.default_value(data_type)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.0.accumulator(args)
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let call = Call {
            function: Arc::clone(&self.0),
            result: args.return_field,
            schema: args.schema.clone(),
            arguments: args.exprs.to_vec(),
            fields: args.expr_fields.to_vec(),
        };
        Ok(Box::new(Frame { older: Vec::new(), newer: Vec::new(), total: call.start()?, call }))
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }
}

/// What it takes to start another accumulator.
#[derive(Debug)]
struct Call {
    function: Arc<AggregateUDF>,
    result: FieldRef,
    schema: Schema,
    arguments: Vec<Arc<dyn PhysicalExpr>>,
    fields: Vec<FieldRef>,
}

impl Call {
    fn start(&self) -> Result<Box<dyn Accumulator>> {
        self.function.accumulator(AccumulatorArgs {
            return_field: Arc::clone(&self.result),
            schema: &self.schema,
            ignore_nulls: false,
            order_bys: &[],
            is_reversed: false,
            name: self.function.name(),
            is_distinct: false,
            exprs: &self.arguments,
            expr_fields: &self.fields,
        })
    }
}

#[derive(Debug)]
struct Frame {
    call: Call,
    /// A state for each row, the oldest last. Each covers its row and those before it here.
    older: Vec<Vec<ScalarValue>>,
    /// The arguments of the remaining rows, in batches as they came.
    newer: Vec<Vec<ArrayRef>>,
    /// Of `newer`.
    total: Box<dyn Accumulator>,
}

fn rows(arguments: &[ArrayRef]) -> usize {
    arguments.first().map_or(0, |values| values.len())
}

impl Frame {
    fn turn_over(&mut self) -> Result<()> {
        let mut suffix = self.call.start()?;
        while let Some(batch) = self.newer.pop() {
            for row in (0..rows(&batch)).rev() {
                let row: Vec<_> = batch.iter().map(|values| values.slice(row, 1)).collect();
                suffix.update_batch(&row)?;
                self.older.push(suffix.state()?);
            }
        }
        self.total = self.call.start()?;
        Ok(())
    }

    fn whole(&mut self) -> Result<Box<dyn Accumulator>> {
        let mut whole = self.call.start()?;
        for state in self.older.last().into_iter().chain([&self.total.state()?]) {
            let state = state.iter().map(ScalarValue::to_array);
            whole.merge_batch(&state.collect::<Result<Vec<_>>>()?)?;
        }
        Ok(whole)
    }
}

impl Accumulator for Frame {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.newer.push(values.to_vec());
        self.total.update_batch(values)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in 0..rows(values) {
            if self.older.is_empty() {
                self.turn_over()?;
            }
            self.older.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.whole()?.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.whole()?.state()
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("frames are never merged")
    }

    fn size(&self) -> usize {
        let state_bytes = self.older.last().map_or(0, ScalarValue::size_of_vec);
        size_of_val(self) + self.older.len() * state_bytes + size_of_val(&self.newer[..])
    }
}
