//! Pushes negation down to the comparisons, and finds those that test a column against constants.

use arrow::{array::AsArray, datatypes::DataType};
use tamis_proto::internal::{Expr, Operator, expr::Kind};
use tamis_vector::Test;

use super::{
    Node,
    combine::Junction,
    condition::{Condition, Relation, Want},
    constant::Constant,
    subject::Subject,
};
use crate::{
    Result,
    expr::{Compiled, any_part, decode_values, literal, operation, operator_of},
};

pub(super) fn plan(expr: &Expr, types: &[DataType]) -> Result<Node> {
    Planner { types }.plan(expr, Want::TRUE)
}

struct Planner<'a> {
    types: &'a [DataType],
}

/// The value of a BOOLEAN literal, or of an untyped NULL.
fn truth_of(expr: &Expr) -> Option<Option<bool>> {
    let Some(Kind::Literal(values)) = &expr.kind else { return None };
    match values.r#type.as_str() {
        "Null" => Some(None),
        "Boolean" => decode_values(values).ok()?.as_boolean().iter().next(),
        _ => None,
    }
}

fn has_operands(expr: &Expr) -> bool {
    any_part(expr, &mut |kind| matches!(kind, Kind::Operand(_)))
}

impl Planner<'_> {
    fn plan(&self, expr: &Expr, want: Want) -> Result<Node> {
        if let Some(truth) = truth_of(expr) {
            return Ok(Node::Fixed(want.constant(truth)));
        }
        let node = match (&expr.kind, operator_of(expr)) {
            (_, Some((operator, arguments))) => self.operation(expr, operator, arguments, want)?,
            (Some(Kind::Call(call)), _) => {
                let relation = match call.function.as_str() {
                    "starts_with" => Relation::StartsWith,
                    "array_has" => Relation::Has,
                    "array_has_any" => Relation::HasAny,
                    _ => return self.opaque(expr, want),
                };
                self.condition(expr, relation, &call.arguments, want)?
            }
            (Some(Kind::Column(_)), _) => {
                let arguments = [expr.clone(), literal(&true.into())?];
                self.condition(expr, Relation::In, &arguments, want)?
            }
            _ => None,
        };
        node.map_or_else(|| self.opaque(expr, want), Ok)
    }

    fn operation(
        &self,
        whole: &Expr,
        operator: Operator,
        arguments: &[Expr],
        want: Want,
    ) -> Result<Option<Node>> {
        // With the constant first, `a < b` is read as `b > a`.
        let is_swapped = matches!(arguments, [first, _] if Constant::is(first));
        let compare = |relation, want| match arguments {
            [constant, value] if is_swapped => {
                self.comparison(whole, relation, [value, constant], want)
            }
            [value, constant] => self.comparison(whole, relation, [value, constant], want),
            _ => Ok(None),
        };
        let (less, greater) = match is_swapped {
            true => (Relation::Greater, Relation::Less),
            false => (Relation::Less, Relation::Greater),
        };
        match (operator, arguments) {
            (Operator::And | Operator::Or, _) => {
                let needs_all = (operator == Operator::And) == want.truth;
                let junction = if needs_all { Junction::All } else { Junction::Any };
                self.junction(junction, arguments, want).map(Some)
            }
            (Operator::Not, [value]) => self.plan(value, want.opposite()).map(Some),
            (Operator::IsNull, [value]) => Ok(Subject::of(value, self.types).map(|subject| {
                Node::Fixed(subject.test(if want.truth { Test::Null } else { Test::NotNull }))
            })),
            (Operator::In, _) => self.condition(whole, Relation::In, arguments, want),
            (Operator::Like, _) => self.condition(whole, Relation::Like, arguments, want),
            (Operator::Ilike, _) => self.condition(whole, Relation::LikeInAnyCase, arguments, want),
            (Operator::Equal, _) => compare(Relation::In, want),
            (Operator::NotEqual, _) => compare(Relation::In, want.opposite()),
            (Operator::Less, _) => compare(less, want),
            (Operator::GreaterOrEqual, _) => compare(less, want.opposite()),
            (Operator::Greater, _) => compare(greater, want),
            (Operator::LessOrEqual, _) => compare(greater, want.opposite()),
            (Operator::NotDistinct, _) => compare(Relation::Is, want),
            (Operator::Distinct, _) => compare(Relation::Is, want.opposite()),
            _ => Ok(None),
        }
    }

    fn junction(&self, junction: Junction, parts: &[Expr], want: Want) -> Result<Node> {
        let (mut fixed, mut nodes) = (Vec::new(), Vec::new());
        for part in parts {
            match self.plan(part, want)? {
                Node::Fixed(predicate) => fixed.push(predicate),
                node => nodes.push(node),
            }
        }
        if nodes.is_empty() {
            return Ok(Node::Fixed(junction.of(fixed)));
        }
        if !fixed.is_empty() {
            nodes.push(Node::Fixed(junction.of(fixed)));
        }
        Ok(Node::Junction(junction, nodes))
    }

    fn comparison(
        &self,
        whole: &Expr,
        relation: Relation,
        [value, constant]: [&Expr; 2],
        want: Want,
    ) -> Result<Option<Node>> {
        // `(a < 1) = FALSE` and `(a < 1) IS TRUE` only ask for other outcomes of `a < 1`.
        let (truth, or_null) = match (relation, truth_of(constant)) {
            (Relation::In, Some(Some(truth))) => (truth == want.truth, want.or_null),
            (Relation::Is, Some(Some(truth))) => (truth == want.truth, !want.truth),
            _ => return self.condition(whole, relation, &[value.clone(), constant.clone()], want),
        };
        self.plan(value, Want { truth, or_null }).map(Some)
    }

    /// `arguments` are a value and what it is compared with, and `whole` is the comparison.
    fn condition(
        &self,
        whole: &Expr,
        relation: Relation,
        arguments: &[Expr],
        want: Want,
    ) -> Result<Option<Node>> {
        let Some((value, constants)) = arguments.split_first() else { return Ok(None) };
        let subject = match relation {
            Relation::Has | Relation::HasAny => Subject::item_of(value, self.types),
            _ => Subject::of(value, self.types),
        };
        let Some(subject) = subject else { return Ok(None) };
        if !constants.iter().all(Constant::is) {
            return Ok(None);
        }
        let is_fixed = !constants.iter().any(has_operands);
        let constants = constants.iter().map(Constant::new).collect::<Result<_>>()?;
        let condition = Box::new(Condition { subject, relation, constants, want });
        if is_fixed && let Ok(cover) = condition.bind(&[]) {
            let narrowed = Node::Fixed(cover.predicate);
            return Ok(Some(match cover.is_exact {
                true => narrowed,
                false => Node::Junction(Junction::All, vec![narrowed, self.opaque(whole, want)?]),
            }));
        }
        Ok(Some(match relation {
            Relation::Like | Relation::LikeInAnyCase | Relation::Has | Relation::HasAny => {
                Node::Covered(condition, Box::new(self.opaque(whole, want)?))
            }
            _ => Node::Condition(condition),
        }))
    }

    fn opaque(&self, expr: &Expr, want: Want) -> Result<Node> {
        let expr = match (want.truth, want.or_null) {
            (true, false) => expr.clone(),
            (false, false) => operation(Operator::Not, vec![expr.clone()]),
            (truth, true) => {
                operation(Operator::Distinct, vec![expr.clone(), literal(&(!truth).into())?])
            }
        };
        Ok(match has_operands(&expr) {
            true => Node::Template(expr),
            false => Node::Opaque(Compiled::new(&expr, self.types)?),
        })
    }
}
