//! `||` as a function, so that its size can be checked like any other's.

use std::sync::{Arc, LazyLock};

use arrow::{
    compute::kernels::concat_elements::concat_elements_dyn,
    datatypes::{DataType, FieldRef},
};
use datafusion::{
    common::{Result, utils::take_function_args},
    logical_expr::{
        ColumnarValue, Expr, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
        ScalarUDFImpl, Signature, Volatility, binary::BinaryTypeCoercer, expr::ScalarFunction,
    },
    scalar::ScalarValue,
};

use super::{growth, strict_field};

pub(crate) const CONCAT: &str = "||";

/// The two sides must already have their coerced types.
pub(crate) fn concat(left: Expr, right: Expr) -> Expr {
    static FUNCTION: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
        growth::bounded(Arc::new(Concat(Signature::any(2, Volatility::Immutable)).into()))
    });
    Expr::ScalarFunction(ScalarFunction::new_udf(Arc::clone(&FUNCTION), vec![left, right]))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Concat(Signature);

impl ScalarUDFImpl for Concat {
    fn name(&self) -> &str {
        CONCAT
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let [left, right] = take_function_args(CONCAT, types)?;
        BinaryTypeCoercer::new(left, &Operator::StringConcat, right).get_result_type()
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        strict_field(self, args.arg_fields)
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [left, right] =
            take_function_args(CONCAT, ColumnarValue::values_to_arrays(&args.args)?)?;
        let joined = concat_elements_dyn(&left, &right)?;
        Ok(match args.args[..] {
            [ColumnarValue::Scalar(_), ColumnarValue::Scalar(_)] => {
                ScalarValue::try_from_array(&joined, 0)?.into()
            }
            _ => joined.into(),
        })
    }
}
