//! Makes a REAL meet an integer or a decimal as a DOUBLE wherever the two are compared, or
//! must share a type.
//!
//! DataFusion would round the other number to a REAL, and find 16777217 equal to 16777216. Casting
//! any one side is enough, since coercion then takes the others along.

use std::{mem::take, sync::Arc};

use arrow::datatypes::{DataType, Schema};
use datafusion::{
    common::{DFSchema, Result, tree_node::Transformed},
    logical_expr::{Expr, ExprSchemable, LogicalPlan, Subquery, Values, cast},
    scalar::ScalarValue,
};

use super::{
    lists::item_type,
    rules::{input_schema, map_outputs, rewrite_parts},
};

/// A REAL holds every integer that is no further from zero.
const MAX_REAL_INTEGER: u64 = 1 << f32::MANTISSA_DIGITS;

fn would_round(types: impl IntoIterator<Item = DataType>) -> bool {
    let types: Vec<_> = types.into_iter().collect();
    types.contains(&DataType::Float32) && types.iter().any(|t| t.is_integer() || t.is_decimal())
}

/// Whether it changed `value`, which is compared with a value of the type `other`.
fn widen_against(value: &mut Expr, schema: &DFSchema, other: Option<DataType>) -> bool {
    let is_mixed = would_round(value.get_type(schema).into_iter().chain(other));
    if is_mixed {
        widen(value);
    }
    is_mixed
}

fn widen(value: &mut Expr) {
    *value = cast(take(value), DataType::Float64);
}

/// The members of a row such as `(a, b)`. Any other value is its own only member.
fn members(value: &mut Expr) -> &mut [Expr] {
    let is_row = matches!(value, Expr::ScalarFunction(call) if call.name() == "struct");
    match (is_row, value) {
        (true, Expr::ScalarFunction(call)) => &mut call.args,
        (_, value) => std::slice::from_mut(value),
    }
}

/// Whether it changed one of `sides`, which are compared with each other.
pub(super) fn widen_sides(sides: &mut [&mut Expr], schema: &DFSchema) -> bool {
    let mut rows: Vec<_> = sides.iter_mut().map(|side| members(side)).collect();
    let mut changed = false;
    for position in 0..rows.iter().map(|row| row.len()).min().unwrap_or(0) {
        if would_round(rows.iter().filter_map(|row| row[position].get_type(schema).ok())) {
            let values = rows.iter_mut().map(|row| &mut row[position]);
            let is_real = |value: &Expr| matches!(value.get_type(schema), Ok(DataType::Float32));
            values.filter(|value| is_real(value)).for_each(widen);
            changed = true;
        }
    }
    changed
}

/// The same for the comparisons that a subquery or a function makes.
pub(super) fn widen_within(expr: &mut Expr, schema: &DFSchema) -> bool {
    let against_rows = |value: &mut Expr, rows: &Subquery| {
        let pairs = members(value).iter_mut().zip(rows.subquery.schema().fields());
        pairs.fold(false, |changed, (member, field)| {
            widen_against(member, schema, Some(field.data_type().clone())) | changed
        })
    };
    match expr {
        Expr::InSubquery(test) => against_rows(&mut test.expr, &test.subquery),
        Expr::SetComparison(test) => against_rows(&mut test.expr, &test.subquery),
        Expr::ScalarFunction(call) => match (call.func.name(), &mut call.args[..]) {
            ("array_has_any" | "array_has_all", lists) => {
                let is_mixed = would_round(lists.iter().filter_map(|list| item_type(list, schema)));
                for list in lists.iter_mut().filter(|_| is_mixed) {
                    *list = cast(take(list), DataType::new_list(DataType::Float64, true));
                }
                is_mixed
            }
            ("array_has" | "array_position" | "array_positions", [list, value, ..]) => {
                widen_against(value, schema, item_type(list, schema))
            }
            _ => false,
        },
        _ => false,
    }
}

/// The same for the values of which `expr` returns one, or a list. `NULLIF(r, 0)` stays a REAL.
pub(super) fn widen_results(expr: &mut Expr, schema: &DFSchema) -> bool {
    let mut results: Vec<&mut Expr> = match expr {
        Expr::Case(case) => {
            let thens = case.when_then_expr.iter_mut().map(|(_, then)| then);
            thens.chain(&mut case.else_expr).map(|result| &mut **result).collect()
        }
        Expr::ScalarFunction(call) => match call.func.name() {
            "nullif" | "greatest" | "least" | "coalesce" | "nvl" | "make_array" => {
                call.args.iter_mut().collect()
            }
            "nvl2" => call.args.iter_mut().skip(1).collect(),
            _ => return false,
        },
        _ => return false,
    };
    results.retain(|result| !is_small_integer(result));
    widen_sides(&mut results, schema)
}

