//! Searches of lists. They take the types that `=` takes, NULL matches nothing, and their forms are
//! those by which servers prune.

use std::mem::take;

use arrow::{
    array::Array,
    datatypes::{DataType, TimeUnit},
};
use datafusion::{
    common::{DFSchema, Result, tree_node::Transformed},
    functions_nested::expr_fn::{array_compact, array_has},
    logical_expr::{
        BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, binary::comparison_coercion, cast,
        lit, utils::conjunction,
    },
    scalar::ScalarValue,
};

use super::rules::{input_schema, rewrite_parts};

/// More searches than this cost more than they prune.
const MOST_SEARCHES: usize = 16;

pub(super) fn rewrite_node(mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let is_split = match &mut node {
        LogicalPlan::Filter(filter) => split_containment(&mut filter.predicate),
        _ => false,
    };
    let schema = input_schema(&node);
    let mut rewritten = rewrite_parts(node, |mut expr| {
        let is_coerced = coerce(&mut expr, &schema).is_some();
        let changed = drop_nulls(&mut expr, &schema) || is_coerced;
        Ok(Transformed::new_transformed(expr, changed))
    })?;
    rewritten.transformed |= is_split;
    Ok(rewritten)
}

pub(super) fn item_type(list: &Expr, schema: &DFSchema) -> Option<DataType> {
    match list.get_type(schema) {
        Ok(DataType::List(item)) => Some(item.data_type().clone()),
        _ => None,
    }
}

/// DataFusion would not look for a text among dates, say. `None` if nothing changed.
fn coerce(expr: &mut Expr, schema: &DFSchema) -> Option<()> {
    let is_search =
        matches!(expr, Expr::ScalarFunction(call) if call.name().starts_with("array_has"));
    if !is_search || expr.get_type(schema).is_ok() {
        return None;
    }
    let Expr::ScalarFunction(call) = expr else { return None };
    let is_one_value = call.name() == "array_has";
    let [list, sought] = &mut call.args[..] else { return None };
    let item = item_type(list, schema)?;
    let value =
        if is_one_value { sought.get_type(schema).ok()? } else { item_type(sought, schema)? };
    let common = match (&item, &value) {
        // Nanoseconds cannot hold every year.
        (DataType::Timestamp(unit, zone), other) | (other, DataType::Timestamp(unit, zone))
            if other.is_string() =>
        {
            DataType::Timestamp(TimeUnit::Microsecond.max(*unit), zone.clone())
        }
        _ => comparison_coercion(&item, &value)?,
    };
    let lists = DataType::new_list(common.clone(), true);
    if item != common {
        *list = cast(take(list), lists.clone());
    }
    *sought = cast(take(sought), if is_one_value { common } else { lists });
    Some(())
}

/// DataFusion finds a NULL item equal to another, so one side loses its own.
fn drop_nulls(expr: &mut Expr, schema: &DFSchema) -> bool {
    let Expr::ScalarFunction(call) = expr else { return false };
    let list = match (call.func.name(), &mut call.args[..]) {
        ("array_has_all", [searched, _]) => searched,
        ("array_has_any", [searched, values]) => {
            if values.any_column_refs() && !searched.any_column_refs() {
                std::mem::swap(searched, values);
            }
            values
        }
        _ => return false,
    };
    if list.get_type(schema).is_ok_and(|data_type| data_type.is_nested()) {
        *list = array_compact(take(list));
    }
    true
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
