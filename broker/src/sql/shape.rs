//! Takes the constants out of WHERE, so that queries that differ only in them share a plan.
//!
//! Each becomes a slot: a typed placeholder, numbered after the request's parameters. Only single
//! literals and whole IN lists are replaced, which cannot change how the text around them parses.

mod constant;
mod lex;
mod searches;
#[cfg(test)]
mod tests;

use std::{
    fmt::Write,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use arrow::{
    array::{ArrayRef, AsArray, TimestampNanosecondArray},
    datatypes::DataType,
};
use datafusion::common::ScalarValue;
use tamis_common::{Error, Result, functions};
use tamis_proto::v1;

use super::{limits, types};
use constant::Constant;
use lex::{Kind, Token};

/// Words that end a WHERE clause, or start a query inside one.
const CLAUSES: [&str; 11] = [
    "SELECT",
    "GROUP",
    "ORDER",
    "LIMIT",
    "HAVING",
    "OFFSET",
    "WINDOW",
    "QUALIFY",
    "UNION",
    "EXCEPT",
    "INTERSECT",
];

/// All that a plan depends on, its tables aside.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub text: String,
    /// The values of the parameters that `text` still has, which the plan will hold as literals.
    pub params: Vec<Option<ScalarValue>>,
    pub slots: Vec<Slot>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    pub data_type: DataType,
    /// It stands for all the values of an IN list.
    pub is_list: bool,
}

/// A statement, ready for planning or for looking up its plan.
pub struct Shaped {
    pub shape: Shape,
    /// One for each slot.
    pub values: Vec<ArrayRef>,
}

fn inlined(
    params: &[v1::Value],
    is_used: impl Fn(usize) -> bool,
) -> Result<Vec<Option<ScalarValue>>> {
    let scalar = |(index, param)| {
        let mixed =
            || Error::Invalid(format!("the values of the list ${} have no common type", index + 1));
        is_used(index).then(|| constant::scalar(param).ok_or_else(mixed)).transpose()
    };
    params.iter().enumerate().map(scalar).collect()
}

impl Shaped {
    /// The statement as it was written, without slots.
    pub fn verbatim(sql: &str, params: &[v1::Value]) -> Result<Self> {
        let shape =
            Shape { text: sql.to_owned(), params: inlined(params, |_| true)?, slots: Vec::new() };
        Ok(Self { shape, values: Vec::new() })
    }

    pub fn new(sql: &str, params: &[v1::Value], now: SystemTime) -> Result<Self> {
        let Some(tokens) = lex::tokens(sql) else { return Self::verbatim(sql, params) };
        let finder = Finder { tokens: &tokens, params, now };
        let (mut text, mut copied) = (String::with_capacity(sql.len().min(1024)), 0);
        let (mut slots, mut values, mut is_used) =
            (Vec::new(), Vec::new(), vec![false; params.len()]);
        let (mut in_where, mut outer, mut at) = (false, Vec::new(), 0);
        while let Some(token) = tokens.get(at) {
            let has_room = slots.len() < limits::MAX_TOKENS;
            if in_where
                && has_room
                && let Some(found) = finder.slot(at)
            {
                let items = found.values.as_list_opt::<i32>().map(|list| list.values());
                limits::check_list(items.unwrap_or(&found.values).len())?;
                slots.push(Slot {
                    data_type: found.values.data_type().clone(),
                    is_list: found.list.is_some(),
                });
                text.push_str(&sql[copied..token.start]);
                found.write(&mut text, params.len() + slots.len());
                (copied, at) = (tokens[found.next - 1].end(), found.next);
                values.push(found.values);
                continue;
            }
            match token.kind {
                Kind::Open => outer.push(in_where),
                Kind::Close => in_where = outer.pop().unwrap_or(false),
                Kind::Param => is_used[finder.param_index(token)?] = true,
                Kind::Word if at > 0 && tokens[at - 1].kind == Kind::Dot => {}
                // After a bracket, it is an aggregate's FILTER.
                Kind::Word if token.is("WHERE") => {
                    in_where = at > 0 && tokens[at - 1].kind != Kind::Open
                }
                Kind::Word if in_where && token.is_any(&CLAUSES) => in_where = false,
                _ => {}
            }
            at += 1;
        }
        text.push_str(&sql[copied..]);
        Ok(Self {
            shape: Shape { text, params: inlined(params, |index| is_used[index])?, slots },
            values,
        })
    }
}

