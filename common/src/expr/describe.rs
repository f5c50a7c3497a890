//! Expressions as EXPLAIN shows them.

use arrow::util::display::array_value_to_string;
use tamis_proto::internal::{Expr, Operator, Values, expr::Kind};

use super::{decode_values, operator_of, operators, tree::children};
use crate::{Result, functions};

/// Enough of a list to recognise it by.
const SHOWN_VALUES: usize = 8;

pub fn describe(expr: &Expr, column_name: &dyn Fn(usize) -> String) -> String {
    let text = |expr| describe(expr, column_name);
    let list = |exprs: &[Expr]| {
        exprs.iter().map(|expr| describe(expr, column_name)).collect::<Vec<_>>().join(", ")
    };
    let nested = |expr| if is_compound(expr) { format!("({})", text(expr)) } else { text(expr) };
    let arguments = children(expr);
    let infix = |sign: &str| match arguments {
        [only] => format!("{sign} {}", nested(only)),
        _ => arguments.iter().map(nested).collect::<Vec<_>>().join(&format!(" {sign} ")),
    };
    match &expr.kind {
        None => "?".into(),
        Some(Kind::Column(column)) => column_name(*column as usize),
        Some(Kind::Literal(values)) => describe_values(values).unwrap_or_else(|_| "?".into()),
        Some(Kind::Operand(number)) => format!("?{}", number + 1),
        Some(Kind::Cast(cast)) => {
            let keyword = if cast.null_on_error { "TRY_CAST" } else { "CAST" };
            format!("{keyword}({} AS {})", list(arguments), cast.r#type)
        }
        Some(Kind::Call(call)) => match functions::sign_of(&call.function) {
            Some(sign) => infix(sign),
            None if call.function == functions::ONE_NAN => list(arguments),
            None => format!("{}({})", call.function, list(arguments)),
        },
        Some(Kind::Operation(operation)) => match (operation.operator(), arguments) {
            (Operator::IsNull, [value]) => format!("{} IS NULL", nested(value)),
            (Operator::In, [value, items @ ..]) => {
                format!("{} IN ({})", nested(value), list(items))
            }
            (Operator::Negate, _) => infix("-"),
            (Operator::Case, branches) => format!("CASE{}", describe_branches(branches, &text)),
            (Operator::CaseOf, [value, branches @ ..]) => {
                format!("CASE {}{}", text(value), describe_branches(branches, &text))
            }
            (operator, _) => match operators::to_logical(operator) {
                Some(logical) => infix(&logical.to_string()),
                None => infix(operator.as_str_name()),
            },
        },
    }
}

fn is_compound(expr: &Expr) -> bool {
    match &expr.kind {
        Some(Kind::Call(call)) if call.function == functions::ONE_NAN => {
            call.arguments.iter().any(is_compound)
        }
        Some(Kind::Call(call)) => functions::sign_of(&call.function).is_some(),
        _ => operator_of(expr).is_some(),
    }
}

fn describe_branches<'a>(branches: &'a [Expr], text: &dyn Fn(&'a Expr) -> String) -> String {
    let (pairs, otherwise) = branches.as_chunks::<2>();
    let pairs =
        pairs.iter().map(|[when, then]| format!(" WHEN {} THEN {}", text(when), text(then)));
    let otherwise = otherwise.iter().map(|result| format!(" ELSE {}", text(result)));
    pairs.chain(otherwise).chain([" END".into()]).collect()
}

fn describe_values(values: &Values) -> Result<String> {
    let values = decode_values(values)?;
    let is_bare = values.data_type().is_numeric()
        || *values.data_type() == arrow::datatypes::DataType::Boolean;
    let nulls = values.logical_nulls();
    let mut shown = Vec::new();
    for row in 0..values.len().min(SHOWN_VALUES) {
        shown.push(match array_value_to_string(&values, row)? {
            _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => "NULL".into(),
            value if is_bare => value,
            value => format!("'{}'", value.replace('\'', "''")),
        });
    }
    if values.len() > SHOWN_VALUES {
        shown.push(format!("and {} more", values.len() - SHOWN_VALUES));
    }
    Ok(shown.join(", "))
}
