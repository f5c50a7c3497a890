//! PERCENTILE_DISC, for the groups that the broker computes itself.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, new_empty_array},
    compute::{SortOptions, concat, filter, is_not_null, sort_to_indices},
    datatypes::{DataType, Field, FieldRef},
};
use datafusion::{
    common::{
        Result, plan_err,
        utils::{SingleRowListArrayBuilder, take_function_args},
    },
    logical_expr::{
        Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
        function::{AccumulatorArgs, StateFieldsArgs},
        utils::{AggregateOrderSensitivity, format_state_name},
    },
    physical_expr::expressions::Literal,
    scalar::ScalarValue,
};

const NAME: &str = "percentile_disc";

pub(super) fn function() -> AggregateUDF {
    let signature = Signature::user_defined(Volatility::Immutable);
    PercentileDisc { signature, aliases: ["quantile_disc".into()] }.into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct PercentileDisc {
    signature: Signature,
    aliases: [String; 1],
}

impl AggregateUDFImpl for PercentileDisc {
    fn name(&self) -> &str {
        NAME
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        let [value, _fraction] = take_function_args(NAME, types)?;
        Ok(vec![value.clone(), DataType::Float64])
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        take_function_args(NAME, types).map(|[value, _fraction]| value.clone())
    }

    fn supports_within_group_clause(&self) -> bool {
        true
    }

    /// It sorts for itself, but an insensitive aggregate is not told the direction.
    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Beneficial
    }

    fn with_beneficial_ordering(
        self: Arc<Self>,
        _: bool,
    ) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let item = Field::new_list_field(args.return_type().clone(), true);
        Ok(vec![Field::new_list(format_state_name(args.name, "values"), item, true).into()])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let literal = args.exprs.get(1).and_then(|fraction| fraction.downcast_ref::<Literal>());
        let fraction = match literal.map(Literal::value) {
            _ if args.is_distinct => return plan_err!("{NAME} does not take DISTINCT here"),
            Some(&ScalarValue::Float64(Some(fraction @ 0.0..=1.0))) => fraction,
            _ => return plan_err!("the fraction of {NAME} must be a constant from 0 to 1"),
        };
        let descending = args.order_bys.first().is_some_and(|sort| sort.options.descending);
        let parts = vec![new_empty_array(args.return_type())];
        Ok(Box::new(Values { parts, bytes: 0, fraction, descending }))
    }
}

#[derive(Debug)]
struct Values {
    /// Never empty, and without NULLs.
    parts: Vec<ArrayRef>,
    bytes: usize,
    fraction: f64,
    descending: bool,
}

impl Values {
    fn add(&mut self, values: &ArrayRef) -> Result<()> {
        let values = filter(values, &is_not_null(values)?)?;
        self.bytes += values.to_data().get_slice_memory_size()?;
        self.parts.push(values);
        Ok(())
    }

    fn all(&self) -> Result<ArrayRef> {
        Ok(concat(&self.parts.iter().map(Arc::as_ref).collect::<Vec<_>>())?)
    }
}

impl Accumulator for Values {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.add(&arguments[0])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i32>().iter().flatten().try_for_each(|values| self.add(&values))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![SingleRowListArrayBuilder::new(self.all()?).build_list_scalar()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let values = self.all()?;
        if values.is_empty() {
            return values.data_type().try_into();
        }
        let place = ((self.fraction * values.len() as f64).ceil() as usize).clamp(1, values.len());
        let options = SortOptions { descending: self.descending, nulls_first: false };
        let order = sort_to_indices(&values, Some(options), Some(place))?;
        ScalarValue::try_from_array(&values, order.value(place - 1) as usize)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.bytes
    }
}