/// What the planner has cast to the type of its column of VALUES, if that could round it.
fn rounded(value: &Expr) -> Option<&Expr> {
    let Expr::Cast(cast) = value else { return None };
    let (from, to) = (cast.expr.get_type(&DFSchema::empty()).ok()?, cast.field.data_type());
    (!to.is_integer() && would_round([from, to.clone()])).then_some(&cast.expr)
}

/// Whether it changed `values`.
fn widen_values(values: &mut Values) -> Result<bool> {
    let mut fields = values.schema.fields().to_vec();
    let mut changed = false;
    for (position, field) in fields.iter_mut().enumerate() {
        if values.values.iter().any(|row| rounded(&row[position]).is_some()) {
            for value in values.values.iter_mut().map(|row| &mut row[position]) {
                *value = cast(rounded(value).unwrap_or(value).clone(), DataType::Float64);
            }
            Arc::make_mut(field).set_data_type(DataType::Float64);
            changed = true;
        }
    }
    if changed {
        values.schema = Arc::new(Schema::new(fields).try_into()?);
    }
    Ok(changed)
}

fn is_small_integer(value: &Expr) -> bool {
    matches!(value.as_literal(), Some(ScalarValue::Int64(Some(integer)))
        if integer.unsigned_abs() <= MAX_REAL_INTEGER)
}

/// The same for the comparisons that a node makes: USING, INTERSECT and EXCEPT are joins' keys.
pub(super) fn widen_node(mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let mut changed = false;
    let mut widen_pair = |(left, right): (&mut Expr, &Expr), inputs: [&LogicalPlan; 2]| {
        let other = right.get_type(inputs[1].schema()).ok();
        changed |= widen_against(left, inputs[0].schema(), other);
    };
    match &mut node {
        LogicalPlan::Join(join) => {
            for (left, right) in &mut join.on {
                widen_pair((left, right), [&join.left, &join.right]);
            }
        }
        LogicalPlan::AsOfJoin(join) => {
            let nearest = &mut *join.match_condition;
            let keys = join.on.iter_mut().map(|(left, right)| (left, &*right));
            for pair in keys.chain([(&mut nearest.left, &nearest.right)]) {
                widen_pair(pair, [&join.left, &join.right]);
            }
        }
        LogicalPlan::Values(values) => changed = widen_values(values)?,
        LogicalPlan::Union(union) => {
            let is_mixed = |position: &usize| {
                let fields = union.inputs.iter().map(|input| input.schema().field(*position));
                would_round(fields.map(|field| field.data_type().clone()))
            };
            let mixed: Vec<_> = (0..union.schema.fields().len()).filter(is_mixed).collect();
            if let Some(first) = union.inputs.first_mut().filter(|_| !mixed.is_empty()) {
                let to_double = |column| cast(column, DataType::Float64);
                *first = Arc::new(map_outputs(Arc::clone(first), &mixed, to_double)?);
                changed = true;
            }
        }
        _ => {}
    }
    Ok(Transformed::new_transformed(node, changed))
}

/// A subquery's reference to an outer column keeps the type that it was bound with, even once that
/// column has been widened. This corrects it, after which the plan needs coercing again.
pub(super) fn retype_outer_references(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    // From the top down, so that the nearest column of a name has the last word.
    plan.transform_down_with_subqueries(|node| {
        let schema = input_schema(&node);
        let retype = |expr: Expr| {
            if let Expr::OuterReferenceColumn(bound, column) = &expr
                && let Ok((_, field)) = schema.qualified_field_from_column(column)
                && bound.data_type() != field.data_type()
                && bound.data_type().is_floating()
            {
                let reference = Expr::OuterReferenceColumn(Arc::clone(field), column.clone());
                return Ok(Transformed::yes(reference));
            }
            Ok(Transformed::no(expr))
        };
        node.map_subqueries(|subquery| {
            subquery.transform_up_with_subqueries(|inner| rewrite_parts(inner, retype))
        })
    })
}
