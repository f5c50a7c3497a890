//! From DataFusion's logical expressions, once their types are coerced, to the wire form.

use arrow::datatypes::DataType;
use datafusion::{
    common::Column,
    logical_expr::{
        BinaryExpr, Case, Expr as Logical, Operator as LogicalOperator, Volatility,
        expr::{InList, ScalarFunction},
    },
    scalar::ScalarValue,
};
use tamis_proto::internal::{Call, Cast, Expr, Operator, expr::Kind};

use super::{encode_values, literal, operation, operators, parse_type, tree::children};
use crate::functions::{self, Operand};

/// Each level is two nested messages, and protobuf decoders stop at 100.
const MAX_DEPTH: usize = 40;

/// `None` if servers cannot evaluate `expr`, or `column` knows no source for one of its columns.
pub fn to_wire(expr: &Logical, column: &dyn Fn(&Column) -> Option<Expr>) -> Option<Expr> {
    fn depth(expr: &Expr) -> usize {
        1 + children(expr).iter().map(depth).max().unwrap_or(0)
    }
    Writer { column, depth: 0 }.write(expr).filter(|wire| depth(wire) <= MAX_DEPTH)
}

#[derive(Clone, Copy)]
struct Writer<'a> {
    column: &'a dyn Fn(&Column) -> Option<Expr>,
    depth: usize,
}

fn negated_if(negated: bool, expr: Expr) -> Expr {
    if negated { operation(Operator::Not, vec![expr]) } else { expr }
}

impl Writer<'_> {
    fn write(mut self, expr: &Logical) -> Option<Expr> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return None;
        }
        let is_null = |value| self.operation(Operator::IsNull, [value]);
        let against = |operator, value, truth: bool| {
            Some(operation(operator, vec![self.write(value)?, literal(&truth.into()).ok()?]))
        };
        match expr {
            Logical::Alias(alias) => self.write(&alias.expr),
            Logical::Column(column) => (self.column)(column),
            Logical::Literal(value, _) => literal(value).ok(),
            Logical::BinaryExpr(binary) => self.binary(binary),
            Logical::Not(value) => self.operation(Operator::Not, [&**value]),
            Logical::Negative(value) => self.operation(Operator::Negate, [&**value]),
            Logical::IsNull(value) | Logical::IsUnknown(value) => is_null(&**value),
            Logical::IsNotNull(value) | Logical::IsNotUnknown(value) => {
                Some(negated_if(true, is_null(&**value)?))
            }
            Logical::IsTrue(value) => against(Operator::NotDistinct, value, true),
            Logical::IsFalse(value) => against(Operator::NotDistinct, value, false),
            Logical::IsNotTrue(value) => against(Operator::Distinct, value, true),
            Logical::IsNotFalse(value) => against(Operator::Distinct, value, false),
            Logical::Like(like) if like.escape_char.is_none_or(|escape| escape == '\\') => {
                let operator = if like.case_insensitive { Operator::Ilike } else { Operator::Like };
                let matches = self.operation(operator, [&*like.expr, &*like.pattern])?;
                Some(negated_if(like.negated, matches))
            }
            Logical::Between(between) => {
                let ends = vec![
                    self.operation(Operator::GreaterOrEqual, [&*between.expr, &*between.low])?,
                    self.operation(Operator::LessOrEqual, [&*between.expr, &*between.high])?,
                ];
                Some(negated_if(between.negated, operation(Operator::And, ends)))
            }
            Logical::InList(list) => Some(negated_if(list.negated, self.in_list(list)?)),
            Logical::Case(case) => self.case(case),
            Logical::Cast(cast) => self.cast(&cast.expr, cast.field.data_type(), false),
            Logical::TryCast(cast) => self.cast(&cast.expr, cast.field.data_type(), true),
            Logical::ScalarFunction(call) => self.call(call),
            _ => None,
        }
    }

    fn all<'e>(self, exprs: impl IntoIterator<Item = &'e Logical>) -> Option<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.write(expr)).collect()
    }

    fn operation<'e>(
        self,
        operator: Operator,
        arguments: impl IntoIterator<Item = &'e Logical>,
    ) -> Option<Expr> {
        Some(operation(operator, self.all(arguments)?))
    }

    /// A chain of AND or OR becomes one level, however long it is.
    fn binary(self, binary: &BinaryExpr) -> Option<Expr> {
        let chains = matches!(binary.op, LogicalOperator::And | LogicalOperator::Or);
        let (mut arguments, mut pending) = (Vec::new(), vec![&*binary.right, &*binary.left]);
        while let Some(next) = pending.pop() {
            match next {
                Logical::BinaryExpr(inner) if chains && inner.op == binary.op => {
                    pending.extend([&*inner.right, &*inner.left]);
                }
                other => arguments.push(other),
            }
        }
        self.operation(operators::to_wire(binary.op)?, arguments)
    }

    fn in_list(self, list: &InList) -> Option<Expr> {
        let literals: Option<Vec<ScalarValue>> =
            list.list.iter().map(|item| item.as_literal().cloned()).collect();
        let Some(values) = literals.and_then(|values| ScalarValue::iter_to_array(values).ok())
        else {
            return self.operation(Operator::In, [&*list.expr].into_iter().chain(&list.list));
        };
        let items = Expr { kind: Some(Kind::Literal(encode_values(&values).ok()?)) };
        Some(operation(Operator::In, vec![self.write(&list.expr)?, items]))
    }

    fn case(self, case: &Case) -> Option<Expr> {
        let operator = if case.expr.is_some() { Operator::CaseOf } else { Operator::Case };
        let branches = case.when_then_expr.iter().flat_map(|(when, then)| [when, then]);
        let arguments = case.expr.iter().chain(branches).chain(&case.else_expr);
        self.operation(operator, arguments.map(|argument| &**argument))
    }

    fn cast(self, value: &Logical, to: &DataType, null_on_error: bool) -> Option<Expr> {
        let r#type =
            Some(to.to_string()).filter(|name| parse_type(name).is_ok_and(|t| t == *to))?;
        let cast = Cast { value: Some(Box::new(self.write(value)?)), r#type, null_on_error };
        Some(Expr { kind: Some(Kind::Cast(Box::new(cast))) })
    }

    fn call(self, ScalarFunction { func, args }: &ScalarFunction) -> Option<Expr> {
        if let Some(operand) = Operand::of(func) {
            let slot = Expr { kind: Some(Kind::Operand(operand.number)) };
            return match args.first() {
                Some(value) => Some(operation(Operator::In, vec![self.write(value)?, slot])),
                None => Some(slot),
            };
        }
        if func.name() == functions::CONCAT {
            return self.operation(Operator::Concat, args);
        }
        // A stable function, such as `now()`, would give each server its own value.
        let is_stable = func.signature().volatility == Volatility::Stable;
        functions::find(func.name()).filter(|_| !is_stable)?;
        let call = Call { function: func.name().to_owned(), arguments: self.all(args)? };
        Some(Expr { kind: Some(Kind::Call(call)) })
    }
}
