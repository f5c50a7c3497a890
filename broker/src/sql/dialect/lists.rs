//! PostgreSQL's ways to search and unnest a list.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, Ident, TableAlias, TableAliasColumnDef,
    TableFactor, UnaryOperator,
};

use super::{call, number, take};

/// The value and the list of `value = ANY(list)`.
fn search_of(expr: &mut Expr) -> Option<(Expr, Expr)> {
    match expr {
        Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. }
            if !matches!(**right, Expr::Subquery(_)) =>
        {
            Some((take(left), take(right)))
        }
        _ => None,
    }
}

/// Where NULL is as good as FALSE, `= ANY` is `array_has`, by which servers prune.
pub fn adapt_where(condition: &mut Expr) {
    match condition {
        Expr::Nested(inner) => adapt_where(inner),
        Expr::BinaryOp { left, op: BinaryOperator::And | BinaryOperator::Or, right } => {
            adapt_where(left);
            adapt_where(right);
        }
        // This becomes an IN list.
        Expr::AnyOp { right, .. } if matches!(**right, Expr::Array(_)) => {}
        _ => {
            if let Some((value, list)) = search_of(condition) {
                *condition = call("array_has", [list, value]);
            }
        }
    }
}

/// Elsewhere a miss must be NULL if the list holds a NULL. The planner gets that right only for IN
/// and ALL.
pub fn adapt_any(expr: &mut Expr) {
    let Some((value, list)) = search_of(expr) else { return };
    let left = Box::new(value);
    *expr = match list {
        Expr::Array(list) if !list.elem.is_empty() => {
            Expr::InList { expr: left, list: list.elem, negated: false }
        }
        list => {
            let misses =
                Expr::AllOp { left, compare_op: BinaryOperator::NotEq, right: list.into() };
            Expr::UnaryOp { op: UnaryOperator::Not, expr: misses.into() }
        }
    };
}

/// Accepts LATERAL and WITH ORDINALITY, and names the column of one list after its alias.
pub fn adapt_unnest(factor: &mut TableFactor) {
    let list_of = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(list)) => Some(list.clone()),
        _ => None,
    };
    if let TableFactor::Function { name, args, alias, with_ordinality, .. } = factor
        && name.to_string().eq_ignore_ascii_case("unnest")
        && let Some(array_exprs) = args.iter().map(list_of).collect()
    {
        *factor = TableFactor::UNNEST {
            alias: alias.take(),
            array_exprs,
            with_offset: false,
            with_offset_alias: None,
            with_ordinality: *with_ordinality,
        };
    }
    let TableFactor::UNNEST { alias, array_exprs, with_ordinality, .. } = factor else { return };
    let [list] = &array_exprs[..] else { return };
    let alias = alias.get_or_insert_with(|| TableAlias {
        explicit: true,
        name: Ident::new("unnest"),
        columns: Vec::new(),
        at: None,
    });
    if alias.columns.is_empty() {
        alias.columns.push(TableAliasColumnDef { name: alias.name.clone(), data_type: None });
    }
    if std::mem::take(with_ordinality) {
        let length = call("array_length", [list.clone()]);
        array_exprs.push(call("generate_series", [number(1), length]));
        if alias.columns.len() == 1 {
            alias.columns.push(TableAliasColumnDef::from_name("ordinality"));
        }
    }
}
