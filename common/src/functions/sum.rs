//! SUM and AVG for the groups that the broker computes itself.
//!
//! DataFusion's SUM wraps, and its AVG rounds each integer to a float. These use exact totals for
//! those types, and leave the others to it.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::{
    common::Result,
    logical_expr::{
        Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, ReversedUDAF, Signature,
        TypeSignature, Volatility,
        function::{AccumulatorArgs, StateFieldsArgs},
        utils::AggregateOrderSensitivity,
    },
};

use super::totals::{Total, Totals, state_fields};

/// Returns any other function as it is.
pub(super) fn exact(inner: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    use DataType::{Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64};
    let (is_mean, signature) = match inner.name() {
        "sum" => (false, inner.signature().clone()),
        "avg" => {
            let integers = [Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64];
            let mut choices = Vec::from(integers.map(|only| TypeSignature::Exact(vec![only])));
            choices.push(inner.signature().type_signature.clone());
            (true, Signature::one_of(choices, Volatility::Immutable))
        }
        _ => return inner,
    };
    Arc::new(Exact { inner, is_mean, signature }.into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Exact {
    inner: Arc<AggregateUDF>,
    is_mean: bool,
    signature: Signature,
}

impl Exact {
    fn takes(&self, input: &DataType) -> bool {
        input.is_integer() || !self.is_mean && matches!(input, DataType::Decimal128(..))
    }

    fn totals(&self, args: &AccumulatorArgs) -> Option<Totals> {
        let input = args.expr_fields.first()?.data_type();
        self.takes(input).then(|| Totals::new(args.return_type().clone()))
    }
}

impl AggregateUDFImpl for Exact {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn aliases(&self) -> &[String] {
        self.inner.aliases()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        match types {
            [input] if self.is_mean && self.takes(input) => Ok(DataType::Float64),
            _ => self.inner.return_type(types),
        }
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        match args.input_fields {
            [input] if self.takes(input.data_type()) => {
                Ok(state_fields(args.name, args.is_distinct))
            }
            _ => self.inner.state_fields(args),
        }
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match self.totals(&args) {
            Some(totals) => Ok(Box::new(Total::new(totals, args.is_distinct))),
            None => self.inner.accumulator(args),
        }
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match self.totals(&args) {
            Some(_) => self.accumulator(args),
            None => self.inner.create_sliding_accumulator(args),
        }
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        match self.totals(&args) {
            Some(_) => !args.is_distinct,
            None => self.inner.groups_accumulator_supported(args),
        }
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        match self.totals(&args) {
            Some(totals) => Ok(Box::new(totals)),
            None => self.inner.create_groups_accumulator(args),
        }
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}
