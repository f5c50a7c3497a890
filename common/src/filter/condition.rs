//! One comparison of a column with constants, under SQL's rules for NULL.

use arrow::{
    array::{Array, ArrayRef, AsArray},
    datatypes::DataType,
};
use tamis_vector::{Predicate, Scalar, Test, Vector};

use super::{combine::Junction, constant::Constant, prefix::Prefix, search, subject::Subject};
use crate::{Result, expr::malformed};

/// The outcomes of a boolean expression that let a row pass.
#[derive(Clone, Copy, Debug)]
pub(super) struct Want {
    pub truth: bool,
    pub or_null: bool,
}

impl Want {
    pub const TRUE: Self = Self { truth: true, or_null: false };

    /// What is wanted of `x`, if this is wanted of `NOT x`.
    pub fn opposite(self) -> Self {
        Self { truth: !self.truth, ..self }
    }

    /// For an expression that has the same outcome in every row.
    pub fn constant(self, outcome: Option<bool>) -> Predicate {
        let passes = outcome.map_or(self.or_null, |truth| truth == self.truth);
        if passes { Predicate::ALWAYS } else { Predicate::NEVER }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Relation {
    /// Also `=`, with one value.
    In,
    /// IS NOT DISTINCT FROM.
    Is,
    Less,
    Greater,
    Like,
    LikeInAnyCase,
    StartsWith,
    /// The subject is any item of a list, and the constant is a value.
    Has,
    /// The same, with a list of values.
    HasAny,
}

#[derive(Clone, Debug)]
pub(super) struct Condition {
    pub subject: Subject,
    pub relation: Relation,
    pub constants: Vec<Constant>,
    pub want: Want,
}

pub(super) struct Cover {
    /// Holds for every wanted row.
    pub predicate: Predicate,
    /// Whether it holds for no other row. Only patterns and lists can be inexact.
    pub is_exact: bool,
}

impl Condition {
    pub fn bind(&self, operands: &[ArrayRef]) -> Result<Cover> {
        let Self { subject, relation, want, .. } = self;
        let exact = |predicate| Ok(Cover { predicate, is_exact: true });
        let values = self.values(operands)?;
        if matches!(relation, Relation::Has | Relation::HasAny) {
            return Ok(self.membership(&values));
        }
        let (mut or_null, mut is_exact) = (want.or_null, true);
        let first = if values.is_empty() { None } else { values.get(0) };
        let predicate = match (relation, first) {
            _ if values.is_empty() => return exact(want.constant(Some(false))),
            // A NULL in the list turns every miss from FALSE into NULL.
            (Relation::In, _) if values.nulls.is_some() && want.truth == want.or_null => {
                return exact(if want.truth { Predicate::ALWAYS } else { Predicate::NEVER });
            }
            (Relation::In, _) => subject.among(&values, want.truth),
            (Relation::Is, None) => {
                return exact(subject.test(if want.truth { Test::Null } else { Test::NotNull }));
            }
            (Relation::Is, Some(_)) => {
                or_null = !want.truth;
                subject.among(&values, want.truth)
            }
            (_, None) => return exact(want.constant(None)),
            (Relation::Less, Some(value)) => subject.less(value, want.truth),
            (Relation::Greater, Some(value)) => subject.greater(value, want.truth),
            (Relation::StartsWith, Some(Scalar::Text(text))) => {
                Prefix::Whole(text.to_vec()).cover(subject, want.truth)
            }
            (Relation::Like | Relation::LikeInAnyCase, Some(Scalar::Text(pattern))) => {
                let cover = self.like(pattern);
                is_exact = cover.is_exact;
                cover.predicate
            }
            _ => return Err(malformed()),
        };
        let predicate = match or_null {
            true => Junction::Any.of([predicate, subject.test(Test::Null)]),
            false => predicate,
        };
        Ok(Cover { predicate, is_exact })
    }

    fn like(&self, pattern: &[u8]) -> Cover {
        let Self { subject, want: Want { truth, .. }, .. } = self;
        if self.relation == Relation::LikeInAnyCase {
            return search::cover(subject, pattern, true, *truth);
        }
        match Prefix::of_like(pattern) {
            prefix @ Prefix::Partial(_) => {
                let Cover { predicate, is_exact } = search::cover(subject, pattern, false, *truth);
                Cover {
                    predicate: Junction::All.of([prefix.cover(subject, *truth), predicate]),
                    is_exact,
                }
            }
            prefix => Cover { predicate: prefix.cover(subject, *truth), is_exact: true },
        }
    }

    /// Leaves NULLs and negation to the function itself.
    fn membership(&self, values: &Vector) -> Cover {
        let is_plain = self.want.truth && !self.want.or_null && values.nulls.is_none();
        match is_plain.then(|| self.subject.among(values, true)) {
            Some(Predicate::Column { column, test: Test::In(set) }) => Cover {
                predicate: Predicate::Column { column, test: Test::HasAny(set) },
                is_exact: true,
            },
            Some(Predicate::Any(parts)) if parts.is_empty() => {
                Cover { predicate: Predicate::NEVER, is_exact: true }
            }
            _ => Cover { predicate: Predicate::ALWAYS, is_exact: false },
        }
    }

    fn values(&self, operands: &[ArrayRef]) -> Result<Vector> {
        let item = &self.subject.compared_as;
        let values = |constant: &Constant| match self.relation {
            Relation::HasAny => {
                let lists = constant.values(&DataType::new_list(item.clone(), true), operands)?;
                let items = lists.as_list::<i32>().iter().next().flatten();
                Ok(items.unwrap_or_else(|| arrow::array::new_empty_array(item)))
            }
            _ => constant.values(item, operands),
        };
        let all = match &self.constants[..] {
            [] => arrow::array::new_empty_array(&self.subject.compared_as),
            [only] => values(only)?,
            many => {
                let arrays = many.iter().map(values).collect::<Result<Vec<_>>>()?;
                let arrays: Vec<&dyn Array> = arrays.iter().map(AsRef::as_ref).collect();
                arrow::compute::concat(&arrays)?
            }
        };
        Ok(Vector::from_arrow(&all)?)
    }
}
