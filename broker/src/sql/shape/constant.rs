//! Literals and parameters as typed values. Both get the types that the planner gives to literals.

use std::{borrow::Cow, sync::Arc};

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, NullArray,
    StringArray, UInt64Array,
};
use datafusion::common::{ScalarValue, utils::SingleRowListArrayBuilder};
use tamis_proto::v1::{self, value::Kind};

use crate::sql::types::INTEGER_DIGITS;

#[derive(Clone, Debug, PartialEq)]
pub enum Constant<'a> {
    Null,
    Bool(bool),
    Int(i64),
    /// Only what is too large for `Int`.
    Unsigned(u64),
    Float(f64),
    Text(Cow<'a, str>),
    Binary(&'a [u8]),
}

impl<'a> Constant<'a> {
    pub fn of_number(digits: &str, is_negative: bool) -> Option<Self> {
        match digits.parse::<u64>() {
            Ok(whole) if !is_negative => Some(Self::of_unsigned(whole)),
            Ok(whole) if let Some(int) = 0i64.checked_sub_unsigned(whole) => Some(Self::Int(int)),
            _ => digits
                .parse()
                .ok()
                .map(|size: f64| Self::Float(if is_negative { -size } else { size })),
        }
    }

    fn of_unsigned(whole: u64) -> Self {
        i64::try_from(whole).map_or(Self::Unsigned(whole), Self::Int)
    }

    pub fn of_quoted(quoted: &'a str) -> Self {
        let text = &quoted[1..quoted.len() - 1];
        Self::Text(if text.contains('\'') { text.replace("''", "'").into() } else { text.into() })
    }

    /// `None` for a list.
    pub fn of_param(param: &'a v1::Value) -> Option<Self> {
        Some(match &param.kind {
            None | Some(Kind::Null(_)) => Self::Null,
            Some(Kind::Bool(value)) => Self::Bool(*value),
            Some(Kind::Int(value)) => Self::Int(*value),
            Some(Kind::Uint(value)) => Self::of_unsigned(*value),
            Some(Kind::Float(value)) => Self::Float(*value),
            Some(Kind::Text(value)) => Self::Text(value.into()),
            Some(Kind::Binary(value)) => Self::Binary(value),
            Some(Kind::List(_)) => return None,
        })
    }

    /// `None` for anything but a list of plain values.
    pub fn of_list(param: &'a v1::Value) -> Option<Vec<Self>> {
        let Some(Kind::List(list)) = &param.kind else { return None };
        list.values.iter().map(Self::of_param).collect()
    }

    fn whole(&self) -> Option<i128> {
        match *self {
            Self::Int(value) => Some(value.into()),
            Self::Unsigned(value) => Some(value.into()),
            _ => None,
        }
    }
}

/// An array of what `read` makes of each value, if it takes all that are not NULL.
fn all<'v, 'a, T, A: From<Vec<Option<T>>>>(
    values: &'v [Constant<'a>],
    read: impl Fn(&'v Constant<'a>) -> Option<T>,
) -> Option<A> {
    let mut items = Vec::with_capacity(values.len());
    for value in values {
        items.push(if matches!(value, Constant::Null) { None } else { Some(read(value)?) });
    }
    Some(items.into())
}

/// The values in the narrowest type that holds them all, if there is one.
pub fn array(values: &[Constant]) -> Option<ArrayRef> {
    use Constant::{Binary, Bool, Float, Int, Null, Text, Unsigned};
    Some(match values.iter().find(|value| !matches!(value, Null)) {
        None | Some(Null) => Arc::new(NullArray::new(values.len())),
        Some(Bool(_)) => {
            Arc::new(all::<_, BooleanArray>(
                values,
                |v| if let Bool(v) = v { Some(*v) } else { None },
            )?)
        }
        Some(Text(_)) => Arc::new(all::<&str, StringArray>(values, |v| {
            if let Text(v) = v { Some(v) } else { None }
        })?),
        Some(Binary(_)) => Arc::new(all::<_, BinaryArray>(values, |v| {
            if let Binary(v) = v { Some(*v) } else { None }
        })?),
        Some(Int(_) | Unsigned(_) | Float(_)) => {
            if let Some(ints) =
                all::<_, Int64Array>(values, |v| if let Int(v) = v { Some(*v) } else { None })
            {
                Arc::new(ints)
            } else if let Some(ints) =
                all::<u64, UInt64Array>(values, |v| v.whole()?.try_into().ok())
            {
                Arc::new(ints)
            } else if let Some(ints) = all::<_, Decimal128Array>(values, Constant::whole) {
                Arc::new(ints.with_precision_and_scale(INTEGER_DIGITS, 0).ok()?)
            } else {
                let float = |v: &Constant| {
                    if let Float(v) = v { Some(*v) } else { Some(v.whole()? as f64) }
                };
                Arc::new(all::<_, Float64Array>(values, float)?)
            }
        }
    })
}

/// `None` for a list whose values have no common type.
pub fn scalar(param: &v1::Value) -> Option<ScalarValue> {
    match Constant::of_param(param) {
        Some(value) => ScalarValue::try_from_array(&array(&[value])?, 0).ok(),
        None => Some(
            SingleRowListArrayBuilder::new(array(&Constant::of_list(param)?)?).build_list_scalar(),
        ),
    }
}
