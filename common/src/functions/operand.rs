//! Stand-ins for the values that differ from run to run of a cached plan.

use arrow::datatypes::DataType;
use datafusion::{
    common::{Result, internal_err},
    logical_expr::{
        ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
    },
    scalar::ScalarValue,
};

/// The one value of an operand, which has exactly this type.
pub fn operand(number: u32, data_type: DataType) -> Expr {
    let signature = Signature::nullary(Volatility::Immutable);
    let name = format!("operand_{number}");
    ScalarUDF::from(Operand { number, name, data_type, signature }).call(Vec::new())
}

/// `value IN (the operand's values)`, which have the type of `value`.
pub fn in_operand(value: Expr, number: u32) -> Expr {
    let signature = Signature::any(1, Volatility::Immutable);
    let name = format!("in_operand_{number}");
    ScalarUDF::from(Operand { number, name, data_type: DataType::Boolean, signature })
        .call(vec![value])
}

/// Whether `expr` is an [`operand`] or an [`in_operand`].
pub fn is_operand(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if Operand::of(&call.func).is_some())
}

/// A function that the optimizer can move about, but cannot see into.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operand {
    pub number: u32,
    name: String,
    data_type: DataType,
    signature: Signature,
}

impl Operand {
    pub fn of(function: &ScalarUDF) -> Option<&Self> {
        (&**function.inner() as &dyn std::any::Any).downcast_ref()
    }
}

impl ScalarUDFImpl for Operand {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.data_type.clone())
    }

    fn should_evaluate_const(&self, _: &[&ScalarValue]) -> bool {
        false
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("{} was given no value", self.name)
    }
}
