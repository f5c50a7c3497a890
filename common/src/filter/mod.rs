//! Turns a WHERE clause into the predicate that the pruners and the row filter share.
//!
//! [`Filter::new`] does the work that depends only on the plan. [`Filter::bind`] fills in a run's
//! operands. The predicate holds for exactly the rows that make the clause TRUE.

mod casts;
mod combine;
mod condition;
mod constant;
mod plan;
mod prefix;
mod search;
mod subject;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::{array::ArrayRef, datatypes::DataType};
use datafusion::logical_expr::Volatility;
use tamis_proto::internal::{Expr, expr::Kind};
use tamis_vector::Predicate;

use self::{combine::Junction, condition::Condition};
use crate::{
    Result,
    expr::{Compiled, any_part},
    functions,
};

#[derive(Clone, Debug)]
pub struct Filter {
    root: Node,
    input_types: Arc<[DataType]>,
    is_volatile: bool,
}

#[derive(Clone, Debug)]
pub struct Bound {
    pub predicate: Predicate,
    /// `Predicate::Opaque(i)` holds for the rows where `opaque[i]` is TRUE.
    pub opaque: Vec<Compiled>,
}

#[derive(Clone, Debug)]
enum Node {
    /// The same in every run, and without opaque parts.
    Fixed(Predicate),
    Junction(Junction, Vec<Node>),
    Condition(Box<Condition>),
    /// A condition that its cover may only narrow down, in which case the node has the last word.
    Covered(Box<Condition>, Box<Node>),
    Opaque(Compiled),
    /// Opaque, and compiled for each run because it holds operands.
    Template(Expr),
}

fn is_volatile(expr: &Expr) -> bool {
    any_part(expr, &mut |part| {
        let Kind::Call(call) = part else { return false };
        let function = functions::scalar().get(&call.function);
        function.is_some_and(|function| function.signature().volatility == Volatility::Volatile)
    })
}

impl Filter {
    pub fn new(expr: Option<&Expr>, input_types: &[DataType]) -> Result<Self> {
        let root = match expr {
            Some(expr) => plan::plan(expr, input_types)?,
            None => Node::Fixed(Predicate::ALWAYS),
        };
        Ok(Self {
            root,
            input_types: input_types.into(),
            is_volatile: expr.is_some_and(is_volatile),
        })
    }

    /// Whether it could keep other rows each time that it is applied.
    pub fn is_volatile(&self) -> bool {
        self.is_volatile
    }

    pub fn bind(&self, operands: &[ArrayRef]) -> Result<Bound> {
        let mut opaque = Vec::new();
        let predicate = self.bind_node(&self.root, operands, &mut opaque)?;
        Ok(Bound { predicate, opaque })
    }

    fn bind_node(
        &self,
        node: &Node,
        operands: &[ArrayRef],
        opaque: &mut Vec<Compiled>,
    ) -> Result<Predicate> {
        let compiled = match node {
            Node::Fixed(predicate) => return Ok(predicate.clone()),
            Node::Junction(junction, nodes) => {
                let parts = nodes.iter().map(|node| self.bind_node(node, operands, opaque));
                return Ok(junction.of(parts.collect::<Result<Vec<_>>>()?));
            }
            Node::Condition(condition) => return Ok(condition.bind(operands)?.predicate),
            Node::Covered(condition, whole) => {
                let cover = condition.bind(operands)?;
                if cover.is_exact {
                    return Ok(cover.predicate);
                }
                let whole = self.bind_node(whole, operands, opaque)?;
                return Ok(Junction::All.of([cover.predicate, whole]));
            }
            Node::Opaque(compiled) => compiled.clone(),
            Node::Template(expr) => Compiled::with_operands(expr, &self.input_types, operands)?,
        };
        opaque.push(compiled);
        Ok(Predicate::Opaque(opaque.len() - 1))
    }
}
