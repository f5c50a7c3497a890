//! The types that a statement implies for its parameters.

use arrow::datatypes::DataType;
use datafusion::{
    common::{
        DFSchema,
        tree_node::{TreeNode, TreeNodeRecursion},
    },
    logical_expr::{Expr, ExprSchemable, LogicalPlan, utils::merge_schema},
};
use tamis_common::Result;

use crate::sql::{limits, operands::position_of, shape::missing_param};

/// One for each number up to the highest. Of several uses, the first that implies a type counts.
pub fn types(plan: &LogicalPlan) -> Result<Vec<Option<DataType>>> {
    let mut types = Vec::new();
    plan.apply_with_subqueries(|node| {
        let schema = merge_schema(&node.inputs());
        let mut note = |expr: &Expr, implied: Option<DataType>| -> Result<()> {
            let Expr::Placeholder(param) = expr else { return Ok(()) };
            let position = position_of(&param.id).ok_or_else(|| missing_param(&param.id))?;
            limits::check(position + 1, limits::MAX_TOKENS, "parameters")?;
            types.resize(types.len().max(position + 1), None);
            // The planner takes `$1 - INTERVAL '1' DAY` to subtract two intervals.
            let is_usable = |implied: &DataType| {
                !matches!(implied, DataType::Null | DataType::Interval(_) | DataType::Duration(_))
            };
            types[position] = types[position].take().or(implied.filter(is_usable));
            Ok(())
        };
        node.apply_expressions(|expr| {
            if let LogicalPlan::Limit(_) = node {
                note(expr, Some(DataType::Int64))?;
            }
            expr.apply(|part| {
                for (argument, implied) in implied_by(part, &schema) {
                    note(argument, implied)?;
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok(types)
}

/// What `expr` says about the types of itself or its arguments.
fn implied_by<'e>(expr: &'e Expr, schema: &DFSchema) -> Vec<(&'e Expr, Option<DataType>)> {
    let type_of = |expr: &Expr| expr.get_type(schema).ok().filter(|known| !known.is_null());
    match expr {
        Expr::Placeholder(_) => vec![(expr, type_of(expr))],
        Expr::Cast(cast) => vec![(&cast.expr, Some(cast.field.data_type().clone()))],
        Expr::ScalarFunction(call) => match (call.name(), &call.args[..]) {
            ("array_has", [list, value]) => {
                let item = match type_of(list) {
                    Some(DataType::List(item)) => Some(item.data_type().clone()),
                    _ => None,
                };
                vec![(value, item), (list, type_of(value).map(|t| DataType::new_list(t, true)))]
            }
            ("array_has_any" | "array_has_all", [left, right]) => {
                vec![(left, type_of(right)), (right, type_of(left))]
            }
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

/// The type that such a value has once it is bound.
pub fn as_sent(implied: &DataType) -> DataType {
    match implied {
        DataType::Boolean | DataType::Binary => implied.clone(),
        DataType::List(item) => DataType::new_list(as_sent(item.data_type()), true),
        _ if implied.is_temporal() || implied.is_decimal() => implied.clone(),
        _ if implied.is_integer() => DataType::Int64,
        _ if implied.is_numeric() => DataType::Float64,
        _ => DataType::Utf8,
    }
}
