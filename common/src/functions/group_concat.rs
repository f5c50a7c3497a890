//! GROUP_CONCAT: STRING_AGG of any type, with a comma unless a separator is given.

use arrow::datatypes::DataType;
use datafusion::{
    common::{DFSchema, Result, internal_err, tree_node::Transformed},
    functions_aggregate::string_agg::string_agg_udaf,
    logical_expr::{
        Accumulator, AggregateUDF, AggregateUDFImpl, Expr, ExprSchemable, Signature, TypeSignature,
        Volatility, WindowFunctionDefinition, cast, function::AccumulatorArgs, lit,
    },
};

const NAME: &str = "group_concat";

pub(super) fn function() -> AggregateUDF {
    let counts = vec![TypeSignature::Any(1), TypeSignature::Any(2)];
    GroupConcat(Signature::one_of(counts, Volatility::Immutable)).into()
}

/// Turns a call of GROUP_CONCAT into one of STRING_AGG.
pub(super) fn rewrite(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let arguments = match &mut expr {
        Expr::AggregateFunction(call) if call.func.name() == NAME => {
            call.func = string_agg_udaf();
            &mut call.params.args
        }
        Expr::WindowFunction(call) if call.fun.name() == NAME => {
            call.fun = WindowFunctionDefinition::AggregateUDF(string_agg_udaf());
            &mut call.params.args
        }
        _ => return Ok(Transformed::no(expr)),
    };
    if let Some(value) = arguments.first_mut()
        && !value.get_type(schema)?.is_string()
    {
        *value = cast(std::mem::take(value), DataType::Utf8);
    }
    if arguments.len() == 1 {
        arguments.push(lit(","));
    }
    Ok(Transformed::yes(expr))
}

/// Gives the binder a name and a type. [`rewrite`] replaces it before anything runs.
#[derive(Debug, PartialEq, Eq, Hash)]
struct GroupConcat(Signature);

impl AggregateUDFImpl for GroupConcat {
    fn name(&self) -> &str {
        NAME
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        string_agg_udaf().return_type(types)
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        internal_err!("{NAME} was not rewritten")
    }
}