/// One constant in the text.
struct Atom<'a> {
    value: Constant<'a>,
    /// The type of a literal such as `DATE '2025-01-31'`, whose value is the text.
    cast: Option<&'static str>,
    next: usize,
}

/// Tokens to replace with a slot.
struct Found {
    values: ArrayRef,
    cast: Option<&'static str>,
    /// The operator, if the slot is a list.
    list: Option<&'static str>,
    next: usize,
}

impl Found {
    fn write(&self, text: &mut String, number: usize) {
        let _ = match (self.list, self.cast) {
            (None, None) => write!(text, " ${number} "),
            (None, Some(cast)) => write!(text, " CAST(${number} AS {cast})"),
            (Some(operator), None) => write!(text, " {operator} (${number})"),
            (Some(operator), Some(cast)) => write!(text, " {operator} (CAST(${number} AS {cast}))"),
        };
    }
}

struct Finder<'a> {
    tokens: &'a [Token<'a>],
    params: &'a [v1::Value],
    now: SystemTime,
}

impl<'a> Finder<'a> {
    fn param_index(&self, token: &Token) -> Result<usize> {
        let number = token.text[1..].parse::<usize>().ok();
        let index = number.and_then(|number| number.checked_sub(1));
        index.filter(|&index| index < self.params.len()).ok_or_else(|| missing_param(token.text))
    }

