//! Integer arithmetic that fails on overflow, where DataFusion's operators wrap.

use std::sync::{Arc, LazyLock};

use arrow::{
    array::{ArrayRef, AsArray, Datum},
    compute::kernels::numeric,
    datatypes::{DataType, FieldRef, Int64Type},
    error::ArrowError,
};
use datafusion::{
    common::{Result, internal_datafusion_err, internal_err},
    logical_expr::{
        ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
        Signature, Volatility, expr::ScalarFunction,
    },
    physical_expr_common::datum::apply,
    scalar::ScalarValue,
};
use tamis_vector::simd;

use super::strict_field;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Negate,
}

const ALL: [Arithmetic; 4] =
    [Arithmetic::Add, Arithmetic::Subtract, Arithmetic::Multiply, Arithmetic::Negate];

pub(super) static FUNCTIONS: LazyLock<[Arc<ScalarUDF>; 4]> = LazyLock::new(|| {
    ALL.map(|arithmetic| {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Arc::new(Checked { arithmetic, signature }.into())
    })
});

/// How SQL writes the function with this name, if it is one of these.
pub(crate) fn sign_of(function: &str) -> Option<&'static str> {
    Some(match ALL.into_iter().find(|arithmetic| arithmetic.name() == function)? {
        Arithmetic::Add => "+",
        Arithmetic::Subtract | Arithmetic::Negate => "-",
        Arithmetic::Multiply => "*",
    })
}

impl Arithmetic {
    pub fn call(self, arguments: Vec<Expr>) -> Expr {
        let function = Arc::clone(&FUNCTIONS[self as usize]);
        Expr::ScalarFunction(ScalarFunction::new_udf(function, arguments))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Add => "checked_add",
            Self::Subtract => "checked_subtract",
            Self::Multiply => "checked_multiply",
            Self::Negate => "checked_negate",
        }
    }

    /// The wrapping kernels are vectorised, so they run whenever the extremes show it to be safe.
    fn apply(self, left: &dyn Datum, right: &dyn Datum) -> Result<ArrayRef, ArrowError> {
        let fits = |operation: fn(i64, i64) -> Option<i64>| {
            extremes(left).zip(extremes(right)).is_some_and(|(left, right)| {
                left.iter().all(|&a| right.iter().all(|&b| operation(a, b).is_some()))
            })
        };
        let kernel = match self {
            Self::Add if fits(i64::checked_add) => numeric::add_wrapping,
            Self::Add => numeric::add,
            Self::Subtract | Self::Negate if fits(i64::checked_sub) => numeric::sub_wrapping,
            Self::Subtract | Self::Negate => numeric::sub,
            Self::Multiply if fits(i64::checked_mul) => numeric::mul_wrapping,
            Self::Multiply => numeric::mul,
        };
        kernel(left, right)
    }
}

/// Only for BIGINT, which is what any arithmetic with a literal is done in.
fn extremes(values: &dyn Datum) -> Option<[i64; 2]> {
    let words = values.get().0.as_primitive_opt::<Int64Type>()?.values();
    (!words.is_empty()).then(|| simd::min_max(words).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    arithmetic: Arithmetic,
    signature: Signature,
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        self.arithmetic.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        types.first().cloned().ok_or_else(|| internal_datafusion_err!("no arguments"))
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        strict_field(self, args.arg_fields)
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let kernel = |left: &dyn Datum, right: &dyn Datum| self.arithmetic.apply(left, right);
        match &args.args[..] {
            [left, right] => apply(left, right, kernel),
            [value] => apply(&ScalarValue::new_zero(&value.data_type())?.into(), value, kernel),
            _ => internal_err!("{} has too many arguments", self.name()),
        }
    }
}
