//! Searches of one list for another's items, in which NULL matches nothing, and in the forms by
//! which servers prune.

use std::mem::take;

use arrow::array::Array;
use datafusion::{
    common::{Result, tree_node::Transformed},
    functions_nested::expr_fn::{array_compact, array_has},
    logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, lit, utils::conjunction},
    scalar::ScalarValue,
};

use super::rules::rewrite_parts;

/// More searches than this cost more than they prune.
const MOST_SEARCHES: usize = 16;

pub(super) fn rewrite_node(mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let is_split = match &mut node {
        LogicalPlan::Filter(filter) => split_containment(&mut filter.predicate),
        _ => false,
    };
    let mut rewritten = rewrite_parts(node, |expr| Ok(without_nulls(expr)))?;
    rewritten.transformed |= is_split;
    Ok(rewritten)
}

/// DataFusion finds a NULL item equal to another, so one side loses its own.
fn without_nulls(mut expr: Expr) -> Transformed<Expr> {
    let Expr::ScalarFunction(call) = &mut expr else { return Transformed::no(expr) };
    let list = match (call.func.name(), &mut call.args[..]) {
        ("array_has_all", [searched, _]) => searched,
        ("array_has_any", [searched, values]) => {
            if values.any_column_refs() && !searched.any_column_refs() {
                std::mem::swap(searched, values);
            }
            values
        }
        _ => return Transformed::no(expr),
    };
    *list = array_compact(take(list));
    Transformed::yes(expr)
}

/// Where NULL is as good as FALSE, `list @> ARRAY[a, b]` is a search for `a` and one for `b`.
fn split_containment(condition: &mut Expr) -> bool {
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, right }) => {
            split_containment(left) | split_containment(right)
        }
        Expr::ScalarFunction(call)
            if let ("array_has_all", [list @ Expr::Column(_), values]) =
                (call.name(), &call.args[..])
                && let Some(items) = few_items(values)
                && let Some(all) =
                    conjunction(items.into_iter().map(|item| array_has(list.clone(), item))) =>
        {
            *condition = all;
            true
        }
        _ => false,
    }
}

fn few_items(list: &Expr) -> Option<Vec<Expr>> {
    match list {
        Expr::ScalarFunction(call) if call.name() == "make_array" => {
            (call.args.len() <= MOST_SEARCHES).then(|| call.args.clone())
        }
        Expr::Literal(ScalarValue::List(list), _) if list.is_valid(0) => {
            let items = Some(list.value(0)).filter(|items| items.len() <= MOST_SEARCHES)?;
            let item = |position| ScalarValue::try_from_array(&items, position).ok().map(lit);
            (0..items.len()).map(item).collect()
        }
        _ => None,
    }
}
