//! The population variance of one value, which DataFusion takes to be 0 even if the value is NaN or
//! infinite.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray},
    datatypes::{DataType, FieldRef, Float64Type},
};
use datafusion::{
    common::Result,
    logical_expr::{
        Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature,
        function::{AccumulatorArgs, StateFieldsArgs},
        utils::AggregateOrderSensitivity,
    },
    scalar::ScalarValue,
};

/// Returns any other function as it is.
pub(super) fn exact(inner: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    match inner.name() {
        "var_pop" | "stddev_pop" => Arc::new(Population(inner).into()),
        _ => inner,
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Population(Arc<AggregateUDF>);

impl AggregateUDFImpl for Population {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(args)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Spread(self.0.accumulator(args)?)))
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        self.0.groups_accumulator_supported(args)
    }

    /// This one makes no exception for one value.
    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        self.0.create_groups_accumulator(args)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        self.0.order_sensitivity()
    }
}

#[derive(Debug)]
struct Spread(Box<dyn Accumulator>);

/// A state holds either a mean or the distinct values.
fn is_finite(state: &ScalarValue) -> bool {
    match state {
        ScalarValue::Float64(Some(value)) => value.is_finite(),
        ScalarValue::List(list) => (list.values().as_primitive_opt::<Float64Type>())
            .is_none_or(|values| values.iter().flatten().all(f64::is_finite)),
        _ => true,
    }
}

impl Accumulator for Spread {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0.update_batch(values)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let result = self.0.evaluate()?;
        let is_wrong =
            result == ScalarValue::from(0.0_f64) && !self.0.state()?.iter().all(is_finite);
        Ok(if is_wrong { f64::NAN.into() } else { result })
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.0.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0.merge_batch(states)
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}
