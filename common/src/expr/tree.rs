//! Building and walking expressions.

use datafusion::scalar::ScalarValue;
use tamis_proto::internal::{Expr, Operation, Operator, expr::Kind};

use super::encode_values;
use crate::Result;

pub(crate) fn operation(operator: Operator, arguments: Vec<Expr>) -> Expr {
    Expr { kind: Some(Kind::Operation(Operation { operator: operator.into(), arguments })) }
}

pub(crate) fn literal(value: &ScalarValue) -> Result<Expr> {
    Ok(Expr { kind: Some(Kind::Literal(encode_values(&value.to_array()?)?)) })
}

/// The operator and its arguments, if `expr` is an operation.
pub(crate) fn operator_of(expr: &Expr) -> Option<(Operator, &[Expr])> {
    match &expr.kind {
        Some(Kind::Operation(operation)) => Some((operation.operator(), &operation.arguments)),
        _ => None,
    }
}

pub(super) fn children(expr: &Expr) -> &[Expr] {
    match &expr.kind {
        Some(Kind::Cast(cast)) => cast.value.as_deref().map_or(&[], std::slice::from_ref),
        Some(Kind::Call(call)) => &call.arguments,
        Some(Kind::Operation(operation)) => &operation.arguments,
        _ => &[],
    }
}

/// Whether `holds` for `expr` or anything within it.
pub(crate) fn any_part(expr: &Expr, holds: &mut dyn FnMut(&Kind) -> bool) -> bool {
    expr.kind.as_ref().is_some_and(&mut *holds)
        || children(expr).iter().any(|child| any_part(child, holds))
}

/// Distinct and ascending.
pub fn columns_of(expr: &Expr) -> Vec<usize> {
    let mut columns = Vec::new();
    any_part(expr, &mut |kind| {
        if let Kind::Column(column) = kind {
            columns.push(*column as usize);
        }
        false
    });
    columns.sort_unstable();
    columns.dedup();
    columns
}

pub fn map_columns(expr: &Expr, renumber: &dyn Fn(u32) -> u32) -> Expr {
    fn visit(expr: &mut Expr, renumber: &dyn Fn(u32) -> u32) {
        let children: &mut [Expr] = match &mut expr.kind {
            Some(Kind::Column(column)) => return *column = renumber(*column),
            Some(Kind::Cast(cast)) => {
                cast.value.as_deref_mut().map_or(&mut [], std::slice::from_mut)
            }
            Some(Kind::Call(call)) => &mut call.arguments,
            Some(Kind::Operation(operation)) => &mut operation.arguments,
            _ => return,
        };
        children.iter_mut().for_each(|child| visit(child, renumber));
    }
    let mut expr = expr.clone();
    visit(&mut expr, renumber);
    expr
}
