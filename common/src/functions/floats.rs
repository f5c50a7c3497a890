//! Makes DataFusion order floats as the servers do.
//!
//! It goes by a float's bits. So a NaN with the sign bit set, which is what `inf - inf` gives on
//! x86, would be the least value instead of the greatest, and `-0.0` would sort before `0.0`.

use std::sync::{Arc, LazyLock};

use arrow::{
    array::{ArrayRef, AsArray},
    datatypes::{ArrowPrimitiveType, DataType, FieldRef, Float32Type, Float64Type},
};
use datafusion::{
    common::{Result, float_semantics::normalize_floats, utils::take_function_args},
    logical_expr::{
        ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
        Signature, Volatility, expr::ScalarFunction,
    },
    scalar::ScalarValue,
};
use tamis_vector::word;

use super::strict_field;

pub(crate) const ONE_NAN: &str = "one_nan";
const SORT_KEY: &str = "sort_key";

pub(super) static ONE_NAN_FUNCTION: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| function(false));
pub(super) static SORT_KEY_FUNCTION: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| function(true));

fn function(merges_zeros: bool) -> Arc<ScalarUDF> {
    Arc::new(Canonical { merges_zeros, signature: Signature::any(1, Volatility::Immutable) }.into())
}

/// Gives every NaN the same bits.
pub(super) fn one_nan(value: Expr) -> Expr {
    Expr::ScalarFunction(ScalarFunction::new_udf(Arc::clone(&ONE_NAN_FUNCTION), vec![value]))
}

/// The inverse of [`one_nan`], for a value that only feeds more arithmetic.
pub(super) fn any_nan(value: Expr) -> Expr {
    match value {
        Expr::ScalarFunction(mut call) if call.name() == ONE_NAN => call.args.swap_remove(0),
        other => other,
    }
}

/// Gives every NaN the same bits, and both zeros too.
pub(super) fn sort_key(value: Expr) -> Expr {
    Expr::ScalarFunction(ScalarFunction::new_udf(Arc::clone(&SORT_KEY_FUNCTION), vec![value]))
}

pub(super) fn is_sort_key(value: &Expr) -> bool {
    matches!(value, Expr::ScalarFunction(call) if call.name() == SORT_KEY)
}

/// What a plan's sort key orders by. Servers need no help to order floats.
pub fn sorted_value(key: &Expr) -> &Expr {
    match key {
        Expr::ScalarFunction(call) if call.name() == SORT_KEY => &call.args[0],
        other => other,
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Canonical {
    merges_zeros: bool,
    signature: Signature,
}

impl Canonical {
    fn apply(&self, array: &ArrayRef) -> ArrayRef {
        let nan = word::to_float(word::NAN);
        // Adding `0.0` turns `-0.0` into `0.0`, and adding `-0.0` changes nothing.
        let zero = if self.merges_zeros { 0.0 } else { -0.0 };
        match array.data_type() {
            DataType::Float64 => {
                map::<Float64Type>(array, |x| if x.is_nan() { nan } else { x + zero })
            }
            DataType::Float32 => {
                map::<Float32Type>(array, |x| if x.is_nan() { nan as f32 } else { x + zero as f32 })
            }
            DataType::List(_) if self.merges_zeros => normalize_floats(array),
            _ => Arc::clone(array),
        }
    }
}

fn map<T: ArrowPrimitiveType>(array: &ArrayRef, f: impl Fn(T::Native) -> T::Native) -> ArrayRef {
    Arc::new(array.as_primitive::<T>().unary::<_, T>(f))
}

impl ScalarUDFImpl for Canonical {
    fn name(&self) -> &str {
        if self.merges_zeros { SORT_KEY } else { ONE_NAN }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        take_function_args(self.name(), types).map(|[data_type]| data_type.clone())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        strict_field(self, args.arg_fields)
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(match take_function_args(self.name(), args.args)? {
            [ColumnarValue::Array(array)] => self.apply(&array).into(),
            [ColumnarValue::Scalar(value)] => {
                ScalarValue::try_from_array(&self.apply(&value.to_array()?), 0)?.into()
            }
        })
    }
}
