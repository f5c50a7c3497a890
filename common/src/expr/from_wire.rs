//! From the wire form back to DataFusion's logical expressions, with operands filled in.

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::{
    common::{
        Column,
        tree_node::{Transformed, TreeNode},
    },
    logical_expr::{
        Case, Cast, Expr as Logical, Like, TryCast, binary_expr, expr::ScalarFunction, lit,
    },
    scalar::ScalarValue,
};
use tamis_proto::internal::{Expr, Operator, expr::Kind};

use super::{decode_values, malformed, operand_at, operators, parse_type};
use crate::{
    Error, Result,
    functions::{self, Operand},
};

/// Replaces what [`functions::operand`] and [`functions::in_operand`] made with literals.
pub fn substitute(expr: Logical, operands: &[ArrayRef]) -> Result<Logical> {
    let substituted = expr.transform_up(|expr| match expr {
        Logical::ScalarFunction(mut call) if Operand::of(&call.func).is_some() => {
            let number = Operand::of(&call.func).ok_or_else(malformed)?.number;
            let values = operand_at(operands, number)?;
            Ok(Transformed::yes(match call.args.pop() {
                Some(value) => in_list(value, literals(values)?),
                None => only_literal(values)?,
            }))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(substituted?.data)
}

fn literals(values: &ArrayRef) -> Result<Vec<Logical>> {
    (0..values.len()).map(|row| Ok(lit(ScalarValue::try_from_array(values, row)?))).collect()
}

fn only_literal(values: &ArrayRef) -> Result<Logical> {
    literals(values)?.pop().filter(|_| values.len() == 1).ok_or_else(malformed)
}

/// Nothing is in an empty list, not even NULL.
fn in_list(value: Logical, items: Vec<Logical>) -> Logical {
    if items.is_empty() { lit(false) } else { value.in_list(items, false) }
}

/// Columns are named by their numbers.
pub(super) struct Reader<'a> {
    pub operands: &'a [ArrayRef],
}

impl Reader<'_> {
    pub fn read(&self, expr: &Expr) -> Result<Logical> {
        if let Some(values) = self.values(expr)? {
            return only_literal(&values);
        }
        Ok(match &expr.kind {
            Some(Kind::Column(column)) => Column::new_unqualified(column.to_string()).into(),
            Some(Kind::Cast(cast)) => {
                let value = self.boxed(cast.value.as_deref().ok_or_else(malformed)?)?;
                match (parse_type(&cast.r#type)?, cast.null_on_error) {
                    (to, true) => Logical::TryCast(TryCast::new(value, to)),
                    (to, false) => Logical::Cast(Cast::new(value, to)),
                }
            }
            Some(Kind::Call(call)) => {
                let function = functions::find(&call.function).ok_or_else(|| {
                    Error::Invalid(format!("this server has no function {}", call.function))
                })?;
                let arguments = call.arguments.iter().map(|argument| self.read(argument));
                let arguments = arguments.collect::<Result<_>>()?;
                Logical::ScalarFunction(ScalarFunction::new_udf(Arc::clone(function), arguments))
            }
            Some(Kind::Operation(operation)) => {
                self.operation(operation.operator(), &operation.arguments)?
            }
            _ => return Err(malformed()),
        })
    }

    fn values(&self, expr: &Expr) -> Result<Option<ArrayRef>> {
        Ok(match &expr.kind {
            Some(Kind::Literal(values)) => Some(decode_values(values)?),
            Some(Kind::Operand(number)) => Some(Arc::clone(operand_at(self.operands, *number)?)),
            _ => None,
        })
    }

    fn boxed(&self, expr: &Expr) -> Result<Box<Logical>> {
        self.read(expr).map(Box::new)
    }

    fn operation(&self, operator: Operator, arguments: &[Expr]) -> Result<Logical> {
        Ok(match (operator, arguments) {
            (Operator::And | Operator::Or, [only]) => self.read(only)?,
            (Operator::Not, [value]) => Logical::Not(self.boxed(value)?),
            (Operator::Negate, [value]) => Logical::Negative(self.boxed(value)?),
            (Operator::IsNull, [value]) => Logical::IsNull(self.boxed(value)?),
            (Operator::In, [value, items @ ..]) => {
                let mut list = Vec::new();
                for item in items {
                    match self.values(item)? {
                        Some(values) => list.extend(literals(&values)?),
                        None => list.push(self.read(item)?),
                    }
                }
                in_list(self.read(value)?, list)
            }
            (Operator::Case, branches) => self.case(None, branches)?,
            (Operator::CaseOf, [value, branches @ ..]) => self.case(Some(value), branches)?,
            (Operator::Like | Operator::Ilike, [value, pattern]) => {
                let (value, pattern) = (self.boxed(value)?, self.boxed(pattern)?);
                Logical::Like(Like::new(false, value, pattern, None, operator == Operator::Ilike))
            }
            (Operator::Concat, [left, right]) => {
                functions::concat(self.read(left)?, self.read(right)?)
            }
            (_, [left, right]) => {
                let logical = operators::to_logical(operator).ok_or_else(malformed)?;
                binary_expr(self.read(left)?, logical, self.read(right)?)
            }
            // Balanced, so that a long chain needs little stack.
            (Operator::And | Operator::Or, [_, ..]) => {
                let (left, right) = arguments.split_at(arguments.len() / 2);
                let logical = operators::to_logical(operator).ok_or_else(malformed)?;
                binary_expr(
                    self.operation(operator, left)?,
                    logical,
                    self.operation(operator, right)?,
                )
            }
            _ => return Err(malformed()),
        })
    }

    fn case(&self, value: Option<&Expr>, branches: &[Expr]) -> Result<Logical> {
        let optional = |expr: Option<&Expr>| expr.map(|expr| self.boxed(expr)).transpose();
        let (pairs, otherwise) = branches.as_chunks::<2>();
        let pairs = pairs.iter().map(|[when, then]| Ok((self.boxed(when)?, self.boxed(then)?)));
        let pairs = pairs.collect::<Result<_>>()?;
        Ok(Logical::Case(Case::new(optional(value)?, pairs, optional(otherwise.first())?)))
    }
}
