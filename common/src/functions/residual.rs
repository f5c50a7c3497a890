//! The rules for floats in the aggregates and windows that the broker computes itself.
//!
//! They apply once the fragments are cut out, because servers need none of them, and could not
//! bound an aggregate that is wrapped in a function.

use std::sync::Arc;

use datafusion::{
    common::{DFSchema, Result, tree_node::Transformed},
    logical_expr::{Expr, LogicalPlan, WindowFunctionDefinition},
};

use super::{
    floats,
    rules::{Types, map_outputs, rewrite_parts},
    sliding,
};

/// Makes a NaN that an aggregate or a window computes the greatest float, and the two zeros one
/// distinct value. No output changes its name or its type.
pub fn exact_floats(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let (input, calls) = match &node {
            LogicalPlan::Aggregate(node) => (&node.input, node.aggr_expr.len()),
            LogicalPlan::Window(node) => (&node.input, node.window_expr.len()),
            _ => return Ok(Transformed::no(node)),
        };
        let schema = Arc::clone(input.schema());
        let node = rewrite_parts(node, |expr| Ok(rewrite_call(expr, &schema)))?;
        // The calls are the last outputs.
        let fields = node.data.schema().fields().iter().enumerate().rev().take(calls);
        let computed = fields.filter(|(_, field)| field.data_type().is_floating());
        let computed: Vec<_> = computed.map(|(position, _)| position).collect();
        if computed.is_empty() {
            return Ok(node);
        }
        map_outputs(Arc::new(node.data), &computed, floats::one_nan).map(Transformed::yes)
    })?;
    Ok(rewritten.data)
}

fn rewrite_call(mut expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    let types = Types(schema);
    let changed = match &mut expr {
        Expr::AggregateFunction(call) if !call.func.supports_within_group_clause() => {
            let params = &mut call.params;
            let distinct = params.args.iter_mut().filter(|_| params.distinct);
            let order = params.order_by.iter_mut().map(|sort| &mut sort.expr);
            types.make_all_sortable(distinct.chain(order))
        }
        Expr::WindowFunction(call) if call.params.distinct => {
            types.make_all_sortable(call.params.args.iter_mut())
        }
        Expr::WindowFunction(call) => match (&mut call.fun, call.params.args.first()) {
            (WindowFunctionDefinition::AggregateUDF(function), Some(value))
                if sliding::subtracts(function) && types.is_float(value) =>
            {
                *function = sliding::without_subtraction(Arc::clone(function));
                true
            }
            _ => false,
        },
        _ => false,
    };
    Transformed::new_transformed(expr, changed)
}