    fn param(&self, at: usize) -> Option<&'a v1::Value> {
        let token = self.tokens.get(at).filter(|token| token.kind == Kind::Param)?;
        self.params.get(self.param_index(token).ok()?)
    }

    fn has(&self, at: usize, kind: Kind) -> bool {
        self.tokens.get(at).is_some_and(|token| token.kind == kind)
    }

    /// Whether a condition can start right after this token.
    fn precedes_condition(&self, at: usize) -> bool {
        self.has(at, Kind::Open) || self.tokens[at].is_any(&["AND", "WHERE", "OR", "NOT"])
    }

    /// Whether the token starts arithmetic such as `0.06 + 0.01`, which is exact only as text.
    fn is_within_fraction_sum(&self, at: usize) -> bool {
        let [left, operator, right, ..] = &self.tokens[at..] else { return false };
        [left, right].iter().all(|side| side.kind == Kind::Number)
            && matches!(operator.text, "+" | "-" | "*")
            && [left, right].iter().any(|side| side.text.contains(['.', 'e', 'E']))
    }

    fn slot(&self, at: usize) -> Option<Found> {
        let (previous, token) = (&self.tokens[at - 1], &self.tokens[at]);
        if token.kind == Kind::Comparison {
            return self.quantified(at);
        }
        if token.is("IN") {
            return self.in_list(at);
        }
        if let Some(found) = self.searched_list(at) {
            return Some(found);
        }
        let (values, cast, next) =
            if token.is("now") && self.has(at + 1, Kind::Open) && self.has(at + 2, Kind::Close) {
                let nanos = self.now.duration_since(UNIX_EPOCH).ok()?.as_nanos().try_into().ok()?;
                let zone =
                    functions::config().execution.time_zone.as_ref().map(|zone| zone.as_str());
                let now = TimestampNanosecondArray::from(vec![Some(nanos)]).with_timezone_opt(zone);
                (Arc::new(now) as ArrayRef, None, at + 3)
            } else {
                let atom = self.atom(at).filter(|atom| atom.value != Constant::Null)?;
                if self.is_within_fraction_sum(atom.next - 1) {
                    return None;
                }
                // Two constants compared, as in `1 = 1`, are left for the planner to fold.
                let is_operand = if previous.kind == Kind::Comparison {
                    let left = at.checked_sub(3).filter(|&before| self.precedes_condition(before));
                    left.is_none_or(|before| self.atom(before + 1).is_none())
                } else if self.has(atom.next, Kind::Comparison) {
                    self.precedes_condition(at - 1) && self.atom(atom.next + 1).is_none()
                } else {
                    previous.is_any(&["BETWEEN", "AND"]) || self.is_searched_value(at, atom.next)
                };
                (is_operand.then(|| constant::array(&[atom.value]))??, atom.cast, atom.next)
            };
        Some(Found { values, cast, list: None, next })
    }

    fn atom(&self, at: usize) -> Option<Atom<'a>> {
        let token = self.tokens.get(at)?;
        let plain = |value, next| Some(Atom { value, cast: None, next });
        match token.kind {
            Kind::Number => plain(Constant::of_number(token.text, false)?, at + 1),
            // An operator that follows, such as `::`, may bind more tightly than the sign.
            Kind::Minus if self.has(at + 1, Kind::Number) && !self.has(at + 2, Kind::Operator) => {
                plain(Constant::of_number(self.tokens[at + 1].text, true)?, at + 2)
            }
            Kind::Text => plain(Constant::of_quoted(token.text), at + 1),
            Kind::Param => plain(Constant::of_param(self.param(at)?)?, at + 1),
            Kind::Word if token.is("NULL") => plain(Constant::Null, at + 1),
            Kind::Word if self.has(at + 1, Kind::Text) => {
                let quoted = self.tokens[at + 1].text;
                let cast = match types::needs_nanoseconds(quoted) {
                    _ if token.is("DATE") => "DATE",
                    false if token.is("TIMESTAMP") => "TIMESTAMP(6)",
                    false if token.is("TIMESTAMPTZ") => "TIMESTAMPTZ(6)",
                    _ => return None,
                };
                Some(Atom { value: Constant::of_quoted(quoted), cast: Some(cast), next: at + 2 })
            }
            _ => None,
        }
    }

    /// `IN (1, 2)`, or `IN ($1)` with a list.
    fn in_list(&self, at: usize) -> Option<Found> {
        if let Some(found) = self.list_param(at + 1, "IN") {
            return Some(found);
        }
        let (values, cast, next) = self.has(at + 1, Kind::Open).then(|| self.atoms(at + 1))??;
        self.list(&values, cast, "IN", next)
    }

    /// The constants of one type that follow a bracket, and the token after the last.
    fn atoms(&self, open: usize) -> Option<(Vec<Constant<'a>>, Option<&'static str>, usize)> {
        let cast = self.atom(open + 1)?.cast;
        let (mut values, mut next) = (Vec::new(), open);
        while values.is_empty() || self.has(next, Kind::Comma) {
            let atom = self.atom(next + 1).filter(|atom| atom.cast == cast)?;
            values.push(atom.value);
            next = atom.next;
        }
        Some((values, cast, next))
    }

    /// `= ANY($1)` or `<> ALL($1)`.
    fn quantified(&self, at: usize) -> Option<Found> {
        let quantifier = self.tokens.get(at + 1)?;
        match self.tokens[at].text {
            "=" if quantifier.is_any(&["ANY", "SOME"]) => self.list_param(at + 2, "IN"),
            "<>" | "!=" if quantifier.is("ALL") => self.list_param(at + 2, "NOT IN"),
            _ => None,
        }
    }

    fn list_param(&self, open: usize, operator: &'static str) -> Option<Found> {
        let param = self.has(open, Kind::Open).then(|| self.param(open + 1))??;
        self.list(&Constant::of_list(param)?, None, operator, open + 2)
    }

    fn list(
        &self,
        values: &[Constant],
        cast: Option<&'static str>,
        operator: &'static str,
        close: usize,
    ) -> Option<Found> {
        let values = self.has(close, Kind::Close).then(|| constant::array(values))??;
        Some(Found { values, cast, list: Some(operator), next: close + 1 })
    }
}

/// Errs towards `true`.
pub fn has_params(sql: &str) -> bool {
    let is_param = |token: &Token| token.kind == Kind::Param;
    sql.contains('$') && lex::tokens(sql).is_none_or(|tokens| tokens.iter().any(is_param))
}

pub fn missing_param(name: &str) -> Error {
    Error::Invalid(format!(
        "no value was given for {name}: parameters are written $1, $2, and so on"
    ))
}
